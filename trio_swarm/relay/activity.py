"""What a destination is told of an agent. Pure.

No prompt, transcript or error text gets this far: a headline is one of the phrases below.
"""

import posixpath
from collections.abc import Iterable
from datetime import datetime

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from trio_swarm.agents.core.description import describe
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Agent, Outcome, Phase, State

_FIELDS = frozenset(
    {"state", "reason", "attention", "phase", "turn", "requests", "background"}
    | {"name", "model", "goal"}
)
_STAGES = {
    "checking": "Checking",
    "reviewing": "In review",
    "landing": "Landing",
    "passed": "Passed",
    "landed": "Landed",
    "proposed": "Proposed",
}
_SHORTFALLS = {
    "BRANCH_MOVED": "Stopped: somebody else pushed to its branch",
    "CHECK_FAILED": "Failed: its check does not pass",
    "CHECK_CHANGED": "Not landed: it changed its check",
    "MERGE_CONFLICT": "Not landed: it conflicts",
    "NO_CHANGES": "Failed: it changed nothing",
    "NO_PROGRESS": "Failed: it made no progress",
    "REVIEW_REJECTED": "Failed: its review did not approve",
    "TIMEOUT": "Failed: it ran out of time",
}
_PHASES = {"working": "Working", "done": "Done", "failed": "Failed", "interrupted": "Interrupted"}
_FAILURES = {"failed": "an earlier turn failed", "interrupted": "an earlier turn was interrupted"}
_CUT_SHORT = "background work was cut short"
_REQUESTS = {"approval": "Needs approval", "question": "Has a question"}
_HOLDS = {
    "CREDENTIAL_REQUIRED": "Held: needs a login",
    "CWD_NOT_FOUND": "Held: its folder is missing",
    "CONVERSATION_LOST": "Held: its conversation is lost",
    "NETWORK_UNAVAILABLE": "Held: no network",
    "USAGE_LIMIT": "Held: usage limit reached",
    "SPEND_CAP": "Held: spend cap reached",
    "ENGINE_NOT_FOUND": "Held: its engine is missing",
    "ENGINE_DID_NOT_START": "Held: its engine does not start",
    "START_TIMEOUT": "Held: its engine does not start",
    "TMUX_UNAVAILABLE": "Held: tmux is not available",
    "PROFILE_NOT_FOUND": "Held: its profile is missing",
    "SETUP_FAILED": "Held: its setup failed",
    "NOT_A_REPOSITORY": "Held: its repository is missing",
    "DAMAGED_RECORD": "Held: its record is damaged",
    "DISK_FULL": "Held: the disk is full",
}


class EarlierFailure(Struct, frozen=True):
    turn: str
    status: Outcome


class Activity(Struct, frozen=True, kw_only=True):
    name: str
    project: str
    phase: Phase
    headline: str
    state: State
    reason: str | None = None
    attention: str | None = None
    """The code of the agent's `attention`."""
    turn: str | None = None
    request: str | None = None
    model: str | None = None
    updated_at: datetime
    stage: str | UnsetType = UNSET
    """That of its goal."""
    earlier_failure: EarlierFailure | UnsetType = UNSET
    """One that the phase hides, because other work followed with no rest between."""

    @property
    def is_active(self) -> bool:
        """Whether it describes something that still goes on, and not an outcome."""
        return self.phase in ("working", "blocked", "queued") or self.state == "held"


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
        isinstance(event, events.StateChanged | events.TurnStarted | events.TurnEnded)
        or (isinstance(event, events.Updated) and not _FIELDS.isdisjoint(event.changes))
        for event in logged
    )


