"""The runner loop, which fires each job when it is due.

The loop sleeps until the next slot or until a job changes. It starts a task for each job that is
due or has an active run, so a job that is held up or fails delays no other. With no job enabled it
does not wake at all.
"""

import contextlib
import math
from collections.abc import Awaitable, Callable
from datetime import datetime

import trio

from trio_swarm.agents import Roster
from trio_swarm.jobs import libraries, slots
from trio_swarm.jobs.registry import Registration, Registry
from trio_swarm.jobs.runs import Runs, StartAgent
from trio_swarm.jobs.store import JobStore
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.news import News
from trio_swarm.protocol.records import Job, Problem, Run
from trio_swarm.system import clock, troubles

# Trio's clock stops during a suspend, and the wall clock can be stepped.
LOOK_SECONDS = 30
_RETRY_SECONDS = 5
_CATCH_UP_SECONDS = 2

Step = Callable[[Registration], Awaitable[None]]


class Runner:
    def __init__(
        self,
        roster: Roster,
        post: Callable[[News], None],
        start_agent: StartAgent,
        now: Callable[[], datetime] = clock.now,
    ) -> None:
        self.roster, self.now = roster, now
        self.registry = Registry(JobStore(roster.context.places.jobs), post, now)
        self._runs = Runs(self.registry, roster, start_agent, now)
        self._tasks: set[tuple[Registration, Step]] = set()
        self._is_running = False
        self.registry.refresh()

    def describe(self) -> list[Job]:
        jobs = (entry.record.describe() for entry in self.registry.entries.values())
        return sorted(jobs, key=lambda job: job.name)

    def problems(self) -> list[Problem]:
        self.registry.refresh()
        errors = [self.registry.trouble, *self.registry.damaged.values()]
        errors += [entry.trouble for entry in self.registry.entries.values()]
        return [Problem(error.code, error.message) for error in errors if error]

    async def run(self) -> None:
        """Run the loop for ever. A second call returns at once."""
        if self._is_running:
            return
        self._is_running = True
        try:
            async with trio.open_nursery() as nursery:
                read_at = -math.inf
                while True:
                    # News comes from our own writes, which need no second reading.
                    if self.registry.trouble or trio.current_time() >= read_at + 1:
                        read_at = trio.current_time()
                        self.registry.refresh()
                    with trio.move_on_after(self._start_due(nursery)):
                        await self.registry.next_news().wait()
        finally:
            self._is_running = False

    async def catch_up(self, entry: Registration) -> None:
        """Update a job's run now, so that a client that saw its turn end finds it ended."""
        with trio.move_on_after(_CATCH_UP_SECONDS), contextlib.suppress(OSError):
            await self._runs.update(entry)

    async def fire_now(self, entry: Registration) -> Run:
        """Fire a job by hand, whatever its schedule says."""
        await libraries.load()
        await self._runs.update(entry)
        async with self.registry.change(entry) as draft:
            now = self.now()
            draft.record = slots.fired(draft.record, now, now)
        await self._runs.update(entry)
        return next(run for run in reversed(entry.record.history) if run.due_at == now)

    def _start_due(self, nursery: trio.Nursery) -> float:
        """Start what is due. Returns how many seconds the loop may sleep."""
        if self.registry.trouble:
            return LOOK_SECONDS
        now, seconds = self.now(), LOOK_SECONDS if self.registry.damaged else math.inf
        for entry in self.registry.entries.values():
            record = entry.record
            if record.active_run is not None:
                self._start(nursery, entry, self._runs.follow)
            if slots.needs_attention(record, now):
                self._start(nursery, entry, self._advance)
            if record.next_at is not None:
                left = (record.next_at - now).total_seconds()
                seconds = min(seconds, LOOK_SECONDS, left if left > 0 else LOOK_SECONDS)
        return seconds

    async def _advance(self, entry: Registration) -> None:
        await libraries.load()
        await self._runs.update(entry)  # Its turn may have ended while no daemon ran.
        async with self.registry.change(entry) as draft:
            draft.record = slots.advanced(draft.record, self.now())

    def _start(self, nursery: trio.Nursery, entry: Registration, step: Step) -> None:
        if (entry, step) not in self._tasks and not self.roster.context.closing.is_set():
            self._tasks.add((entry, step))
            nursery.start_soon(self._run_step, entry, step, name=f"job {entry.record.name}")

    async def _run_step(self, entry: Registration, step: Step) -> None:
        try:
            await step(entry)
            entry.trouble = None
        except Exception as error:
            if self.registry.is_current(entry):
                self._record_trouble(entry, error)
                await trio.sleep(_RETRY_SECONDS)
        finally:
            self._tasks.discard((entry, step))
            self.registry.notify()

    def _record_trouble(self, entry: Registration, error: Exception) -> None:
        path, log = self.registry.store.path(entry.record.id), self.roster.context.places.log
        cause = troubles.diagnose(error, path, log, entry.trouble)
        entry.trouble = SwarmError(cause.code, f"The job {entry.record.name} is held up: {cause}")
