"""Tell whoever is waiting why nothing happens.

What keeps an agent's log from being written, such as a full disk, cannot come as an event.
"""

import time
from collections.abc import Container

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli import output, wording
from trio_swarm.frontends.cli.screen import QUIET_SECONDS, Screen


class Troubles:
    def __init__(self, client: BlockingClient, screen: Screen) -> None:
        self._client, self._screen = client, screen
        self._checked_at = time.monotonic()
        self._told: set[str] = set()

    def check(self, agents: Container[str]) -> None:
        if time.monotonic() - self._checked_at < QUIET_SECONDS:
            return
        self._checked_at = time.monotonic()
        problems = self._client.call_until_answered("daemon.info")["problems"]
        current = {wording.problem(found) for found in problems if found["agent"] in agents}
        for text in current - self._told:
            self._screen.remark(f"warning: {text}", output.YELLOW)
        self._told = current
