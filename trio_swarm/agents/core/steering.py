"""Prompts that go into the running turn, and other changes to the queue's order. Pure.

A prompt that is sent `now` is stored and numbered like any other, and waits at the queue's front:

    queued ──> offered ──┬──> taken while a turn runs     it has joined that turn
                         ├──> taken after that has ended  it is the running turn
                         ├──> refused by a hook           it has failed
                         └──> returned                    it waits for a turn of its own

An offer is a frame, so it reaches the engine once. The turn stays `queued` until the engine says
that the model has it. While an offer is open no turn is started, since the engine may be about to
start that one. An engine that ends has returned all that it was not seen to take.

An engine that cannot be steered gets no offer. Its running turn is cancelled instead.
"""

from trio_swarm.agents.core import queue, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger, turn_id
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason


def next_to_offer(ledger: Ledger) -> int | None:
    launch = ledger.launch
    if launch is None or ledger.running is None or launch.cancelling or launch.ending:
        return None
    given = (*launch.offered, *launch.returned)
    return next((number for number in ledger.urgent if number not in given), None)


def note_offer(change: Change, number: int) -> None:
    change.revise_launch(offered=(*queue.offered(change.ledger), number))


def take(change: Change, number: int) -> bool:
    """Record that the model has a steer. Returns False if its turn has ended meanwhile."""
    if not _close_offer(change, number):
        return False
    if change.ledger.running:
        change.add(events.TurnStarted(*change.head(turn_id(number)), joined=change.running_turn))
    else:
        turns.start(change, number)
        change.revise_launch(self_started=number)
    return True


def give_back(change: Change, number: int) -> None:
    if _close_offer(change, number):
        waiting = (it for it in change.launch.returned if it in change.ledger.urgent)
        change.revise_launch(returned=(*waiting, number))


def refuse(change: Change, number: int, why: Reason) -> None:
    if _close_offer(change, number):
        turns.end_queued(change, [number], "failed", why)


def _close_offer(change: Change, number: int) -> bool:
    offered = queue.offered(change.ledger)
    change.revise_launch(offered=queue.without(offered, number))
    return number in offered


def move(change: Change, number: int, wanted: int, *, now: bool) -> None:
    """Give a queued turn the nearest place to `wanted` that it may have."""
    ledger, name = change.ledger, f"{turn_id(number)} of {change.spec.name}"
    check_waiting(change, number, "moved")
    if number in queue.immovable(ledger):
        if wanted == 1:
            return
        how = "continues an earlier turn" if number == ledger.continuation else "is starting"
        raise SwarmError(Code.TURN_STARTED, f"{name} {how}, so it keeps its place.")
    if now:
        check_unconditional(if_done=change.queued(number).if_done)
    position = queue.position_for_move(ledger, number, wanted, now=now)
    change.add(events.TurnMoved(*change.head(turn_id(number)), position=position, now=now))
    if ledger.launch:
        change.revise_launch(returned=queue.without(ledger.launch.returned, number))
    turns.cancel_futile(change)


def check_waiting(change: Change, number: int, deed: str) -> None:
    if number not in change.ledger.queue:
        how = "has started" if change.ledger.is_running(number) else "has ended"
        late = f"{turn_id(number)} of {change.spec.name} {how}, so it cannot be {deed}."
        raise SwarmError(Code.TURN_STARTED, late)
    check_not_offered(change, number, deed)


def check_not_offered(change: Change, number: int, deed: str) -> None:
    if number in queue.offered(change.ledger):
        given = f"The engine has been given {turn_id(number)} of {change.spec.name}"
        cure = "Send another prompt that tells the model to disregard it."
        raise SwarmError(Code.TURN_STARTED, f"{given}, so it cannot be {deed}. {cure}")


def check_unconditional(*, if_done: bool) -> None:
    if if_done:
        clash = "A prompt cannot both go into the running turn and wait for that to be done."
        raise SwarmError(Code.INVALID_PARAMS, clash)
