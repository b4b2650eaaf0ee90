"""What is stored of the points in an agent's past that it can go back to, or be forked from.

The package `timeline` takes them and acts on them. Fields may only be added, with defaults.
"""

from datetime import datetime

from msgspec import Struct

from trio_swarm.protocol.records import Outcome


class Bookmark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How far an engine's own record of a conversation had come."""

    engine: str
    profile: str | None = None
    top: str = ""
    """The folder that the conversation's paths lead into."""
    home: str = ""
    """What `~` means in them."""
    since: int = 0
    """The model knew nothing of the turns that ended before this seq."""
    is_blank: bool = False
    """The model knew nothing yet."""
    conversation: str | None = None
    path: str | None = None
    """Where the record is. A relative path is our own copy. With none, only a brief can tell."""
    end: int | None = None
    """The record's length or, for OpenCode, the time in milliseconds. None takes all of it."""
    checksum: int = 0
    """Of the bytes just before `end`, which shows that the record has only grown since."""
    is_from_elsewhere: bool = False

    def is_others(self, profile: str | None) -> bool:
        """Whether it may be of another account than the one that this profile has here."""
        return self.is_from_elsewhere or self.profile != profile


class Point(Struct, frozen=True, omit_defaults=True):
    time: datetime
    snapshot: str | None = None
    """A commit. None outside a worktree, and if it could not be taken."""
    bookmark: Bookmark | None = None
    """None for a shell, which has no conversation to take back."""


class TurnPoints(Struct, frozen=True, omit_defaults=True):
    """An engine that begins a turn by itself leaves no moment at which to take a point."""

    turn: int
    before: Point | None = None
    after: Point | None = None


class UndoRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    seq: int
    left: Point
    """Where the agent was, so that it can come back."""
    snapshot: str | None
    """The one that it went to."""
    undone: tuple[int, ...]
    """All the turns that are undone from now on."""
    last_turn: int
    """The latest to have run that is not, or 0."""
    outcome: Outcome | None
    """That turn's."""
    comes_back_from: str | None = None
    """The earlier undo that this one reverses."""
    key: str | None = None


class Exchange(Struct, frozen=True):
    """A turn, as a brief tells of it."""

    prompt: str
    reply: str
    status: str


class EngineChoice(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The fields of a spec that say which engine works for it, and on which account."""

    engine: str
    profile: str | None = None
    model: str | None = None
    provider: str | None = None
    args: tuple[str, ...] = ()


class Fallback(Struct, frozen=True):
    target: str
    """As the person wrote it."""
    choice: EngineChoice


class Handover(Struct, frozen=True, omit_defaults=True):
    """How the next engine is to learn of what went before. See `moves.py`."""

    start_from: Bookmark | None = None
    """After an undo or a fork, what the next launch makes its conversation from."""
    left: EngineChoice | None = None
    """After a move, whose the ledger's conversation still is."""
    brief: str | None = None
    """What goes in front of each prompt, until the model is known to have it."""
    briefed_turn: int = 0
    since: int = 0
    """The seq at which its conversation was last begun afresh."""
    has_changed_account: bool = False
    fallbacks_used: int = 0

    @property
    def is_due(self) -> bool:
        """Whether no launch may be made until the conversation has been."""
        return self.start_from is not None or self.left is not None
