"""`swarm pool work`: put a worker together, and run it until it is told to stop."""

import asyncio
import contextlib
import os
import secrets
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import (
    FixedSizeSlotSupplier,
    PollerBehaviorSimpleMaximum,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkerTuner,
)

from trio_swarm.client import BlockingClient
from trio_swarm.frontends.pool import connection, records
from trio_swarm.frontends.pool.activities import PoolActivities
from trio_swarm.frontends.pool.client import PoolClient
from trio_swarm.frontends.pool.clone import Clone
from trio_swarm.frontends.pool.offers import Offer
from trio_swarm.frontends.pool.slots import Slots
from trio_swarm.frontends.pool.workflows import AnswerWorkflow, MachineWorkflow, TaskWorkflow
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places

_WAITING_TASKS = 10_000
_ONE_POLL = PollerBehaviorSimpleMaximum(1)
# With no cache, no step of a workflow waits for a worker that has gone. The histories are short.
# Each poll that a sleeping machine leaves open still holds up one step for ten seconds.
_FOR_WORKFLOWS: dict[str, Any] = {
    "workflow_runner": UnsandboxedWorkflowRunner(),
    "max_cached_workflows": 0,
    "workflow_task_poller_behavior": _ONE_POLL,
    "activity_task_poller_behavior": _ONE_POLL,
}


@dataclass(frozen=True)
class WorkerFlags:
    name: str
    slots: int
    permissions: str
    sandbox: bool
    repositories: list[str]


async def work(flags: WorkerFlags, announce: Callable[[Offer, list[Clone]], None]) -> None:
    places, loop = Places.find(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(2 * flags.slots + 8))  # Each waits on the daemon.
    clones = [Clone(url, f"{places.state}/pool/clones") for url in flags.repositories]
    offer = _offer(flags, clones)
    machine = f"{flags.name}~{_lock_and_identify(places)}"
    client = await connection.connect(offer.identity())
    for clone in clones:
        await clone.open()
    slots, queue = Slots(flags.slots), records.machine_queue(machine)
    does = PoolActivities(PoolClient(client), machine, offer, clones, slots)
    await does.tidy()
    with connection.explained():
        existing = WorkflowIDConflictPolicy.USE_EXISTING
        await client.start_workflow(
            MachineWorkflow.run, id=queue, task_queue=queue, id_conflict_policy=existing
        )
    unused = FixedSizeSlotSupplier(2)
    tuner = WorkerTuner.create_composite(
        workflow_supplier=unused,
        activity_supplier=slots,
        local_activity_supplier=unused,
        nexus_supplier=unused,
    )
    workers = [
        Worker(
            client,
            task_queue=records.COMMON_QUEUE,
            workflows=[TaskWorkflow],
            activities=[does.await_task],
            max_concurrent_activities=_WAITING_TASKS,
            **_FOR_WORKFLOWS,
        ),
        Worker(
            client,
            task_queue=queue,
            workflows=[MachineWorkflow, AnswerWorkflow],
            activities=[does.carry, does.answer],
            max_concurrent_activities=_WAITING_TASKS,
            max_heartbeat_throttle_interval=timedelta(seconds=1),  # `ls` shows the heartbeat.
            **_FOR_WORKFLOWS,
        ),
        *(
            Worker(
                client,
                task_queue=records.shared_queue(repository, engine),
                activities=[does.claim],
                tuner=tuner,
                activity_task_poller_behavior=_ONE_POLL,
            )
            for repository in {clone.repository for clone in clones}
            for engine in (*offer.engines, records.ANY_ENGINE)
        ),
    ]
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as running:
        for worker in workers:
            await running.enter_async_context(worker)
        running.callback(asyncio.create_task(does.keep_tidy()).cancel)
        announce(offer, clones)
        await stop.wait()


def _offer(flags: WorkerFlags, clones: list[Clone]) -> Offer:
    with BlockingClient() as daemon:
        engines = daemon.call("spawn.options", env=dict(os.environ))["engines"]
        lack = daemon.call("daemon.check", path=os.environ.get("PATH"))["sandbox"]
    if lack and flags.sandbox:
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, lack)
    digests = tuple(records.digest(clone.repository) for clone in clones)
    return Offer(flags.name, flags.permissions, flags.sandbox, tuple(engines), digests, not lack)


def _lock_and_identify(places: Places) -> str:
    """The lock is held until the process ends. The id lasts as long as the agents that it has."""
    os.makedirs(folder := f"{places.state}/pool", 0o700, exist_ok=True)
    if files.try_lock(f"{folder}/lock") is None:
        one = "Give that one all the repositories, or stop it first."
        raise SwarmError(Code.ALREADY_RUNNING, f"A worker is running on this machine. {one}")
    if not os.path.exists(path := f"{folder}/id"):
        files.replace(path, secrets.token_hex(4).encode())
    return files.read(path).decode().strip()