def activity_of(
    spec: Spec, ledger: Ledger, updated_at: datetime, since: datetime
) -> Activity | None:
    """Describe the agent for a destination, leaving out a failure from before `since`."""
    agent = describe(spec, ledger)
    if (headline := _headline(agent)) is None:
        return None
    earlier = _earlier_failure(agent, ledger, since)
    if earlier:
        headline += f"; {_CUT_SHORT if _is_background_cut(ledger) else _FAILURES[earlier.status]}"
    elif headline == _PHASES["interrupted"] and _is_background_cut(ledger):
        headline = _CUT_SHORT.capitalize()
    return Activity(
        name=agent.name,
        project=project_of(agent),
        phase=agent.phase,
        headline=headline,
        state=agent.state,
        reason=agent.reason.code if agent.reason else None,
        attention=agent.attention.code if agent.attention else None,
        turn=agent.current_turn or agent.turn,
        request=agent.requests[-1].id if agent.requests else None,
        model=agent.model,
        updated_at=updated_at,
        stage=agent.goal.stage if agent.goal else UNSET,
        earlier_failure=earlier or UNSET,
    )


def matters_of(activity: Activity, ledger: Ledger) -> tuple[str, ...]:
    """A name for each thing in it that a person is to be alerted to once.

    An alert covers them all, so an outcome that comes to light when a hold ends is not news.
    """
    matters = [f"blocked {request.id}" for request in ledger.requests]
    if activity.state in ("held", "failed") or activity.attention == Code.NOT_RESTORED:
        # A hold is a new one if a turn has run since, unless that was only to try the limit again.
        limit = ledger.limit if activity.reason == Code.USAGE_LIMIT else None
        tries = limit.times if limit and limit.is_guess else 0
        matters.append(f"{activity.state} {activity.reason} {ledger.started - tries}")
    if (goal := ledger.goal) and goal.is_daemons_step and activity.attention:
        matters.append(f"goal {goal.step} waits {activity.attention}")
    if activity.phase in ("done", *_FAILURES):
        matters.append(f"goal {goal.step}" if goal else f"{activity.phase} {activity.turn}")
    if earlier := activity.earlier_failure:
        matters.append(f"{earlier.status} {earlier.turn}")
    return tuple(matters)


def project_of(agent: Agent) -> str:
    """Name the agent's project. For a worktree that is its repository."""
    return posixpath.basename(posixpath.normpath(agent.repository or agent.cwd)) or "/"


def is_same(one: Activity | None, other: Activity | None) -> bool:
    """Whether two activities say the same. Time passing, sleep and waking do not count."""
    if one is None or other is None:
        return one is other
    if {one.state, other.state} <= {"starting", "live", "asleep"}:
        one = replace(one, state=other.state)
    return replace(one, updated_at=other.updated_at) == other


def _earlier_failure(agent: Agent, ledger: Ledger, since: datetime) -> EarlierFailure | None:
    failure = ledger.failure
    if failure is None or failure.time < since or agent.parent is not None or agent.goal:
        return None
    is_the_headline = agent.phase in _FAILURES and agent.state != "held"
    return None if is_the_headline else EarlierFailure(failure.turn, failure.status)


def _is_background_cut(ledger: Ledger) -> bool:
    failure = ledger.failure
    if failure is None or failure.status != "interrupted":
        return False
    return failure.turn == turn_id(ledger.last_caused)


def _headline(agent: Agent) -> str | None:
    if agent.requests and agent.attention:
        return _REQUESTS[agent.requests[-1].kind]
    if agent.parent is not None and not agent.attention:  # Its parent follows its progress.
        return None
    if agent.state == "held":
        return _HOLDS.get(agent.reason.code if agent.reason else "", "Held")
    if agent.state == "failed":
        return "Could not start"
    if agent.goal and agent.goal.stage == "waiting" and agent.goal.reason:
        is_blocked = agent.goal.reason.code == Code.DEPENDENCY_FAILED
        return "Not started: a task before it failed" if is_blocked else "Could not start"
    if (goal := agent.goal) and agent.phase != "queued" and goal.stage != "working":
        if goal.outcome is None and agent.attention:
            return f"{_STAGES.get(goal.stage, 'Working')}: it waits for you"
        if goal.outcome is None or agent.phase == goal.outcome:
            shortfall = goal.reason and _SHORTFALLS.get(goal.reason.code)
            return _STAGES.get(goal.stage) or shortfall or _PHASES.get(agent.phase)
    if agent.attention and agent.phase not in _PHASES:
        return "Not restored: its prompts wait" if agent.queued else "Cancelled"
    return _PHASES.get(agent.phase)
