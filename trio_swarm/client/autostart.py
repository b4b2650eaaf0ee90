"""Connect to the daemon, starting it if need be.

Many clients may find no daemon at once. They take turns on a start lock, so one starts it and the
others only connect.
"""

import os
import socket
import sys
import time
from collections.abc import Mapping
from typing import Literal

from trio_swarm.client.silence import not_answering
from trio_swarm.protocol.errors import Code, SwarmError, state_folder_gone
from trio_swarm.system import daemon_host, files, login_variables, logins, markers
from trio_swarm.system.places import Places, check_private

Start = bool | Literal["after a crash"]

_START_SECONDS = 30
_RETRY_SECONDS = 0.02


def connect(places: Places, start: Start, *flags: str) -> socket.socket:
    try:
        if os.path.exists(places.daemon_lock):  # Otherwise the folder may not be ours yet.
            logins.note(places.state, os.environ)
        if found := _try(places):
            return found
        if markers.SANDBOX in os.environ:  # A second daemon there would pass for the person's.
            raise SwarmError(Code.NOT_PERMITTED, "The daemon cannot be reached from a sandbox.")
        daemon_host.check_is_here(places)
        if start == "after a crash" and not os.path.exists(places.daemon_lock):
            raise state_folder_gone(places.state)
        # A daemon that is stopped on purpose takes its socket with it.
        if not start or (start == "after a crash" and not os.path.exists(places.socket)):
            stopped = "was stopped" if start else "is not running"
            raise SwarmError(Code.DAEMON_NOT_RUNNING, f"The daemon {stopped}.")
        return _start(places, flags)
    except OSError as error:
        raise files.explain(error, places.state) from None


def daemon_command(
    places: Places, *flags: str, env: Mapping[str, str] = os.environ
) -> tuple[list[str], dict[str, str]]:
    """Return the daemon's command and environment, without the markers of a calling agent."""
    env = places.export(markers.unmarked(env)) | {markers.SERVICE: "daemon"}
    if "PATH" in env:
        env["PATH"] = login_variables.with_link_targets(env["PATH"], os.path.realpath)
    return [sys.executable, "-P", "-Xutf8", "-m", "trio_swarm.daemon", *flags], env


def wait_for_exit(places: Places, pid: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while files.is_locked(places.daemon_lock):
        if files.read(places.daemon_lock).strip() not in (b"%d" % pid, b""):
            return  # A waiting client has started the next one.
        if time.monotonic() > deadline:
            raise SwarmError(
                Code.TIMEOUT, f"The daemon, pid {pid}, has not ended. See {places.log}."
            )
        time.sleep(_RETRY_SECONDS)


def lost() -> SwarmError:
    return SwarmError(Code.CONNECTION_LOST, "The connection to the daemon was lost.")


def _try(places: Places) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        check_private(places.sockets)
        connection.setblocking(False)  # Or a full queue of unaccepted clients would block us.
        connection.connect(places.socket)
        connection.setblocking(True)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionError):
            return None
        if isinstance(error, BlockingIOError):
            raise not_answering(None, ": it accepts no connections") from None
        raise
    return connection


def _start(places: Places, flags: tuple[str, ...]) -> socket.socket:
    places.create()
    # Of twenty clients one starts it, and the rest find it there when their turn comes.
    with files.locked(places.start_lock):
        return start_in_turn(places, *flags)


def start_in_turn(
    places: Places, *flags: str, env: Mapping[str, str] = os.environ
) -> socket.socket:
    """Connect, starting the daemon if there is none. The caller holds the start lock."""
    deadline, complaint = time.monotonic() + _START_SECONDS, ""
    while not (found := _try(places)):
        if complaint and "already running" not in complaint:
            raise SwarmError(Code.DAEMON_DID_NOT_START, f"The daemon did not start: {complaint}")
        if time.monotonic() > deadline:
            holder = files.read(places.daemon_lock).decode(errors="replace").strip()
            raise not_answering(holder, f" on {places.socket}")
        if files.is_locked(places.daemon_lock):
            daemon_host.check_is_here(places)
            time.sleep(_RETRY_SECONDS)  # One is starting, or on its way out.
        else:
            complaint = _launch(places, flags, env)
    return found


def _launch(places: Places, flags: tuple[str, ...], env: Mapping[str, str]) -> str:
    """Start a daemon. Returns what it printed, once it listens or has given up."""
    import subprocess  # Most commands find the daemon running, and need not import these.

    from trio_swarm.system import scopes

    command, env = daemon_command(places, "--detach", *flags, env=env)
    try:
        launched = subprocess.run(
            [*scopes.own_scope(), *command],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            timeout=_START_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it is not listening after {_START_SECONDS} s. See {places.log}."
    return launched.stderr.decode(errors="replace").strip()
