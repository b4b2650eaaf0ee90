"""The events of an agent's log."""

from datetime import datetime
from typing import Any, Literal, get_args

from msgspec import Struct

from trio_swarm.protocol.records import Outcome, Reason, Request, State, Usage, When

Closure = Literal["allowed", "denied", "answered", "withdrawn"]


class BaseEvent(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    agent: str
    seq: int
    time: datetime
    turn: str | None = None


class StateChanged(BaseEvent, frozen=True, kw_only=True, tag="agent.state"):
    """The process has a new state."""

    state: State
    reason: Reason | None
    pid: int | None


class Updated(BaseEvent, frozen=True, kw_only=True, tag="agent.updated"):
    """Fields of the Agent record changed. An agent's first event has them all."""

    changes: dict[str, Any]


class Removed(BaseEvent, frozen=True, tag="agent.removed"):
    """The agent is gone, and with it its log, unless it was archived."""

    archived: bool = False


class Conversation(BaseEvent, frozen=True, kw_only=True, tag="conversation"):
    """The engine's id for its history changed. Null means that the next launch starts afresh."""

    conversation: str | None
    has_history: bool = False


class TurnQueued(BaseEvent, frozen=True, kw_only=True, tag="turn.queued"):
    """A prompt was accepted."""

    prompt: str
    source: str
    key: str | None = None
    continues: str | None = None
    caused_by: str | None = None
    position: int | None = None
    """The place that it took in the queue, from 1 for the front."""
    when: When = "last"
    if_done: bool = False
    images: tuple[str, ...] = ()
    """The names of its files in the folder `images` of the agent's own."""


class TurnMoved(BaseEvent, frozen=True, kw_only=True, tag="turn.moved"):
    """A queued turn has a new place, from 1 for the front."""

    position: int
    now: bool = False
    """Whether it is now to go into the running turn."""


class TurnStarted(BaseEvent, frozen=True, kw_only=True, tag="turn.started"):
    """The prompt is going to the engine, and never will again."""

    joined: str | None = None
    """The running turn that has taken it in, and that goes on."""


class Text(BaseEvent, frozen=True, kw_only=True, tag="text"):
    """A chunk of the reply."""

    text: str


class Thought(BaseEvent, frozen=True, kw_only=True, tag="thought"):
    """A chunk of the model's reasoning."""

    text: str


class ToolStarted(BaseEvent, frozen=True, kw_only=True, tag="tool.started"):
    """The model called a tool."""

    call: str
    name: str
    title: str
    input: Any
    diff: str | None = None
    """Of an edit, in the form of `Action.diff`."""


class ToolOutput(BaseEvent, frozen=True, kw_only=True, tag="tool.output"):
    """A leading chunk of output that is too long for `tool.ended`."""

    call: str
    output: str


class ToolEnded(BaseEvent, frozen=True, kw_only=True, tag="tool.ended"):
    """A tool call ended."""

    call: str
    ok: bool
    output: str
    diff: str | None = None
    """Of an edit that the engine has described only now."""


class RequestOpened(BaseEvent, frozen=True, kw_only=True, tag="request.opened"):
    """The engine needs a person."""

    request: Request


class RequestClosed(BaseEvent, frozen=True, kw_only=True, tag="request.closed"):
    """A request was answered, or is no longer asked."""

    request: str
    outcome: Closure
    text: str | None = None
    timed_out: bool = False
    rules: tuple[str, ...] = ()
    """Those that decided it."""


class Background(BaseEvent, frozen=True, kw_only=True, tag="background"):
    """The work that the engine is doing outside any turn, a title each."""

    tasks: tuple[str, ...]


class Wakeups(BaseEvent, frozen=True, kw_only=True, tag="wakeups"):
    """The prompts that the engine has scheduled for itself, a title each."""

    wakeups: tuple[str, ...]


class Used(BaseEvent, frozen=True, kw_only=True, tag="usage"):
    """Tokens and cost since the previous such event."""

    usage: Usage
    model: str | None = None


class Notice(BaseEvent, frozen=True, kw_only=True, tag="notice"):
    """Something a person may want to know."""

    text: str


class TurnEnded(BaseEvent, frozen=True, kw_only=True, tag="turn.ended"):
    """The outcome of a turn."""

    status: Outcome
    result: str | None
    error: Reason | None
    usage: Usage
    conversation: str | None
    started_at: datetime | None
    result_truncated: bool = False
    unanswered: int = 0
    continued_by: str | None = None
    joined: str | None = None
    """The turn that took it in, and whose end came just before."""
    overtook: bool = False
    """Whether it ran to its end while a turn with a lower number still waited."""
    snapshot: str | None = None
    """The commit that holds the worktree's files as it left them."""


Event = (
    StateChanged
    | Updated
    | Removed
    | Conversation
    | TurnQueued
    | TurnMoved
    | TurnStarted
    | Text
    | Thought
    | ToolStarted
    | ToolOutput
    | ToolEnded
    | RequestOpened
    | RequestClosed
    | Background
    | Wakeups
    | Used
    | Notice
    | TurnEnded
)


def type_of(event: BaseEvent | type[BaseEvent]) -> str:
    return str(event.__struct_config__.tag)


TYPES: dict[str, type[BaseEvent]] = {type_of(kind): kind for kind in get_args(Event)}
