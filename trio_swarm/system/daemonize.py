"""The steps by which a process becomes the one daemon of a state folder."""

import contextlib
import io
import logging
import logging.handlers
import os
import time

from trio_swarm.system import files
from trio_swarm.system.places import Places

LOG_BYTES = 1024 * 1024
# A client that is only checking holds the lock for an instant.
_LOCK_ATTEMPTS = 5


def leave_parent() -> None:
    """Carry on as a grandchild, so that whoever started us has no child to reap."""
    if os.fork():
        os._exit(0)


def take_lock(places: Places) -> int | None:
    """Returns the lock's descriptor, which stays open until the process ends, or None.

    The pid in the file is only for those who wait.
    """
    for _ in range(_LOCK_ATTEMPTS):
        if (lock := files.try_lock(places.daemon_lock)) is not None:
            with contextlib.suppress(OSError):
                files.write_at(lock, b"%-10d\n" % os.getpid(), 0)
            return lock
        time.sleep(0.01)
    return None


def let_go_of_stdio() -> None:
    """The client that started us takes the end of stderr as its cue to connect."""
    with files.opened(os.devnull, os.O_RDWR) as nowhere:
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)


class _PrivateLog(logging.handlers.RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        return open(self.baseFilename, "a", errors="backslashreplace", opener=files.open_private)


def open_log(path: str, *, to_stderr_too: bool) -> None:
    """The log and one older copy, of LOG_BYTES each. A full disk loses lines and nothing else."""
    handlers: list[logging.Handler] = [_PrivateLog(path, "a", LOG_BYTES, 1, delay=True)]
    if to_stderr_too:
        handlers.append(logging.StreamHandler())
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers
    )
