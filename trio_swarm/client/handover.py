"""Pass a state folder from one daemon to a chosen successor. Engines and followers carry on."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from trio_swarm.client import autostart
from trio_swarm.client.blocking import BlockingClient
from trio_swarm.client.silence import not_answering
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places

if TYPE_CHECKING:
    import psutil

PATIENCE_SECONDS = 30
RETRY_SECONDS = 0.02

_GONE = (Code.DAEMON_NOT_RUNNING, Code.CONNECTION_LOST)


@contextlib.contextmanager
def clients_held_back(places: Places) -> Iterator[None]:
    """Hold the start lock, so that no client starts a daemon until the block ends."""
    places.create()
    with files.locked(places.start_lock):
        yield


@contextlib.contextmanager
def vacancy(places: Places) -> Iterator[None]:
    """End the daemon as a restart does. The block is to start the next."""
    with clients_held_back(places):
        end_daemon(places)
        yield


def end_daemon(places: Places) -> None:
    """Ask the daemon to make way, and kill one that does not answer. Clients must be held back."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while files.is_locked(places.daemon_lock):
        try:
            if time.monotonic() > deadline:
                raise not_answering(None)
            with _if_running(), BlockingClient(start=False) as client:
                pid = client.call("daemon.info")["pid"]
                client.call("daemon.stop", restart=True)
                autostart.wait_for_exit(places, pid)
        except SwarmError as error:
            if error.code != Code.DAEMON_NOT_ANSWERING:
                raise
            kill_daemon(places)
        time.sleep(RETRY_SECONDS)


def kill_daemon(places: Places) -> None:
    """Kill the daemon. Engines and followers recover as from a crash."""
    import psutil  # The other verbs need not pay for it.

    if (daemon := daemon_process(places)) is not None:
        with contextlib.suppress(psutil.NoSuchProcess):
            daemon.kill()
        autostart.wait_for_exit(places, daemon.pid)
    elif files.is_locked(places.daemon_lock):
        unseen = f"The daemon that holds {places.daemon_lock} does not answer"
        cure = "and its process cannot be seen from here. End it where it runs."
        raise SwarmError(Code.DAEMON_NOT_ANSWERING, f"{unseen}, {cure}")


def lock_holder(places: Places) -> int | None:
    """The pid of the daemon that last took the lock."""
    try:
        return int(files.read(places.daemon_lock))
    except (OSError, ValueError):
        return None


def daemon_process(places: Places) -> "psutil.Process | None":
    """The process that the lock names, if it has the lock open.

    That pid means another process if the daemon runs on another host or in a container.
    """
    import psutil  # The other verbs need not pay for it.

    if (pid := lock_holder(places)) is None:
        return None
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(pid)
        if any(file.path == places.daemon_lock for file in process.open_files()):
            return process
    return None


def try_successor(places: Places, env: Mapping[str, str] = os.environ) -> str:
    """Have the next daemon load its code and the settings. Returns its build, as JSON."""
    import subprocess  # The other verbs need not pay for it.

    command, env = autostart.daemon_command(places, "--check", env=env)
    try:
        ran = subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        complaint = f"It had not loaded after {PATIENCE_SECONDS} s."
    else:
        if ran.returncode == 0:
            return ran.stdout.strip().rpartition("\n")[2]
        complaint = ran.stderr.strip().rpartition("\n")[2] or f"It ended with {ran.returncode}."
    raise SwarmError(Code.DAEMON_DID_NOT_START, complaint)


def daemon_pid() -> int | None:
    with _if_running(), BlockingClient(start=False) as client:
        return int(client.call("daemon.info")["pid"])
    return None


def check_settings(client: BlockingClient, outcome: str) -> None:
    """Raise for wrong settings, which a running daemon bears but its successor would not."""
    for problem in client.call_until_answered("daemon.info")["problems"]:
        if problem["code"] == Code.INVALID_SETTINGS:
            raise SwarmError(problem["code"], f"{outcome} {problem['detail']}")


@contextlib.contextmanager
def _if_running() -> Iterator[None]:
    try:
        yield
    except SwarmError as error:
        if error.code not in _GONE:
            raise
