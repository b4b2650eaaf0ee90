"""The daemon: `python -m trio_swarm.daemon [--detach | --supervised] [--no-restore]`.

With `--check` it only loads its code and the settings, and prints its build.
"""

import functools
import gc
import json
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable

import trio_swarm.system.trio_without_ssl  # noqa: F401

# isort: split
import trio

from trio_swarm import __version__
from trio_swarm.agents import Context, Roster, keeping_awake, launch_environment
from trio_swarm.backlog import job_agents
from trio_swarm.client import handover
from trio_swarm.config import SettingsFile
from trio_swarm.goals import driver as goals
from trio_swarm.goals import stages
from trio_swarm.jobs.runner import Runner
from trio_swarm.limits.enforcer import Enforcer
from trio_swarm.protocol.errors import SwarmError, state_folder_gone
from trio_swarm.relay.workers import Workers
from trio_swarm.restore.survey import Survey
from trio_swarm.server.broadcast import Broadcast
from trio_swarm.server.call import Services
from trio_swarm.server.listener import serve_clients
from trio_swarm.system import builds, daemon_host, daemonize, files, open_files, sockets
from trio_swarm.system.keep_awake import KeepAwake
from trio_swarm.system.parts import Parts
from trio_swarm.system.places import Places
from trio_swarm.system.platforms import this_system
from trio_swarm.system.state_folder import StateFolder
from trio_swarm.timeline import carrying, undoing
from trio_swarm.timeline.taking import PointTaker
from trio_swarm.worktrees import launching, mirroring, preparing, recovery, sizes, updating

logger = logging.getLogger("trio_swarm.daemon")

_LAST_REPLY_SECONDS = 0.05


async def serve(
    places: Places,
    settings: SettingsFile,
    folder: StateFolder,
    listener: socket.socket,
    may_launch: bool,
    on_ready: Callable[[], None],
) -> None:
    """Put the daemon together, and run it until it is told to stop. Stopping ends no engine."""
    socket_file = os.lstat(places.socket)
    enforcer, survey, broadcast = Enforcer(settings), Survey(may_launch), Broadcast()
    updates = updating.UpdateGate()
    context = Context(
        places,
        settings,
        gates=(enforcer, goals.GoalGate(), undoing.UndoGate(), updates),
        before_commit=stages.follow,
        add_points=PointTaker(settings).add_to,
        prepare_launch=(
            functools.partial(preparing.prepare, settings),
            functools.partial(carrying.prepare, settings),
        ),
        surroundings=functools.partial(launching.surroundings, places, settings),
        on_pane_lost=survey.follow,
        keep_awake=KeepAwake(lambda: settings.current().power.keep_awake),
    )
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with trio.open_nursery() as agent_tasks, trio.open_nursery() as nursery:
            roster = Roster(context, agent_tasks)  # Each agent has its demand and grace lifecycle.
            roster.load()
            loaded = list(roster.agents.values())
            enforcer.watch(roster)
            jobs = Runner(roster, broadcast.post, job_agents.start)
            relay = Workers(roster, broadcast.post)
            services = Services(
                roster, enforcer, jobs, relay, broadcast, folder.is_gone, survey.summary
            )
            parts = Parts(nursery)
            await parts.start_and_wait("relay workers", relay.run)
            parts.start("limits", enforcer.run)
            parts.start("runner loop", jobs.run)
            parts.start("keeping awake", keeping_awake.run, roster)
            parts.start("worktree recovery", recovery.recover, roster)
            parts.start("unfinished undos", undoing.finish_all, roster)
            parts.start("worktree sizes", sizes.run, roster)
            parts.start("worktree updates", updates.run, roster)
            parts.start("sandboxes' refs", mirroring.run, roster)
            parts.start("goals", goals.run, roster)
            parts.start("restore watchers", survey.run, roster)
            parts.start("environments", launch_environment.take_over, loaded, context)
            parts.start("server", serve_clients, listener, services)
            parts.start("signals", _stop_on_signal, signals, services)
            parts.start("state folder", _stop_without_folder, folder, services)
            gc.freeze()  # Or each full collection would go through every module again.
            on_ready()
            await services.stop_requested.wait()
            await _take_leave(services, socket_file)
            parts.cancel_all()
            agent_tasks.cancel_scope.cancel()


async def _take_leave(services: Services, socket_file: os.stat_result) -> None:
    """Send what is still owed, and give up the socket unless another daemon is to follow."""
    places = services.roster.context.places
    if services.is_folder_gone():
        logger.error("%s", state_folder_gone(places.state))
    else:
        await services.relay.drain()
        await trio.sleep(_LAST_REPLY_SECONDS)
    if not services.expects_successor:
        # Before any client is dropped: each takes a socket that is left as a crash.
        sockets.remove_if_same(places.socket, socket_file)


async def _stop_on_signal(signals: AsyncIterator[int], services: Services) -> None:
    async for number in signals:
        logger.info("stopping on %s", signal.Signals(number).name)
        services.stop()


async def _stop_without_folder(folder: StateFolder, services: Services) -> None:
    await folder.wait_until_gone()
    services.stop()


def _take_over(places: Places) -> int | None:
    """A client may be quicker than the service manager, but nothing watches its daemon."""
    try:
        with handover.vacancy(places):
            return daemonize.take_lock(places)
    except SwarmError as error:
        print(error, file=sys.stderr)
        return None


def main(arguments: list[str]) -> int:
    places, is_detached = Places.find(), "--detach" in arguments
    is_supervised = "--supervised" in arguments
    try:
        if is_detached:
            daemonize.leave_parent()
        os.chdir("/")
        places.create()
        settings = SettingsFile(places.settings)
        settings.current()
        if settings.error:
            print(settings.error, file=sys.stderr)
            return os.EX_CONFIG if is_supervised else 1
        if "--check" in arguments:
            print(json.dumps(builds.installed()))
            return 0
        if (lock := daemonize.take_lock(places)) is None and is_supervised:
            lock = _take_over(places)
        if lock is None:
            print(f"A daemon is already running for {places.state}.", file=sys.stderr)
            return 1
        daemon_host.record(places)
        builds.record(places)
        open_files.raise_open_files()
        daemonize.open_log(places.log, to_stderr_too=not is_detached)
        if no_keychain := this_system.why_no_keychain():
            logger.warning("%s", no_keychain)
        listener = sockets.listen_for_clients(places)
    except OSError as error:
        print(files.explain(error, places.state), file=sys.stderr)
        return 1

    def on_ready() -> None:
        logger.info(
            "trio-swarm %s, pid %d, listening on %s", __version__, os.getpid(), places.socket
        )
        if is_detached:
            daemonize.let_go_of_stdio()

    try:
        folder, may_launch = StateFolder(places, lock), "--no-restore" not in arguments
        trio.run(serve, places, settings, folder, listener, may_launch, on_ready)
    except BaseException:
        logger.exception("the daemon failed")
        raise
    logger.info("stopped")
    return 0


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
