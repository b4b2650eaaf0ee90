"""Notice that the state folder has been moved or deleted under the daemon.

The daemon names its files by path. Once that path no longer leads to the lock that it holds, a
second daemon can start there, so this one must write nothing more.
"""

import errno
import os

import trio

from trio_swarm.system.places import Places
from trio_swarm.system.platforms import this_system

# Only where the kernel gives no notice. Each request is checked as well.
POLL_SECONDS = 5


class StateFolder:
    def __init__(self, places: Places, lock: int) -> None:
        self._places, self._held = places, os.fstat(lock)

    def is_gone(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self._places.daemon_lock), self._held)
        except OSError as error:
            return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)

    async def wait_until_gone(self) -> None:
        notices = this_system.open_move_notice(self._places.daemon_lock)
        try:
            while not self.is_gone():
                if notices is None:
                    await trio.sleep(POLL_SECONDS)
                else:
                    await trio.lowlevel.wait_readable(notices)
                    os.read(notices, 65536)
        finally:
            if notices is not None:
                os.close(notices)
