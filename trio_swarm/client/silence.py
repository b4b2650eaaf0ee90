"""Tell a daemon that does not answer from one that is only slow to finish a call.

A slow call proves nothing, so there are two other signs: the system says that the process is
suspended, or a ping on a second connection gets no reply. Nothing here blocks, so that the
blocking client and Trio can both use it.
"""

import socket
import time

from trio_swarm.client.encoding import request_line
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.places import Places
from trio_swarm.system.platforms import this_system

LOOK_SECONDS = 1.0
# Looks are counted rather than seconds, so that time in which this program was suspended too,
# or was not waiting, is not held against the daemon.
SUSPENDED_LOOKS = 3
LOOKS_BEFORE_A_PING = 10
LOOKS_FOR_A_PING = 20
_LOOKS_FOR_A_PING_IN_A_HURRY = 3


class Silence:
    """How long one connection has heard nothing, and what that means."""

    def __init__(self, places: Places, pid: int | None) -> None:
        self.was_reported = False
        self._places, self._pid = places, pid
        self._probe: socket.socket | None = None
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._looks = self._suspended_looks = self._unanswered_looks = 0

    def close(self) -> None:
        if self._probe is not None:
            self._probe.close()
        self._probe = None

    def reset(self) -> None:
        """Start counting afresh, because the daemon has been heard."""
        self.close()
        self.was_reported = False
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._looks = self._suspended_looks = self._unanswered_looks = 0

    def is_suspended(self) -> bool:
        return self._pid is not None and this_system.is_suspended(self._pid)

    def is_too_long(self, *, in_a_hurry: bool) -> bool:
        """Look at the daemon if that is due. Call it at least every LOOK_SECONDS of waiting."""
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_SECONDS
            self._look(in_a_hurry)
        if in_a_hurry:
            is_late = self._unanswered_looks >= _LOOKS_FOR_A_PING_IN_A_HURRY
            return is_late or self._suspended_looks > 0
        is_late = self._unanswered_looks >= LOOKS_FOR_A_PING
        return is_late or self._suspended_looks >= SUSPENDED_LOOKS

    def error(self) -> SwarmError:
        return not_answering(self._pid, ": it is suspended" if self._suspended_looks else "")

    def _look(self, in_a_hurry: bool) -> None:
        self._looks += 1
        self._suspended_looks = self._suspended_looks + 1 if self.is_suspended() else 0
        if self._probe is None and not in_a_hurry and self._looks < LOOKS_BEFORE_A_PING:
            return
        try:
            self._probe = self._probe or self._ping()
            self._probe.recv(1024)
        except BlockingIOError:
            self._unanswered_looks += 1
            return
        except OSError:
            pass  # A daemon that is on its way out ends the connection itself.
        self.close()
        self._looks = self._unanswered_looks = 0

    def _ping(self) -> socket.socket:
        probe = socket.socket(socket.AF_UNIX)
        try:
            probe.setblocking(False)
            probe.connect(self._places.socket)
            probe.send(request_line(1, "daemon.ping", {}))
        except OSError:
            probe.close()
            raise
        return probe


def not_answering(pid: int | str | None, how: str = "") -> SwarmError:
    daemon = f"The daemon, pid {pid}," if pid else "The daemon"
    cure = "`swarm daemon restart` replaces it, and disturbs no agent."
    return SwarmError(Code.DAEMON_NOT_ANSWERING, f"{daemon} does not answer{how}. {cure}")
