"""Moving an agent to another engine or profile, at a person's word or at a limit. Pure.

A move only changes the spec, and notes whose the conversation is. A running turn ends on the old
engine. The conversation is carried over just before the next launch, so a move that is taken back
before then costs nothing.

Fallbacks are used in their order and once each, so an agent never moves in a circle.
"""

from msgspec.structs import asdict, replace

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.points import EngineChoice, Fallback
from trio_swarm.agents.core.stored import Spec
from trio_swarm.engines import model_errors
from trio_swarm.engines.base import unsupported
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import AgentMove, Reason

_KEPT_MOVES = 20


def choice_of(spec: Spec) -> EngineChoice:
    return EngineChoice(**{name: getattr(spec, name) for name in EngineChoice.__struct_fields__})


def with_choice(spec: Spec, choice: EngineChoice) -> Spec:
    return replace(spec, **asdict(choice))


def on_engine(choice: EngineChoice, engine: str | None) -> EngineChoice:
    """A model, a profile and arguments that were chosen for one engine are not for another."""
    return choice if engine in (None, choice.engine) else EngineChoice(engine=engine or "")


def label(choice: EngineChoice) -> str:
    return f"{choice.engine}:{choice.profile}" if choice.profile else choice.engine


def shell_cannot_move() -> SwarmError:
    return unsupported("shell", "conversation that could move", "Start another agent.")


def move(change: Change, to: EngineChoice, why: Reason | None = None) -> None:
    ledger, was = change.ledger, choice_of(change.spec)
    change.spec = with_choice(change.spec, to)
    if label(to) == label(was):
        return
    left = ledger.handover.left or was
    change.revise_handover(left=None if label(left) == label(to) else left)
    ledger.limit = ledger.unmeasured = None
    cause = why.detail.strip().split("\n", 1)[-1].partition("\n")[0][:300] if why else None
    made = AgentMove(change.spec.id, change.spec.name, change.now, label(was), label(to), cause)
    ledger.moves = (*ledger.moves, made)[-_KEPT_MOVES:]
    at_limit = f", its next fallback, at a limit: {cause}" if why else "."
    change.notice(f"Moved from {label(was)} to {label(to)}{at_limit}")
    change.needs_sync = True
    is_in_use = ledger.running or ledger.background or ledger.wakeups
    if ledger.launch and not (is_in_use or ledger.launch.ending or ledger.launch.offered):
        change.revise_launch(ending="retire")


def fall_back(change: Change, why: Reason | None) -> bool:
    """Move to the next fallback if `why` is a usage limit. Returns whether it did."""
    if why is None or why.code != Code.USAGE_LIMIT or (found := _next_fallback(change)) is None:
        return False
    change.revise_handover(fallbacks_used=change.spec.fallback.index(found) + 1)
    move(change, found.choice, why)
    return True


def as_limit(change: Change, error: Reason | None) -> Reason | None:
    """While a fallback is left, an empty account is a limit like any other, and needs nobody."""
    if error is None or error.code != Code.CREDENTIAL_REQUIRED or not _next_fallback(change):
        return error
    words = error.detail.rpartition("\n")[0] or error.detail  # Its last line is our advice.
    return Reason(Code.USAGE_LIMIT, words) if model_errors.is_about_credit(error.detail) else error


def _next_fallback(change: Change) -> Fallback | None:
    left = change.spec.fallback[change.ledger.handover.fallbacks_used :]
    now = label(choice_of(change.spec))
    return next((fallback for fallback in left if label(fallback.choice) != now), None)
