"""What a destination is told of an agent. Pure.

No prompt, transcript or error text gets this far: a headline is one of the phrases below.
"""

import posixpath
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from trio_swarm.protocol import events
from trio_swarm.protocol.records import Agent, Phase, State

_FIELDS = frozenset({"state", "reason", "phase", "turn", "requests", "background", "name", "model"})
_PHASES = {"working": "Working", "done": "Done", "failed": "Failed", "interrupted": "Interrupted"}
_REQUESTS = {"approval": "Needs approval", "question": "Has a question"}
_HOLDS = {
    "CREDENTIAL_REQUIRED": "Held: needs a login",
    "CWD_NOT_FOUND": "Held: its folder is missing",
    "CONVERSATION_LOST": "Held: its conversation is lost",
    "NETWORK_UNAVAILABLE": "Held: no network",
    "USAGE_LIMIT": "Held: usage limit reached",
    "SPEND_CAP": "Held: spend cap reached",
}


class Activity(Struct, frozen=True, kw_only=True):
    name: str
    project: str
    phase: Phase
    headline: str
    state: State
    reason: str | None = None
    turn: str | None = None
    request: str | None = None
    model: str | None = None
    updated_at: datetime

    @property
    def is_active(self) -> bool:
        """Otherwise it is an outcome."""
        return self.phase in ("working", "blocked") or self.state == "held"

    @property
    def matter(self) -> str | None:
        """What a person would be alerted to. A rename or a stop leaves it the same."""
        if self.phase == "blocked":
            return f"blocked {self.request}"
        if self.state in ("held", "failed"):
            return f"{self.state} {self.turn} {self.reason}"
        return None if self.phase == "working" else f"{self.phase} {self.turn}"


class Message(Struct, frozen=True, omit_defaults=True):
    host: str
    agent: str
    replay: bool
    activity: Activity | None
    """None is a tombstone."""
    test: bool = False


def may_be_news(logged: Iterable[events.Event]) -> bool:
    """Whether a commit is worth a look at its agent."""
    return any(
        isinstance(event, events.StateChanged | events.TurnStarted)
        or (isinstance(event, events.Updated) and not _FIELDS.isdisjoint(event.changes))
        for event in logged
    )


def activity_of(agent: Agent, running: str | None, updated_at: datetime) -> Activity | None:
    """`running` is the turn under way, which the record's `turn` is not when others are queued."""
    if (headline := _headline(agent)) is None:
        return None
    return Activity(
        name=agent.name,
        project=project_of(agent),
        phase=agent.phase,
        headline=headline,
        state=agent.state,
        reason=agent.reason.code if agent.reason else None,
        turn=running or agent.turn,
        request=agent.requests[-1].id if agent.requests else None,
        model=agent.model,
        updated_at=updated_at,
    )


def project_of(agent: Agent) -> str:
    """A worktree's own folder means nothing to a person."""
    return posixpath.basename(posixpath.normpath(agent.repository or agent.cwd)) or "/"


def is_same(one: Activity | None, other: Activity | None) -> bool:
    """Time passing, falling asleep and waking are no change."""
    if one is None or other is None:
        return one is other
    if {one.state, other.state} <= {"starting", "live", "asleep"}:
        one = replace(one, state=other.state)
    return replace(one, updated_at=other.updated_at) == other


def _headline(agent: Agent) -> str | None:
    if agent.requests:
        return _REQUESTS[agent.requests[-1].kind]
    if agent.parent is not None:  # The rest is its parent's business.
        return None
    if agent.state == "held":
        return _HOLDS.get(agent.reason.code if agent.reason else "", "Held")
    if agent.state == "failed":
        return "Could not start"
    return _PHASES.get(agent.phase)
