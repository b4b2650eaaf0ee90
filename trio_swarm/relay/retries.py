"""Which agent one destination hears of next, and when. Pure: time is an argument.

An agent is in the queue, or waits on one timer, or is being sent. One that changes while it is
being sent is in the queue as well, and that place outranks any timer.
"""

import math
from collections.abc import Container

RETRY_SECONDS = (1, 2, 4, 8, 16)
SWEEP_SECONDS = 300
CONFIRM_SECONDS = 5


def pause_after(failures: int) -> float:
    return RETRY_SECONDS[failures - 1] if failures <= len(RETRY_SECONDS) else SWEEP_SECONDS


class Retries:
    def __init__(self) -> None:
        self._queue: dict[str, None] = {}
        self._timers: dict[str, float] = {}
        self._failures: dict[str, int] = {}
        self._confirmed_at: dict[str, float] = {}

    @property
    def is_drained(self) -> bool:
        return not self._queue

    @property
    def deadline(self) -> float:
        return -math.inf if self._queue else min(self._timers.values(), default=math.inf)

    def add(self, agent: str, *, needs_confirming: bool) -> None:
        """Queue an agent that has changed. Its retries start afresh."""
        self._timers.pop(agent, None)
        self._failures.pop(agent, None)
        if not needs_confirming:
            self._confirmed_at.pop(agent, None)
        self._queue[agent] = None

    def drop(self, agent: str) -> None:
        for table in (self._queue, self._timers, self._failures, self._confirmed_at):
            table.pop(agent, None)

    def put_first(self, urgent: Container[str], now: float) -> None:
        """Of the agents that are due, move these to the front."""
        self._queue_due(now)
        self._queue = dict.fromkeys(sorted(self._queue, key=lambda agent: agent not in urgent))

    def put_off(self, agent: str, until: float) -> None:
        if agent not in self._queue:
            self._timers[agent] = until

    def take(self, now: float) -> str | None:
        self._queue_due(now)
        if (first := next(iter(self._queue), None)) is not None:
            del self._queue[first]
        return first

    def is_confirmed(self, agent: str, now: float) -> bool:
        """Whether its outcome has stood long enough. The first call starts that wait."""
        at = self._confirmed_at.setdefault(agent, now + CONFIRM_SECONDS)
        if at > now:
            self._timers[agent] = at
        return at <= now

    def succeeded(self, agent: str) -> None:
        self._failures.pop(agent, None)
        self._confirmed_at.pop(agent, None)

    def failed(self, agent: str, now: float) -> None:
        if agent not in self._queue:
            self._failures[agent] = self._failures.get(agent, 0) + 1
            self._timers[agent] = now + pause_after(self._failures[agent])

    def _queue_due(self, now: float) -> None:
        due = [agent for agent, at in self._timers.items() if at <= now]
        for agent in sorted(due, key=self._timers.__getitem__):
            del self._timers[agent]
            self._queue[agent] = None
