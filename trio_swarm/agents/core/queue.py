"""The order in which an agent's prompts run. Pure.

Turns are numbered as they are accepted, and run in that order with one exception: a prompt that
asks the agent to go on with a turn, or to mend its work, goes ahead of the others. Clients do not
work the order out. They read `position`, in a Turn or a `turn.queued`, and `Agent.current_turn`.
"""

from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from trio_swarm.agents.core.change import History
    from trio_swarm.agents.core.ledger import Ledger

# The sources of prompts that go on with a turn that was cut short, or that fell short of its goal.
RESTORE, LIMIT = "restore", "limit"
CONTINUATIONS = (RESTORE, LIMIT, "check", "review", "merge")
# Beside those, a turn that the engine began or a person typed into a pane waits for nothing.
_OUT_OF_ORDER = (*CONTINUATIONS, "engine", "terminal")


class Prompt(Struct, frozen=True):
    """What a turn is asked to do, and by whom."""

    text: str
    source: str = "client"
    key: str | None = None
    """A second prompt with the same key is taken for the first."""
    continues: str | None = None
    caused_by: str | None = None


def position_for(queue: tuple[int, ...], source: str) -> int:
    """Where a new prompt goes, from 1 for the front."""
    return 1 if source in CONTINUATIONS else len(queue) + 1


def with_added(queue: tuple[int, ...], number: int, source: str) -> tuple[int, ...]:
    ahead = position_for(queue, source) - 1
    return (*queue[:ahead], number, *queue[ahead:])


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
        elif ended.started_at and history.queued(number).source not in _OUT_OF_ORDER:
            break  # It waited for its turn, so every earlier one had ended too.
    return numbers
