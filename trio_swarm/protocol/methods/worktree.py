"""The parameters and results of the methods about worktrees."""

from typing import Annotated

from msgspec import Meta, Struct

from trio_swarm.protocol.methods.base import AgentName, Argument, Method, Word

SeenTree = Annotated[Word, Meta(description="Only if its files are still this `tree` of a diff")]


class ChangedFile(Struct):
    """`old_path` is set for a rename. A binary file has no counts."""

    path: str
    old_path: str | None
    insertions: int | None
    deletions: int | None


class Changes(Struct, kw_only=True):
    """The size of an agent's change, and a page of its patch."""

    base: str
    files_changed: int
    insertions: int
    deletions: int
    files: list[ChangedFile]
    left_out: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    unread: int = 0
    patch: str | None = None
    patch_bytes: bytes | None = None
    next: str | None = None
    tree: str | None = None
    """The id of the files that it describes, unless it is an estimate."""
    into: str | None = None
    """The branch that a merge would go into."""


class Unmerged(Struct):
    """The size of what an agent's worktree has and its base lacks."""

    agent: str
    name: str
    files_changed: int
    insertions: int
    deletions: int
    unread: int = 0
    conflicts: bool = False
    """Whether the latest try to merge it met a conflict."""


class Merged(Struct):
    """`commit` is null if the branch already had everything, or if the merge is only `queued`."""

    into: str
    commit: str | None
    files_changed: int = 0
    insertions: int = 0
    deletions: int = 0
    queued: bool = False


class Saved(Struct):
    """The ref that holds a removed agent's unmerged work, and the command that brings it back."""

    ref: str
    command: str


class Kept(Struct):
    """A folder that outlasts its agent, and why."""

    path: str
    detail: str


class Diff(Method[Changes]):
    """Describe all that an agent has changed in its worktree since its base."""

    method = "agent.diff"
    agent: AgentName
    stat: Annotated[bool, Meta(description="Leave out the patch")] = False
    quick: Annotated[bool, Meta(description="As `stat`, but read no huge untracked file")] = False
    after: Annotated[Word, Meta(description="The `next` of the page before")] | None = None
    turn: Annotated[Word, Meta(description="Only what that turn changed")] | None = None
    other: Annotated[Word, Meta(description="From its files to this agent's")] | None = None


class Merge(Method[Merged]):
    """Merge an agent's work into its base branch, or change nothing."""

    method = "agent.merge"
    agent: AgentName
    squash: bool = False
    check: Annotated[Argument, Meta(description="Must succeed on the merged result")] | None = None
    into: Argument | None = None
    message: Argument | None = None
    env: dict[str, str] | None = None
    force: Annotated[bool, Meta(description="Even if its latest work did not end well")] = False
    detach: Annotated[bool, Meta(description="Queue it, and answer at once")] = False
    resolve: Annotated[bool, Meta(description="Queue it, and answer when it has ended")] = False
    tree: SeenTree | None = None
