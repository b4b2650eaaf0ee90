"""Start a program where it outlives the service unit or the login that started it.

A new session is enough without systemd, which ends whole cgroups. With it, the program gets a
scope of its own under the user's manager, provided that this is no worse a place: the manager
ends at logout unless the user lingers, while a login's own scope is usually left alone.
"""

import functools
import os
import pwd
import shutil
import subprocess

_CGROUP = "/proc/self/cgroup"
_LINGERING = "/var/lib/systemd/linger"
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
            [*prefix, "true"], stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ()
    return prefix


def _manager_lasts_as_long() -> bool:
    """Whether we are under the user's manager already, or it outlives the logout."""
    try:
        with open(_CGROUP) as cgroups:
            if f"/user@{os.geteuid()}.service/" in cgroups.read():
                return True
        return os.path.exists(os.path.join(_LINGERING, pwd.getpwuid(os.geteuid()).pw_name))
    except (OSError, KeyError):
        return False
