"""The limit on open files.

The daemon raises its own, since it needs a descriptor for each awake agent and each client. Engines
get the limit that it inherited, since some programs misbehave under a high one. Near the limit it
refuses new work, so that work under way does not fail.
"""

import contextlib
import os
import resource
import select

INHERITED_OPEN_FILES, _MOST = resource.getrlimit(resource.RLIMIT_NOFILE)
# So that a person can still connect, and stop an agent, when no more can be started.
SPARE_FOR_A_CLIENT, SPARE_FOR_A_LAUNCH = 16, 32
_OPEN_MAX = 10240  # What macOS always allows. Its default is 256.


def raise_open_files() -> None:
    """Raise the limit as far as the system lets us. With no hard limit, it may still have one."""
    for wanted in (65536, _OPEN_MAX) if _MOST == resource.RLIM_INFINITY else (_MOST, _OPEN_MAX):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(wanted, INHERITED_OPEN_FILES), _MOST))
            return


def check_spare_files(count: int) -> None:
    """Raise OSError unless `count` more files could be opened."""
    most, highest = resource.getrlimit(resource.RLIMIT_NOFILE)[0], select.poll()
    if count < most < 2**31:  # Usually the highest numbers are free, and one call shows that.
        for descriptor in range(most - count, most):
            highest.register(descriptor, select.POLLIN)
        if [news for _, news in highest.poll(0)] == [select.POLLNVAL] * count:
            return
    with contextlib.ExitStack() as opened:
        for _ in range(count):
            opened.callback(os.close, os.dup(0))
