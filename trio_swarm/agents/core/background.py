"""Background work that is ended before it has finished. Pure.

The turn that began it has long been reported as done. So its end is recorded as one more turn of
the engine's, caused by that one, and is seen wherever an outcome is: in `wait`, `ls` and a job.
"""

from trio_swarm.agents.core import turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.description import awaited
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Outcome, Reason

Tasks = dict[str, tuple[str, ...]]


def end_with_engine(change: Change) -> Tasks:
    """Clear the background work of an engine that has ended. Returns what `record_loss` needs."""
    ledger, is_meant = change.ledger, change.launch.ending in ("stop", "retire")
    # A script's `&` is expected to go when its shell is ended on purpose.
    lost = awaited(change.spec, ledger) if is_meant else ledger.background_by_turn
    if ledger.background:
        change.notice(f"Background work ended with the engine: {'; '.join(ledger.background)}")
    turns.set_background(change, ())
    return {turn: tasks for turn, tasks in lost.items() if turn != change.running_turn}


def record_loss(change: Change, lost: Tasks, cause: str) -> None:
    for turn, tasks in lost.items():
        if change.launch.ending == "stop":
            _record(change, turn, "cancelled", None)
        else:
            cut = f"Background work was cut short: {'; '.join(tasks)}. {cause}"
            _record(change, turn, "interrupted", Reason(Code.INTERRUPTED, cut))


def record_cancel(change: Change, why: Reason | None) -> None:
    """The engine is being asked to end its background work."""
    for turn in awaited(change.spec, change.ledger):
        _record(change, turn, turns.outcome_of_cancel(why), why)


def _record(change: Change, cause: str, status: Outcome, why: Reason | None) -> None:
    number = turns.queue(change, Prompt("", "engine", caused_by=cause))
    turns.end_queued(change, [number], status, why)
