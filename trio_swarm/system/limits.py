"""The limit on open files: high for the daemon, as it was for the programs that it starts."""

import contextlib
import resource

INHERITED_OPEN_FILES, _MOST = resource.getrlimit(resource.RLIMIT_NOFILE)


def raise_open_files() -> None:
    wanted = 65536 if _MOST == resource.RLIM_INFINITY else _MOST
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(wanted, INHERITED_OPEN_FILES), _MOST))
