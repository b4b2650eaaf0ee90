"""The parameters and results of the methods that undo, fork and archive."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from trio_swarm.protocol.methods.agent import RemovedAgent, SpawnedAgent
from trio_swarm.protocol.methods.base import (
    AgentName,
    Argument,
    Key,
    Method,
    Moment,
    Nothing,
    Seq,
    Word,
)
from trio_swarm.protocol.methods.worktree import Saved

Memory = Literal["history", "brief", "none"]
"""What the model has of the earlier turns: its engine's own history, our brief, or nothing."""

ParcelId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Commits = Annotated[
    tuple[Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")], ...], Meta(max_length=1000)
]
WantsBrief = Annotated[bool, Meta(description="Give a brief, and not the engine's own history")]


class Undone(Struct, kw_only=True):
    agent: str
    name: str
    undone: tuple[str, ...]
    restored: tuple[str, ...]
    """The turns that an earlier undo had taken back, and that count again."""
    memory: Memory
    back: str
    """What `to` must be in order to come back."""
    saved: Saved | None
    """The snapshot of the files as they were. Null if it has no worktree, and none was touched."""
    warnings: tuple[str, ...] = ()


class ForkedAgent(SpawnedAgent, frozen=True, kw_only=True):
    memory: Memory


class Expired(Struct):
    """An archived agent, or a folder of files that were saved from a worktree."""

    kind: Literal["archive", "saved"]
    id: str
    name: str
    path: str
    time: datetime


class Pruned(Struct):
    expired: list[Expired]


class RepositoryMarks(Struct):
    """What another machine can know a repository by."""

    folder: str
    """Its path, from the home folder if it is in that."""
    commits: list[str]


class FoundClone(Struct):
    cwd: str
    commits: list[str]
    """Those that it has."""


class MadeParcel(Struct):
    parcel: str
    size: int


class ParcelPart(Struct):
    data: bytes


class UndoTurns(Method[Undone]):
    """Take back files and conversation, to before the last turn or to the end of the turn `to`."""

    method = "agent.undo"
    agent: AgentName
    to: Annotated[Word, Meta(description="A turn, or the `back` of an earlier undo")] | None = None
    brief: WantsBrief = False
    key: Key | None = None


class Fork(Method[ForkedAgent]):
    """Start a new agent from a turn of `agent`, or from a `parcel` that another machine made."""

    method = "agent.fork"
    agent: AgentName | None = None
    turn: Word | None = None
    prompt: str | None = None
    name: str | None = None
    engine: Word | None = None
    profile: Word | UnsetType | None = UNSET
    model: Word | None = None
    brief: WantsBrief = False
    parcel: ParcelId | None = None
    cwd: (
        Annotated[Argument, Meta(description="A parcel's clone, or a folder without git")] | None
    ) = None
    env: Annotated[dict[str, str], Meta(description="If the source's is not here")] | None = None
    key: Key | None = None


class ArchiveAgent(Method[RemovedAgent]):
    """End an agent and free its worktree, but keep its transcript."""

    method = "agent.archive"
    agent: AgentName
    force: bool = False


class PruneArchive(Method[Pruned]):
    """List the archives and saved files from before a time, and delete those that are named."""

    method = "archive.prune"
    before: Moment
    delete: Annotated[tuple[str, ...], Meta(description="Paths from an earlier answer")] = ()


class DescribeRepository(Method[RepositoryMarks]):
    """Say what a clone of an agent's repository can be found by."""

    method = "repository.describe"
    agent: AgentName


class FindRepository(Method[FoundClone]):
    """Find a clone on this machine: at `cwd`, or else in the likely places."""

    method = "repository.find"
    folder: Argument
    commits: Commits
    cwd: Argument | None = None
    env: dict[str, str] | None = None


class MakeParcel(Method[MadeParcel]):
    """Pack what a fork on another machine needs, without the `commits` that it has."""

    method = "parcel.make"
    agent: AgentName
    turn: Word | None = None
    engine: Word | None = None
    brief: WantsBrief = False
    commits: Commits = ()
    env: dict[str, str] | None = None


class ReadParcel(Method[ParcelPart]):
    """Read the next part of a parcel. Reading at its end deletes it."""

    method = "parcel.read"
    parcel: ParcelId
    offset: Seq


class WriteParcel(Method[Nothing]):
    """Store a part of a parcel, for `agent.fork`."""

    method = "parcel.write"
    parcel: ParcelId
    offset: Seq
    data: bytes
