"""Who gets the places under `max_working`. Pure.

Agents take turns: the one that has waited longest goes next, and waits anew after each turn. So a
long queue on one agent starves no other. Work that is already under way goes first: what another
agent is waiting for, and a turn that is being picked up again.

A turn gives up its place while it waits for a person or for another agent, and does not wait to
get it back.
"""

import heapq
from collections import Counter
from collections.abc import Collection

from trio_swarm.agents.core import queue
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec


class Concurrency:
    def __init__(self) -> None:
        self.admitted: set[str] = set()
        """The agents that have a place, and whose turn has yet to start."""
        self._working: set[str] = set()
        self._waiting: dict[str, tuple[bool, float, int]] = {}
        """Those that want a place, each with its rank. The lowest goes first."""
        self._active: dict[str, str | None] = {}
        """Those with work, and their parents."""
        self._children: Counter[str | None] = Counter()
        self._waits: Counter[tuple[str, str]] = Counter()

    def note(self, spec: Spec, ledger: Ledger, *, is_held: bool) -> None:
        """Take in an agent's present state."""
        was_admitted = spec.id in self.admitted
        self.forget(spec.id)
        if ledger.is_active or ledger.is_judged:
            # One that has yet to start can be waited for, but is not a child at work.
            self._active[spec.id] = parent = None if ledger.is_postponed else spec.parent
            self._children[parent] += 1
        if spec.terminal or (ledger.running and ledger.requests):
            return
        may_wake = ledger.state in ("starting", "live", "asleep") or ledger.is_rationed
        if ledger.running:
            self._working.add(spec.id)
        elif ledger.queue and may_wake and not (is_held or ledger.is_judged or ledger.is_postponed):
            is_new = spec.parent is None and queue.next_is_new_work(ledger)
            since = ledger.waiting_since or ledger.active_at
            self._waiting[spec.id] = is_new, since.timestamp(), spec.position
            if was_admitted:
                self.admitted.add(spec.id)

    def forget(self, agent: str) -> None:
        if agent in self._active:
            self._children[self._active.pop(agent)] -= 1
        self._working.discard(agent)
        self._waiting.pop(agent, None)
        self.admitted.discard(agent)

    def begin_wait(self, waiter: str, awaited: str) -> None:
        self._waits[waiter, awaited] += 1

    def end_wait(self, waiter: str, awaited: str) -> None:
        self._waits -= Counter([(waiter, awaited)])

    def admit(self, places: int, stuck: Collection[str]) -> list[str]:
        """Fill the free places, or take back those that are too many. Returns those agents.

        A `stuck` agent cannot start its turn, so it stays admitted but uses no place. The fault may
        be everyone's, so at most twice as many agents as there are places are admitted.
        """
        waits = [pair for pair in self._waits if pair[1] in self._active]
        waiters, awaited = {pair[0] for pair in waits}, {pair[1] for pair in waits}
        working = sum(not self._children[id_] and id_ not in waiters for id_ in self._working)
        starting = self.admitted.difference(stuck)
        free = places - working - len(starting)

        def rank(id_: str) -> tuple[bool, tuple[bool, float, int]]:
            return id_ not in awaited, self._waiting[id_]

        if free < 0:
            self.admitted.difference_update(chosen := heapq.nlargest(-free, starting, rank))
        elif (free := min(free, 2 * places - len(self.admitted))) > 0:
            chosen = heapq.nsmallest(free, self._waiting.keys() - self.admitted, rank)
            self.admitted.update(chosen)
        else:
            chosen = []
        return chosen
