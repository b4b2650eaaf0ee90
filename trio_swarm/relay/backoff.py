"""When a whole destination is left alone. Pure: time is an argument.

Each agent has retries of its own, so that one message which is refused holds up no other. But
when the trouble is the destination's, those retries would multiply with the agents.
"""

import math

from trio_swarm.system import clock

# The first and the longest pause, which doubles from one to the other.
RATE_LIMIT_SECONDS = (15, 600)
OUTAGE_SECONDS = (1, 60)
AGENTS_THAT_SHOW_AN_OUTAGE = 3


class Backoff:
    def __init__(self) -> None:
        self._asked_until = self._down_until = -math.inf
        self._rate_limits = self._outage_failures = 0
        self._failed_agents: set[str] = set()

    @property
    def quiet_until(self) -> float:
        return max(self._asked_until, self._down_until)

    def failed(self, agent: str, now: float, *, retry_after: float, is_rate_limit: bool) -> None:
        if retry_after:
            self._asked_until = now + retry_after
        elif is_rate_limit:
            self._rate_limits += 1
            self._asked_until = now + clock.backoff(self._rate_limits, *RATE_LIMIT_SECONDS)
        self._failed_agents.add(agent)
        if len(self._failed_agents) >= AGENTS_THAT_SHOW_AN_OUTAGE:
            self._outage_failures += 1
            self._down_until = now + clock.backoff(self._outage_failures, *OUTAGE_SECONDS)

    def succeeded(self) -> None:
        self._asked_until, self._rate_limits = -math.inf, 0
        self.forget_outage()

    def forget_outage(self) -> None:
        """Try the destination again at once, unless it asked for a pause itself."""
        self._down_until, self._outage_failures = -math.inf, 0
        self._failed_agents.clear()
