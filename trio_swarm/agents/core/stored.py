"""What is stored of an agent, beside its events. Fields may only be added, with defaults."""

import os
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from trio_swarm.agents.core.goal import Check, GoalState, Reviews
from trio_swarm.agents.core.points import Fallback, Handover, Point, TurnPoints, UndoRecord
from trio_swarm.protocol import events
from trio_swarm.protocol.records import (
    AgentMove,
    Permissions,
    Reason,
    Threading,
    Usage,
    WorkSize,
)
from trio_swarm.system import git_conventions

FORMAT = 2
OWN_LIMITS = ("max_usd", "max_tokens", "request_timeout")
CHANGEABLE = ("name", "task", "model", "permissions", "terminal", "allow", "deny", *OWN_LIMITS)
TMUX = "tmux"
# The parts of a ledger that no event carries. A commit has those that have changed.
MAY_BECOME_NONE = ("launch", "limit", "unmeasured", "goal", "before", "restoring")
IN_A_COMMIT = (
    *(*MAY_BECOME_NONE, "allowed", "seat", "work", "reviews", "prompt"),
    *("undos", "handover", "moves", "final"),
)
Ending = Literal["stop", "retire", "shutdown", "refused", "unresponsive"]


class Worktree(Struct, frozen=True, kw_only=True):
    """The git worktree that an agent's folder is in."""

    repository: str
    """The top of the person's checkout."""
    git_dir: str
    path: str
    branch: str
    start: str
    """The commit that the branch began at."""
    base_branch: str | None
    is_from_upstream: bool = False
    """It began at a remote's branch or at others' work, so `base_branch` need not have `start`."""
    is_sandboxed: bool = False
    """As its agent is. Then nothing in it is trusted: see `worktrees/private_repository.py`."""
    snapshot: str | None = None
    """Another agent's work, which it is given on top of `start` when it is made."""
    follows: str | None = None
    """A ref. If there is one, `start` is moved to where that is when the worktree is made."""
    earlier_starts: tuple[str, ...] = ()
    """If `start` has unlanded work of the tasks before this one: where all of that began."""

    @property
    def has_earlier_work(self) -> bool:
        return bool(self.earlier_starts)

    @property
    def persons_starts(self) -> tuple[str, ...]:
        """The commits and branches through which the person's own commits can have come into it."""
        branch = (f"refs/heads/{self.base_branch}",) if self.base_branch else ()
        return (*(self.earlier_starts or (self.start,)), *branch)

    @property
    def homes(self) -> tuple[str, str]:
        """The folders by which the settings may name its repository."""
        return git_conventions.homes(self.repository, self.git_dir)


class McpLauncher(Struct, frozen=True):
    """An MCP server of the agent's. See `storage/mcp_launchers.py`."""

    name: str
    command: str
    script: str
    """The file that starts it: in the agent's folder or, by its whole path, in a runtime folder."""


class TaskIdentity(Struct, frozen=True, omit_defaults=True):
    """Which task of a `backlog.apply` an agent is for. It outlasts a change of the agent's name."""

    name: str
    project: str
    """The git folder of its repository or, with no worktree, the folder that it works in."""
    revision: str | None = None
    attempts: tuple[str, ...] = ()
    """If the task has several agents, the ids of them all."""


class Spec(Struct, frozen=True, kw_only=True):
    """What the person asked for."""

    id: str
    name: str
    task: str = ""
    cwd: str
    engine: str
    args: tuple[str, ...] = ()
    model: str | None = None
    provider: str | None = None
    profile: str | None = None
    scope: str | None = None
    permissions: Permissions = "ask"
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    sandbox: bool = False
    terminal: bool = False
    threading: Threading = "single"
    parent: str | None = None
    depth: int = 0
    reviews_step: int | None = None
    """For a reviewer, the step of its parent's goal at which it is to give its verdict."""
    max_usd: float | None = None
    max_tokens: int | None = None
    request_timeout: float | None = None
    worktree: Worktree | None = None
    mcp_servers: tuple[McpLauncher, ...] = ()
    fallback: tuple[Fallback, ...] = ()
    forked_from: str | None = None
    identity: TaskIdentity | None = None
    umask: int | None = None
    key: str | None = None
    position: int
    created_at: datetime

    @property
    def attempts(self) -> tuple[str, ...]:
        return self.identity.attempts if self.identity else ()

    def subfolder_for(self, check: Check) -> str:
        """Return where the check runs, in any checkout of the agent's repository."""
        assert self.worktree is not None
        return "" if check.at_top else os.path.relpath(self.cwd, self.worktree.path)


