"""One daemon's destinations: a worker for each that `relays.toml` names.

Nothing watches the file. It is read when an agent changes, before each attempt and when a client
asks, so a daemon with nothing to send does not wake.
"""

import itertools
import logging
import os
import shutil
from collections.abc import Callable
from datetime import datetime

import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.protocol import events, news
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.protocol.records import Problem, Relay
from trio_swarm.relay.activities import Activities
from trio_swarm.relay.destinations import Destination, DestinationsFile
from trio_swarm.relay.retries import pause_after
from trio_swarm.relay.store import DestinationStore
from trio_swarm.relay.worker import Worker
from trio_swarm.system import clock

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 1


class Workers:
    _nursery: trio.Nursery

    def __init__(self, roster: Roster, post: Callable[[news.News], None]) -> None:
        places = roster.context.places
        self.file = DestinationsFile(os.path.join(places.config, "relays.toml"))
        self.workers: dict[str, Worker] = {}
        self.editing = trio.Lock()
        self._folder = os.path.join(places.state, "relays")
        self._activities = Activities(roster)
        self._post = post
        self._error: SwarmError | None = None
        self._rereading = trio.CancelScope()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Own the workers' tasks until cancelled. The roster must be loaded."""
        async with trio.open_nursery() as nursery:
            self.start(nursery)
            task_status.started()
            await trio.sleep_forever()

    def start(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._activities.roster.listen(None, self._hear)
        # Not sooner, since an editor that saves the file may leave it empty for a moment.
        if self.refresh() is None and os.path.isdir(self._folder):
            for name in set(os.listdir(self._folder)) - self.workers.keys():
                self.forget(name)

    def refresh(self) -> SwarmError | None:
        """Make the workers match the file. If it is wrong they stay, and send nothing."""
        try:
            wanted = self.file.read()
        except SwarmError as error:
            if self._error is None:
                logger.warning("%s", error)
                self._rereading = trio.CancelScope()
                self._nursery.start_soon(self._reread, self._rereading)
            self._error = error
            return error
        was_wrong, self._error = self._error is not None, None
        self._rereading.cancel()
        for name in self.workers.keys() - wanted.keys():
            self.workers.pop(name).close()
            self._post(news.RelayRemoved(clock.now(), name))
        for name, destination in wanted.items():
            if (worker := self.workers.get(name)) is None:
                self.employ(name, destination, self.file.changed_at())
            elif was_wrong or worker.destination != destination:
                worker.configure(destination)
        return None

    def employ(self, name: str, destination: Destination, added_at: datetime) -> None:
        self.workers[name] = Worker(
            name,
            destination,
            DestinationStore(os.path.join(self._folder, name), added_at),
            self._activities,
            self._nursery,
            read_settings=self.refresh,
            announce=lambda relay: self._post(news.RelayUpdated(clock.now(), relay)),
        )

    def forget(self, name: str) -> None:
        shutil.rmtree(os.path.join(self._folder, name), ignore_errors=True)

    def check(self) -> None:
        if error := self.refresh():
            raise SwarmError(error.code, f"{error} Nothing is sent until it is fixed.")

    def find(self, name: str) -> Worker:
        self.check()
        if name not in self.workers:
            hint = suggestion(name, list(self.workers)) or " `swarm relay ls` lists them."
            raise SwarmError(Code.RELAY_NOT_FOUND, f"There is no destination {name!r}.{hint}")
        return self.workers[name]

    def describe(self) -> list[Relay]:
        self.refresh()
        return [worker.describe() for worker in self.workers.values()]

    def problems(self) -> list[Problem]:
        relays = self.describe()
        if error := self._error:
            return [Problem(error.code, f"{error} Nothing is relayed until it is fixed.")]
        return [
            Problem(relay.last_error.code, f"Relay {relay.name}: {relay.last_error.detail}")
            for relay in relays
            if relay.status == "failing" and relay.last_error
        ]

    async def drain(self) -> None:
        """Give what is queued a moment to go out. The next daemon sends the rest."""
        with trio.move_on_after(DRAIN_SECONDS):
            for worker in list(self.workers.values()):
                await worker.drain()

    def _hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        if self._activities.is_changed_by(agent, logged):
            self.refresh()
            for worker in self.workers.values():
                worker.mark(agent.id)

    async def _reread(self, until_mended: trio.CancelScope) -> None:
        with until_mended:
            for failures in itertools.count(1):
                await trio.sleep(pause_after(failures))
                self.refresh()
