"""Which host runs the daemon of a state folder.

Hosts that share a home folder share the daemon's lock, but a socket works only on the host that
made it. So the daemon writes down its host's name, for a client that cannot connect.
"""

import contextlib
import json
import os

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places


def record(places: Places) -> None:
    with contextlib.suppress(OSError):  # A daemon must start on a full disk.
        files.replace(places.daemon_host, json.dumps([os.getpid(), os.uname().nodename]).encode())


def check_is_here(places: Places) -> None:
    """Raise if the daemon that holds the lock runs on another host."""
    try:
        pid, host = json.loads(files.read(places.daemon_host))
        is_holder = pid == int(files.read(places.daemon_lock))
    except (OSError, ValueError, TypeError):
        return
    if not is_holder or host == os.uname().nodename or not files.is_locked(places.daemon_lock):
        return
    if not _is_a_daemon(pid):  # A laptop's name changes with its network.
        raise SwarmError(
            Code.DAEMON_DID_NOT_START,
            f"The daemon for {places.state} runs on {host}, which shares that folder with this "
            f"host. Use it from here with `swarm host add NAME {host}` and --host NAME, or give "
            "this host its own by setting TRIO_SWARM_HOME to a local folder.",
        )


def _is_a_daemon(pid: int) -> bool:
    from trio_swarm.system import inspection  # Only a command that cannot connect pays for it.

    return "trio_swarm.daemon" in inspection.command_line(pid)
