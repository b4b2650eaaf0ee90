"""Start a program where it outlives the service unit or the login that started it.

A new session is enough without systemd, which ends whole cgroups. With it, the program gets a
scope of its own under the user's manager, provided that this is no worse a place: the manager
ends at logout unless the user lingers, while a login's own scope is usually left alone.
"""

import contextlib
import functools
import os
import pwd
import shutil
import subprocess
from typing import Any

from trio_swarm.system import files

_CGROUP = "/proc/self/cgroup"
_LINGERING = "/var/lib/systemd/linger"
_MANAGER = (
    "org.freedesktop.systemd1",
    "/org/freedesktop/systemd1",
    "org.freedesktop.systemd1.Manager",
)
_SECONDS = 5
# What systemd-run needs to reach the manager.
VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


@functools.cache
def own_scope() -> tuple[str, ...]:
    """The words that run a command in a new scope. Empty if there is no manager, or it refuses."""
    program = shutil.which("systemd-run")
    if program is None or not _manager_lasts_as_long():
        return ()
    prefix = (program, "--user", "--scope", "--quiet", "--collect", "--")
    try:
        subprocess.run(
            [*prefix, "true"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ()
    return prefix


async def move_to_own(pid: int) -> bool:
    """Put a process that already runs into a new scope. Returns whether it is there now."""
    import trio  # The command line imports this file, and never needs that.

    unit = f"trio-swarm-keeper-{os.urandom(8).hex()}.scope"
    properties = ("2", "PIDs", "au", "1", str(pid), "CollectMode", "s", "inactive-or-failed")
    command = ["busctl", "--user", "call", *_MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))"]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with contextlib.suppress(OSError, subprocess.SubprocessError), trio.move_on_after(_SECONDS):
        await trio.run_process([*command, unit, "fail", *properties, "0"], **quiet)
        # The manager has only queued the move, and sends no word that could be waited for.
        while unit.encode() not in files.read(_CGROUP.replace("self", str(pid))):  # noqa: ASYNC110
            await trio.sleep(0.002)
        return True
    return False


def _manager_lasts_as_long() -> bool:
    """Whether we are under the user's manager already, or it outlives the logout."""
    try:
        with open(_CGROUP) as cgroups:
            if f"/user@{os.geteuid()}.service/" in cgroups.read():
                return True
        return os.path.exists(os.path.join(_LINGERING, pwd.getpwuid(os.geteuid()).pw_name))
    except (OSError, KeyError):
        return False
