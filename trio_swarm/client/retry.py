"""When to connect to a daemon again, and when to give up. Every reconnecting loop asks here.

A loop pauses after each failure, for twice as long as the time before, so that it is back soon
after a restart and does not spin while the daemon stays away. A program with a caller to tell gives
up in two cases: connections keep being lost, which the request itself may be causing, or a host
stays out of reach for longer than its `patience`. With infinite patience it never does, and neither
does a front end that shows the trouble on its screen.

The page's `link.js` and Neovim's `daemon.lua` cannot import this, so they repeat the numbers, and a
test compares them. Nothing here reads a clock or sleeps.
"""

import math

from trio_swarm.protocol.errors import Code

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 3.0
REFUSED_PAUSE_SECONDS = 30.0
"""The longest pause after what only a person can mend. A server may ban a client that insists."""
WORKED_SECONDS = 1.0
"""After a connection that lasted so long, the pauses start again from the shortest."""
STEADY_SECONDS = 30.0
"""After one that lasted so long, earlier losses are forgotten. ssh needs 15 s to notice a loss."""
REPEATS = 10
"""How often a request is sent again, with no steady connection in between."""
PATIENCE_SECONDS = 60.0
"""For how long a host is tried again, unless the caller says otherwise."""

_REFUSALS = (Code.HOST_NOT_FOUND, Code.HOST_REFUSED, Code.HOST_INCOMPATIBLE)


class Retry:
    """The failures of one loop. Each method records one, and returns the seconds to pause."""

    def __init__(self, patience: float = math.inf) -> None:
        self._patience = patience
        self._pause = 0.0
        self._losses = 0

    def after_failure(self, code: str, lasted: float = 0.0) -> float:
        """For a loop that never gives up. `lasted` is the age of the connection, if it had one."""
        if code == Code.CONNECTION_LOST and lasted >= WORKED_SECONDS:
            self._pause = 0.0
        longest = REFUSED_PAUSE_SECONDS if code in _REFUSALS else LONGEST_PAUSE_SECONDS
        self._pause = min(2 * self._pause or FIRST_PAUSE_SECONDS, longest)
        return self._pause

    def after_request(self, code: str, lasted: float) -> float | None:
        """For a request or a subscription that is safe to repeat. None means give up."""
        if code != Code.CONNECTION_LOST:
            return None
        self._losses = 1 if lasted >= STEADY_SECONDS else self._losses + 1
        if self._losses > REPEATS and self._patience != math.inf:
            return None
        return self.after_failure(code, lasted)

    def after_connecting(self, code: str, waited: float) -> float | None:
        """For a host that has been tried for `waited` seconds. None means give up."""
        pause = self.after_failure(code)
        if code == Code.DAEMON_NOT_ANSWERING:
            return pause if self._patience == math.inf else None
        return pause if code == Code.HOST_UNREACHABLE and waited + pause <= self._patience else None
