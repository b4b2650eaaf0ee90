"""The latest logins from which a client came, for renewing what an older one has left dead.

A client notes its own in `logins.json` before it connects, so a daemon that it starts already has
it. The file holds only the paths and addresses that `login_variables.py` lists, and no secret.
"""

import contextlib
import json
import os
import socket
import stat
from collections.abc import Mapping

from trio_swarm.system import files, login_variables, markers

_FILE = "logins.json"
# A forwarded agent goes with its SSH connection, and then the desktop's is wanted again.
_KEPT = 8


def note(state: str, env: Mapping[str, str]) -> None:
    """Put this login first. An agent's or a daemon's environment is a copy of an older one."""
    login = login_variables.of_login(env)
    if not login or markers.OWNER in env or markers.SERVICE in env:
        return
    login["HOME"] = env.get("HOME", "")
    if (known := _read(state))[:1] == [login]:
        return
    latest = [login, *(other for other in known if other != login)][:_KEPT]
    path, draft = os.path.join(state, _FILE), os.path.join(state, f"{_FILE}.{os.getpid()}")
    try:  # Not synced, since a power cut ends every login.
        files.write(draft, json.dumps(latest).encode())
        os.replace(draft, path)
    except OSError:  # No command should fail for this.
        with contextlib.suppress(OSError):
            os.unlink(draft)


def renewed(state: str, env: Mapping[str, str]) -> dict[str, str]:
    return login_variables.renewed(env, lambda: _with_home_of(state, env), is_alive)


def for_daemon(state: str) -> dict[str, str]:
    """The daemon's environment, renewed, and with what it lacks if no login started it."""
    env = dict(os.environ)
    for login in _with_home_of(state, env):
        env = login | env
    return renewed(state, env)


def is_alive(path: str) -> bool:
    """Whether it exists and, if it is a socket, has a listener. A power cut leaves the file."""
    try:
        found = os.stat(path)
        if stat.S_ISSOCK(found.st_mode):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(path)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError, PermissionError):
        return False
    except OSError:
        pass  # It is busy, or its path is too long to try.
    return True


def _with_home_of(state: str, env: Mapping[str, str]) -> list[dict[str, str]]:
    """Another HOME is another identity, whose keys are not to be lent."""
    return [login for login in _read(state) if login.get("HOME") == env.get("HOME")]


def _read(state: str) -> list[dict[str, str]]:
    try:
        logins = json.loads(files.read(os.path.join(state, _FILE)))
        return [{name: str(value) for name, value in login.items()} for login in logins]
    except (OSError, ValueError, TypeError, AttributeError):
        return []
