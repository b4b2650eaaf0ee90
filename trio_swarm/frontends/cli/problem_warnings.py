"""Tell whoever is waiting why nothing happens.

What keeps an agent's log from being written, such as a full disk, cannot come as an event.
"""

import time
from collections.abc import Callable, Container

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli.screen import QUIET_SECONDS
from trio_swarm.frontends.shared import wording


class ProblemWarnings:
    def __init__(self, client: BlockingClient, tell: Callable[[str], None]) -> None:
        self._client, self._tell = client, tell
        self._checked_at = time.monotonic()
        self._told: set[str] = set()

    def check(self, agents: Container[str]) -> None:
        if time.monotonic() - self._checked_at < QUIET_SECONDS:
            return
        self._checked_at = time.monotonic()
        problems = self._client.call_until_answered("daemon.info")["problems"]
        current = {wording.problem(found) for found in problems if found["agent"] in agents}
        for text in current - self._told:
            self._tell(f"warning: {text}")
        self._told = current
