"""The order in which an agent's prompts run. Pure.

Turns are numbered as they are accepted. The queue holds them in this order:

    those that an engine has been offered as steers     nothing passes these
    one that goes on with a turn, or mends its work     nor this
    the first prompt of an engine that is starting      nor this, which is as good as running
    those sent `now`, oldest first
    those sent `next` or moved to the front, newest first
    the others, oldest first

Clients do not work the order out. They read `position`, in a Turn, a `turn.queued` or a
`turn.moved`, and `Agent.current_turn`.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from trio_swarm.protocol.records import When

if TYPE_CHECKING:
    from trio_swarm.agents.core.change import History
    from trio_swarm.agents.core.ledger import Ledger

# The sources of prompts that go on with a turn that was cut short, or that fell short of its goal.
RESTORE, LIMIT = "restore", "limit"
CONTINUATIONS = (RESTORE, LIMIT, "check", "review", "merge")
FOLLOW_UPS = (*CONTINUATIONS, "engine")
"""The sources of turns that begin no task of their own."""
# The turns that overtook others in release 0.1.0, whose logs do not say `overtook`.
_OUT_OF_ORDER = (RESTORE, LIMIT, "engine", "terminal")


class Prompt(Struct, frozen=True):
    """What a turn is asked to do, and by whom."""

    text: str
    source: str = "client"
    key: str | None = None
    """A second prompt with the same key is taken for the first."""
    continues: str | None = None
    caused_by: str | None = None
    when: When = "last"
    if_done: bool = False
    images: tuple[str, ...] = ()


def position_for(ledger: "Ledger", source: str, when: When) -> int:
    """Where a new prompt goes, from 1 for the front."""
    if source in CONTINUATIONS:
        return _behind(ledger, offered(ledger))
    if when == "last":
        return len(ledger.queue) + 1
    return _behind(ledger, (*immovable(ledger), *ledger.urgent))


def position_for_move(ledger: "Ledger", number: int, wanted: int, *, now: bool) -> int:
    """The place nearest to `wanted` that a queued turn may have."""
    others = without(ledger.queue, number)
    ahead = (*immovable(ledger), *(ledger.urgent if now else ()))
    first = max((others.index(it) + 2 for it in ahead if it in others), default=1)
    return first if now else min(max(wanted, first), len(ledger.queue))


def immovable(ledger: "Ledger") -> tuple[int, ...]:
    """The queued turns that keep their places at the front."""
    fixed = (*offered(ledger), ledger.continuation, starting(ledger) or 0)
    return tuple(number for number in fixed if number in ledger.queue[: len(fixed)])


def starting(ledger: "Ledger") -> int | None:
    """The prompt that found the agent at rest, if it waits only for the engine to start."""
    is_due = ledger.running is None and ledger.state == "starting"
    return ledger.work_began if is_due and ledger.work_began in ledger.queue[:1] else None


def offered(ledger: "Ledger") -> tuple[int, ...]:
    """The queued turns that the engine has in its hands, and may take in at any moment."""
    given = ledger.launch.offered if ledger.launch else ()
    return tuple(number for number in given if number in ledger.urgent)


def _behind(ledger: "Ledger", numbers: Iterable[int]) -> int:
    return max((ledger.queue.index(number) + 2 for number in numbers), default=1)


def with_placed(queue: tuple[int, ...], number: int, position: int) -> tuple[int, ...]:
    return (*queue[: position - 1], number, *queue[position - 1 :])


def without(queue: tuple[int, ...], number: int) -> tuple[int, ...]:
    if number not in queue:
        return queue
    place = queue.index(number)
    return queue[:place] + queue[place + 1 :]


def position(ledger: "Ledger", number: int) -> int | None:
    """1 for the turn that runs next, and None for one that is not queued."""
    return ledger.queue.index(number) + 1 if number in ledger.queue else None


def current(ledger: "Ledger") -> int | None:
    """The running turn or, with none, the one that runs next."""
    return ledger.running.number if ledger.running else next(iter(ledger.queue), None)


def next_is_new_work(ledger: "Ledger") -> bool:
    """Whether a turn is queued next that does not merely continue an earlier one."""
    return bool(ledger.queue) and ledger.queue[0] != ledger.continuation


def unfinished_at(ledger: "Ledger", history: "History", moment: datetime) -> set[int]:
    """The numbers of the turns that had not ended by then."""
    numbers = set(ledger.unfinished)
    for number in range(ledger.turns, 0, -1):
        if number in numbers:
            continue
        ended = history.ended(number)
        if ended.time >= moment:
            numbers.add(number)
        elif ended.started_at and not (
            ended.overtook or history.queued(number).source in _OUT_OF_ORDER
        ):
            break  # Every earlier one had ended too.
    return numbers
