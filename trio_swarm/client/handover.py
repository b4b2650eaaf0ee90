"""Pass a state folder from one daemon to a chosen successor. Engines and followers carry on."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from trio_swarm.client import reach
from trio_swarm.client.blocking import BlockingClient
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places

PATIENCE_SECONDS = 30
RETRY_SECONDS = 0.02

_GONE = (Code.DAEMON_NOT_RUNNING, Code.CONNECTION_LOST)


@contextlib.contextmanager
def clients_held_back(places: Places) -> Iterator[None]:
    """Until the block ends, a client that would start a daemon waits."""
    places.create()
    with files.opened(places.start_lock, os.O_RDWR | os.O_CREAT) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def vacancy(places: Places) -> Iterator[None]:
    """End the daemon as a restart does. The block is to start the next."""
    with clients_held_back(places):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while files.is_locked(places.daemon_lock):
            if time.monotonic() > deadline:
                silent = f"The daemon does not answer on {places.socket}."
                raise SwarmError(Code.TIMEOUT, f"{silent} End it, then try again.")
            with _if_running(), BlockingClient(start=False) as client:
                pid = client.call("daemon.info")["pid"]
                client.call("daemon.stop", restart=True)
                reach.wait_for_exit(places, pid)
            time.sleep(RETRY_SECONDS)
        yield


def daemon_pid() -> int | None:
    with _if_running(), BlockingClient(start=False) as client:
        return int(client.call("daemon.info")["pid"])
    return None


def check_settings(client: BlockingClient, outcome: str) -> None:
    """A running daemon puts up with wrong settings, but its successor would refuse to start."""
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
