"""Replace a daemon that runs older code than this command does."""

import json
import os
import time

import psutil

from trio_swarm.client import autostart, handover
from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.verbs import service
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import builds, inspection, markers, scopes
from trio_swarm.system.builds import Build
from trio_swarm.system.places import Places

# git and tmux are usually done within this time. A merge's check or a worktree's setup is not.
_CHILD_SECONDS = 2


class _NotNowError(Exception):
    """Why the older daemon is left running."""


def replace_older_daemon(places: Places) -> None:
    """Where that cannot be done, say why and leave the command to go on with the older one."""
    try:
        if _older_build(places, builds.installed()) is None:
            return
        # Of several commands one does it, and the rest find it done when their turn comes.
        with handover.clients_held_back(places):
            if older := _older_build(places, builds.installed()):
                _replace(places, older)
    except (_NotNowError, OSError, psutil.Error) as error:
        output.hint(f"The daemon is older than this command, and stays: {error}", output.YELLOW)


def _older_build(places: Places, ours: Build) -> Build | None:
    """The running daemon's build, if `ours` supersedes it."""
    try:
        with BlockingClient(start=False) as client:
            version = client.call("daemon.info")["version"]
    except SwarmError as error:
        if error.code == Code.DAEMON_NOT_ANSWERING:
            raise
        return None  # The command itself starts one, or says what is wrong.
    running = builds.recorded(places) or Build(version)
    return running if ours.supersedes(running) else None


def _replace(places: Places, older: Build) -> None:
    if (daemon := handover.daemon_process(places)) is None:
        raise _NotNowError("its process cannot be seen from here.")
    if not (flags := inspection.command_line(daemon.pid)):
        raise _NotNowError("its command line cannot be read.")
    is_supervised = "--supervised" in flags
    if not is_supervised and "--detach" not in flags:
        # Ending it could end a container, or start a race with a supervisor that we do not know.
        raise _NotNowError("it runs in the foreground. Restart it where you started it.")
    _wait_for_children(daemon)
    env = _environment_after(daemon)
    try:
        successor = Build(*json.loads(handover.try_successor(places, env)))
    except SwarmError as error:
        raise _NotNowError(f"a new one would not start. {error}") from None
    if not successor.supersedes(older):
        raise _NotNowError(f"a new one would run the same code, from {successor.folder}.")
    _wait_for_children(daemon)
    handover.end_daemon(places)
    if is_supervised and service.start_by_manager(places) and _older_build(places, successor):
        handover.end_daemon(places)
        cure = "`swarm service install` makes it run this one."
        output.hint(f"The service runs an older installation. {cure}", output.YELLOW)
    autostart.start_in_turn(places, env=env).close()
    output.hint(f"Restarted the daemon, which now runs the installed {successor.version}.")


def _wait_for_children(daemon: psutil.Process) -> None:
    """Keepers and panes outlive the daemon. Its own children, such as a merge's check, do not."""
    deadline = time.monotonic() + _CHILD_SECONDS
    while children := [child for child in daemon.children() if not _keeps_awake(child)]:
        began = min(child.create_time() for child in children)
        if time.monotonic() > deadline or time.time() > began + 2 * _CHILD_SECONDS:
            raise _NotNowError("a restart would end its merge or setup. A later command does it.")
        time.sleep(handover.RETRY_SECONDS)


def _keeps_awake(child: psutil.Process) -> bool:
    return inspection.command_line(child.pid)[-1:] == [markers.KEEP_AWAKE]


def _environment_after(daemon: psutil.Process) -> dict[str, str]:
    """The old daemon's environment, since this command may be an agent's or cron's.

    Ours are only the variables that choose the code, and those that reach the service manager.
    """

    def is_ours(name: str) -> bool:
        return name.startswith("PYTHON") or (name in scopes.VARIABLES and name in os.environ)

    if not (env := inspection.environment(daemon.pid)):
        raise _NotNowError("its environment cannot be read.")
    theirs = {name: value for name, value in env.items() if not is_ours(name)}
    return theirs | {name: value for name, value in os.environ.items() if is_ours(name)}
