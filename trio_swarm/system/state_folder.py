"""Notice that the state folder has been moved or deleted under the daemon.

The daemon names its files by path. Once that path no longer leads to the lock that it holds, a
second daemon can start there, so this one must write nothing more.
"""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterator
from pathlib import PurePath

import trio

from trio_swarm.system.places import Places

# Only where the kernel gives no notice. Each request is checked as well.
POLL_SECONDS = 5

_IN_ATTRIB, _IN_MOVE_SELF = 0x4, 0x800  # Deleting an open file changes its count of links.


class StateFolder:
    def __init__(self, places: Places, lock: int) -> None:
        self._places, self._lock = places, lock

    def is_gone(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self._places.daemon_lock), os.fstat(self._lock))
        except OSError as error:
            return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)

    async def wait_until_gone(self) -> None:
        with self._notices() as notices:
            while not self.is_gone():
                if notices is None:
                    await trio.sleep(POLL_SECONDS)
                else:
                    await trio.lowlevel.wait_readable(notices)
                    os.read(notices, 65536)

    @contextlib.contextmanager
    def _notices(self) -> Iterator[int | None]:
        """An inotify descriptor for the lock and each folder above it, or None."""
        libc = ctypes.CDLL(None)
        if not hasattr(libc, "inotify_init1") or (notices := libc.inotify_init1(os.O_CLOEXEC)) < 0:
            yield None
            return
        try:
            lock = PurePath(self._places.daemon_lock)
            for folder in lock.parents:  # One that we may not read is hardly ours to move.
                libc.inotify_add_watch(notices, bytes(folder), _IN_MOVE_SELF)
            watch = libc.inotify_add_watch(notices, bytes(lock), _IN_ATTRIB | _IN_MOVE_SELF)
            yield notices if watch >= 0 else None
        finally:
            os.close(notices)
