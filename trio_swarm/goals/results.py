"""What the tasks that check, review and land can report to `stages.on`."""

from msgspec import Struct

from trio_swarm.agents.core.goal import BranchMove, Candidate, Dependency, Setback
from trio_swarm.protocol.records import Reason


class StillWaiting(Struct, frozen=True):
    after: tuple[Dependency, ...]
    why: Reason | None
    """Why it cannot start until a person has done something."""


class Begun(Struct, frozen=True):
    """All that the task waited for has come."""


class CheckPassed(Struct, frozen=True):
    """Also for a goal with no check. The fields are for an agent with a worktree."""

    candidate: Candidate | None = None
    is_empty: bool = False
    protected: tuple[str, ...] = ()
    """The changed files that the check depends on."""
    is_unchanged: bool = False
    """Whether the files are as the last setback left them."""


class SetBack(Struct, frozen=True):
    setback: Setback
    is_unchanged: bool = False


class Approved(Struct, frozen=True):
    pass


class Obstructed(Struct, frozen=True):
    """The step waits for a person or, with None, no longer does."""

    why: Reason | None


class LandingRefused(Struct, frozen=True):
    """The work conflicts with its base, or fails the check together with it."""

    setback: Setback


class Moving(Struct, frozen=True):
    """The base is about to be moved or, with None, is known not to have been."""

    move: BranchMove | None


class Landed(Struct, frozen=True):
    commit: str


class Opening(Struct, frozen=True):
    """The work is about to be pushed for a pull request."""


class Proposed(Struct, frozen=True):
    """The checks of its pull request have passed."""


class Outdated(Struct, frozen=True):
    """Its pull request needs the base as it is now, which is merged in at the cost of no try."""


class Delegated(Struct, frozen=True):
    reviewer: str


class Retake(Struct, frozen=True):
    """The step came to no result, and is to be taken afresh once any queued prompts have run."""


class Recheck(Struct, frozen=True):
    """The base was merged into the worktree with no conflict after all, which costs no try."""


class GaveUp(Struct, frozen=True):
    """Something is wrong that no further try could mend."""

    why: Reason


OfLanding = Recheck | LandingRefused | Moving | Landed | Opening | Proposed | Outdated
Result = (
    StillWaiting | Begun | CheckPassed | SetBack | Approved | Obstructed | Delegated | Retake
    | GaveUp | OfLanding
)  # fmt: skip
