"""Share out an ntfy server's messages for the day. Pure: time is an argument.

Each kind of alert stops when only its reserve is left, so that whatever happens often cannot use
up the room for what needs a person. An alert that finds no room is put off, and the agent's
latest state is sent when there is some.
"""

import math
from datetime import date
from typing import Literal

from trio_swarm.relay.activity import Activity

Kind = Literal["request", "hold", "outcome", "job failure", "job success"]

ASSUMED_LIMIT = 250
"""That of ntfy.sh, for a server that does not tell its own."""
ASK_AGAIN_SECONDS = 600
PUT_OFF_SECONDS = 3600

# The share of the day's messages that each kind leaves to those before it.
_RESERVES: dict[Kind, float] = {"hold": 0.1, "outcome": 0.2, "job failure": 0.4, "job success": 0.5}
# With less than this left, an agent's job alerts once an hour. Otherwise one that runs every
# minute would take the share of all jobs before dawn.
_JOBS_ARE_SPACED_BELOW = 0.9


def kind_of(activity: Activity, *, is_from_job: bool) -> Kind:
    if activity.attention and activity.request:
        return "request"
    if activity.attention and activity.state in ("held", "failed", "detached"):
        return "hold"
    if not is_from_job:
        return "outcome"
    is_success = activity.phase == "done" and not activity.attention
    return "job success" if is_success else "job failure"


class Allowance:
    def __init__(self) -> None:
        self._limit = self._left = ASSUMED_LIMIT
        self._day: date | None = None
        self._asked_at = -math.inf
        self._jobs_told_at: dict[tuple[str, Kind], float] = {}

    def is_stale(self, now: float) -> bool:
        """Whether to ask the server, which also counts what others at this address send."""
        return now >= self._asked_at + ASK_AGAIN_SECONDS

    def learn(self, figures: tuple[int, int] | None, now: float, today: date) -> None:
        """Take the server's daily limit and what is left of it, if it gave them."""
        self._asked_at = now
        if figures is not None:
            (self._limit, self._left), self._day = figures, today

    def put_off_until(self, agent: str, kind: Kind, now: float, today: date) -> float | None:
        """Return when to look for room for this alert again, or None if it may go now."""
        self._begin(today)
        if kind == "request" or self._limit <= 0:
            return None
        if self._left <= _RESERVES[kind] * self._limit:
            return now + PUT_OFF_SECONDS
        due = self._jobs_told_at.get((agent, kind), -math.inf) + PUT_OFF_SECONDS
        return due if due > now and self._left <= _JOBS_ARE_SPACED_BELOW * self._limit else None

    def spend(self, agent: str, kind: Kind, now: float, today: date) -> None:
        self._begin(today)
        self._left -= 1
        if kind in ("job failure", "job success"):
            self._jobs_told_at[agent, kind] = now

    def _begin(self, today: date) -> None:
        """Begin a new count if the day has changed, which for ntfy is at midnight UTC."""
        if today != self._day:
            self._day, self._left, self._jobs_told_at = today, self._limit, {}