class Launch(Struct, frozen=True, omit_defaults=True):
    """One engine process, from just before its keeper starts until its end is accounted for."""

    protocol: str
    model: str | None
    permissions: Permissions | None
    memory: dict[str, Any] = {}
    """The fields of the engine's dialogue."""
    process: tuple[str, int, int] | None = None
    keeper: tuple[str, int, int] | None = None
    """The identity of its keeper or, for a pane, of the tmux server."""
    token: str | None = None
    """What its pane is known by. A headless launch has none."""
    is_unconfirmed: bool = False
    """The running turn's prompt was typed, and the engine has yet to say that it got it."""
    is_fresh: bool = False
    """It began a new conversation, and has had no turn."""
    frames: int = 0
    ready: bool = False
    resumable: bool = False
    refs: dict[str, str] = {}
    """The engine's name for each open request."""
    unknown: tuple[str, ...] = ()
    cancelling: bool = False
    cancelled_for: Reason | None = None
    ending: Ending | None = None
    failure: Reason | None = None
    """Why the handshake was refused, or why the running turn is being given up."""
    estimated_usd: float = 0.0
    """The estimates that the engine's next report of a cost alone will replace."""
    priced_turn: str | None = None
    """The latest turn in which it made such a report."""
    lacks_login: Reason | None = None
    """In a pane: how the last turn failed, if the prompts queued behind it would fail alike."""
    has_subagent: bool = False
    """Whether its background work includes a subagent, which unlike a server comes to an end."""
    rules: tuple[str, ...] = ()
    """Those that its engine was told of, so that it is restarted when they change."""
    sandbox_settings: int = 0
    """The version of those that its sandbox was made with, for the same reason."""
    refused_hosts: tuple[str, ...] = ()
    """Those that its sandbox has refused, and that have had their notice."""
    mcp_servers: tuple[McpLauncher, ...] = ()
    """As the spec had them, so that it is restarted when they change."""
    offered: tuple[int, ...] = ()
    """The queued turns that the engine has been given as steers, and may yet take."""
    returned: tuple[int, ...] = ()
    """Those that it did not take, which wait for turns of their own."""
    self_started: int = 0
    """The latest steer that it began a turn for, without any gate having been asked."""


class Seat(Struct, frozen=True, omit_defaults=True):
    """A terminal agent's place, which outlasts its launches."""

    backend: str = TMUX
    token: str | None = None
    pane: str | None = None
    socket: str | None = None
    is_watched: bool = False
    """It is being restored, so it waits for its slot, and in a pane must stay up for a while."""
    was_resumed: bool = False
    is_last_try: bool = False
    is_demoted: bool = False
    """Its engine exited, and left a shell."""
    guest: str | None = None
    """The engine that was typed into that shell."""
    has_lost_engine: bool = False
    """A sender may not know that its prompt would now be run by a shell."""
    parked: str | None = None
    """The conversation of the engine that exited, if it had any history."""
    previous: str | None = None
    """A conversation with history that was left for a fresh one, and can be gone back to."""


class UsageLimit(Struct, frozen=True):
    """The engine said that its account is out of quota, and has finished no turn since."""

    detail: str
    until: datetime
    is_guess: bool
    times: int


class Unmeasured(Struct, frozen=True):
    """What a cap would have needed to count the latest turn."""

    lacks: Literal["price", "usage"]
    model: str | None = None
    """The one that has no known price."""
    chosen_model: str | None = None
    """What the spec named at the time. Another may have a price."""


class Failure(Struct, frozen=True):
    turn: str
    status: Literal["failed", "interrupted"]
    time: datetime
    reason: Reason | None = None
    """The start of the turn's error. None if another turn continues it."""


class Commit(Struct, frozen=True, omit_defaults=True, tag_field="type", tag="commit"):
    seq: int
    offset: int
    """How much of the spool the events so far account for."""
    synced: bool = False
    launch: tuple[Launch | None] | None = None
    """In a tuple, and only if it changed."""
    allowed: tuple[str, ...] | None = None
    seat: Seat | None = None
    limit: tuple[UsageLimit | None] | None = None
    frames: tuple[tuple[int, str], ...] = ()
    spec: Spec | None = None
    """In the first commit and whenever it changes, so that the log alone makes the agent."""
    format: int | None = None
    """In the first commit."""
    unmeasured: tuple[Unmeasured | None] | None = None
    goal: tuple[GoalState | None] | None = None
    work: WorkSize | None = None
    reviews: Reviews | None = None
    prompt: str | None = None
    before: tuple[Point | None] | None = None
    points: tuple[TurnPoints, ...] = ()
    """Of the turns that end in this commit."""
    undos: tuple[UndoRecord, ...] | None = None
    restoring: tuple[str | None] | None = None
    handover: Handover | None = None
    moves: tuple[AgentMove, ...] | None = None
    final: Point | None = None


class Running(Struct, frozen=True):
    number: int
    started_at: datetime
    reply_after: int
    """The seq after which text counts as the final reply."""
    usage: Usage = Usage()
    unanswered: int = 0
    tool: tuple[str, str] | None = None
    """The id and the title of its latest tool call, while that runs."""


def revise(spec: Spec, event: events.Event) -> Spec:
    if not isinstance(event, events.Updated):
        return spec
    changes = {name: event.changes[name] for name in CHANGEABLE & event.changes.keys()}
    # A tuple comes back from the log as a list.
    lists = {name: tuple(new) for name, new in changes.items() if isinstance(new, list)}
    return replace(spec, **changes | lists)
