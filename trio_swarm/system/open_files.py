"""The limit on open files: high for the daemon, as it was for the programs that it starts."""

import contextlib
import os
import resource

INHERITED_OPEN_FILES, _MOST = resource.getrlimit(resource.RLIMIT_NOFILE)
# So that a person can still connect, and stop an agent, when no more can be started.
SPARE_FOR_A_CLIENT, SPARE_FOR_A_LAUNCH = 16, 32


def raise_open_files() -> None:
    wanted = 65536 if _MOST == resource.RLIM_INFINITY else _MOST
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(wanted, INHERITED_OPEN_FILES), _MOST))


def check_spare_files(count: int) -> None:
    """Raises OSError unless so many more could be opened. What is under way needs them more."""
    with contextlib.ExitStack() as opened:
        for _ in range(count):
            opened.callback(os.close, os.dup(0))
