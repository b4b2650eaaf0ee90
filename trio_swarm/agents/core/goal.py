"""What is stored of an agent's goal. `goals/stages.py` decides every change to it.

It is part of the agent's commits, so a change of stage and the prompt that goes with it are stored
together or not at all. Fields may only be added, with defaults.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.limits import DEFAULT_TRIES
from trio_swarm.protocol.records import CheckResult, Goal, Landing, Outcome, Reason, Usage

GoalStage = Literal[
    "waiting", "working", "checking", "reviewing", "landing",
    "passed", "landed", "proposed", "failed", "cancelled",
]  # fmt: skip
_OUTCOMES: dict[GoalStage, Outcome] = {
    "passed": "done",
    "landed": "done",
    "proposed": "done",
    "failed": "failed",
    "cancelled": "cancelled",
}


class Check(Struct, frozen=True, omit_defaults=True):
    command: str
    at_top: bool = False
    """Whether it runs at the top of the checkout, and not in the agent's own folder."""


class Terms(Struct, frozen=True, omit_defaults=True):
    """What the person asked for."""

    check: Check | None = None
    review: str | None = None
    land: Landing | None = None
    tries: int = DEFAULT_TRIES
    timeout: float | None = None
    protect: tuple[str, ...] = ()
    """Patterns that count as if they were under `protect` in the settings."""


class Dependency(Struct, frozen=True, omit_defaults=True):
    name: str
    agents: tuple[str, ...]
    """The ids of the attempts at that task, of which any one will do."""
    is_settled: bool = False
    """It has succeeded and its agent holds nothing that is needed, so that may be removed."""


class Prerequisites(Struct, frozen=True, omit_defaults=True):
    """What must hold before the task starts."""

    after: tuple[Dependency, ...] = ()
    at: datetime | None = None
    are_met: bool = False

    @property
    def agents(self) -> list[str]:
        return [id_ for dependency in self.after for id_ in dependency.agents]


class MergeOrder(Struct, frozen=True, omit_defaults=True):
    """A landing that a person has asked for. It holds for that one, unlike `Terms.land`."""

    into: str | None = None
    squash: bool = False
    message: str | None = None
    check: Check | None = None
    accepted: str | None = None
    """The commit with the work as the person saw it, in which no change needs their word again."""
    land: Landing = "merge"
    draft: bool = False
    """Of a pull request, whose title is then `message`."""


class Candidate(Struct, frozen=True):
    """The work that passed its check, as a commit. Exactly this is reviewed and landed."""

    tip: str
    tree: str
    head: str | None
    """Where the agent's own branch was. `tip` adds whatever was uncommitted."""


class Setback(Struct, frozen=True, omit_defaults=True):
    """Why a try was not good enough."""

    source: Literal["check", "review", "merge"]
    why: Reason
    files: str | None = None
    """A digest of the agent's files as they were then, to tell whether the next try changes any."""
    conflicts: tuple[str, ...] = ()
    is_remote: bool = False
    """It came from the checks of a pull request."""


class BranchMove(Struct, frozen=True):
    """A move of the base branch that is about to be made, or may have been."""

    branch: str
    to: str
    commit: str
    """The one that brings this agent's work. Others' may follow it, up to `to`."""
    times_there: int
    """How often the branch's reflog had `to` already."""


class Reviews(Struct, frozen=True):
    """What an agent's reviewers have used, which counts as its own."""

    usage: Usage = Usage()
    counted: str | None = None
    """The latest reviewer in that sum, so that counting it again changes nothing."""


class GoalState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    terms: Terms | None
    """None if there is only an order."""
    order: MergeOrder | None = None
    stage: GoalStage = "working"
    step: int = 0
    """Counts up whenever the work that is under way no longer applies, so its result is dropped."""
    attempt: int = 1
    opened_at: datetime
    stepped_at: datetime
    reason: Reason | None = None
    """Why it failed or, while it is open, what it needs of a person."""
    commit: str | None = None
    check_result: CheckResult | None = None
    protected: tuple[str, ...] = ()
    candidate: Candidate | None = None
    setback: Setback | None = None
    conflict: Setback | None = None
    """The latest with conflicts, until they are seen resolved. It outlasts a fresh start."""
    is_handing_back: bool = False
    """Its landing had a setback, and the base is being merged into the worktree."""
    move: BranchMove | None = None
    is_called_off: bool = False
    """It was cancelled during `move`, and ends if that turns out not to have been made."""
    reviewer: str | None = None
    prerequisites: Prerequisites | None = None
    url: str | None = None
    is_opening: bool = False
    """Its pull request is being opened, or may have been."""
    is_pushed: bool = False
    """Its pull request has the candidate, and only the checks there are left."""
    has_won: bool = False
    """It has landed or opened a pull request, so no other attempt at its task may."""

    @property
    def outcome(self) -> Outcome | None:
        """One that cannot start is still open, since it goes on by itself once it can."""
        return "failed" if self.stage == "waiting" and self.reason else _OUTCOMES.get(self.stage)

    def check_not_landing(self, name: str) -> None:
        """While its branch is being moved, nobody knows whether the work has landed."""
        if self.move:
            raise SwarmError(Code.AGENT_BUSY, f"{name} is landing just now. Try again.")

    @property
    def is_open(self) -> bool:
        return self.stage not in _OUTCOMES

    @property
    def is_postponed(self) -> bool:
        """Whether the task has yet to start, so that it has no engine and no worktree."""
        return self.prerequisites is not None and not self.prerequisites.are_met

    @property
    def is_daemons_step(self) -> bool:
        """Whether its next move is the daemon's, so that `reason` says what is in the way."""
        return self.is_open and self.stage != "working"

    @property
    def is_judging(self) -> bool:
        """Whether the daemon is working on the agent's files, so that no turn may start."""
        return self.is_open and self.stage not in ("waiting", "working")

    @property
    def asked(self) -> Terms:
        return self.terms or Terms()

    @property
    def check(self) -> Check | None:
        return (self.order and self.order.check) or self.asked.check

    @property
    def land(self) -> Landing | None:
        return self.order.land if self.order else self.asked.land

    @property
    def review(self) -> str | None:
        """A person who has asked for the merge has given their own verdict."""
        return None if self.order else self.asked.review

    @property
    def deadline(self) -> datetime | None:
        seconds = None if self.is_postponed else self.asked.timeout
        return None if seconds is None else self.opened_at + timedelta(seconds=seconds)

    def describe(self) -> Goal:
        before = self.prerequisites or Prerequisites()
        return Goal(
            check=self.check.command if self.check else None,
            review=self.asked.review,
            land=self.land,
            tries=self.asked.tries,
            timeout=self.asked.timeout,
            stage=self.stage,
            attempt=self.attempt,
            outcome=self.outcome,
            reason=self.reason,
            commit=self.commit if self.stage == "landed" else None,
            reviewer=self.reviewer,
            after=tuple(dependency.name for dependency in before.after),
            after_ids=tuple(before.agents),
            at=before.at,
            url=self.url,
            check_result=self.check_result if self.check else None,
            protected=self.protected,
        )
