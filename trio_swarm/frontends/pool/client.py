"""The pool's tasks as any machine sees them: submitting, finding and reaching one."""

import asyncio
import contextlib
import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from trio_swarm.frontends.pool import records
from trio_swarm.frontends.pool.connection import explained, lacks_namespace
from trio_swarm.frontends.pool.offers import Offer
from trio_swarm.frontends.pool.records import (
    DaemonCall,
    DaemonReply,
    PoolTask,
    Progress,
    Requirements,
)
from trio_swarm.frontends.pool.workflows import ANSWER_SECONDS, AnswerWorkflow
from trio_swarm.protocol.errors import Code, SwarmError

_QUERY_SECONDS = 10
# A poll lasts a minute, and Temporal remembers a poller for five.
_POLLING = timedelta(seconds=90)


@dataclass(frozen=True)
class About:
    """The part of a task that is in its memo, and so in every listing."""

    revision: str
    title: str
    needs: Requirements
    silent_after: float


@dataclass(frozen=True)
class Sighted:
    name: str
    about: About
    progress: Progress
    submitted_at: datetime


class PoolClient:
    def __init__(self, client: Client) -> None:
        self._client = client

    def _handle(self, name: str) -> WorkflowHandle[Any, Progress]:
        return self._client.get_workflow_handle(records.workflow_id(name), result_type=Progress)

    async def submit(self, task: PoolTask) -> Literal["new", "unchanged", "changed"]:
        """A task of that name is left as it is, whether it runs or has ended."""
        if await self._start(task, WorkflowIDReusePolicy.REJECT_DUPLICATE):
            return "new"
        return (
            "unchanged"
            if (await self.get(task.name)).about.revision == task.revision
            else "changed"
        )

    async def submit_again(self, name: str) -> None:
        with explained():
            first = await anext(self._handle(name).fetch_history_events(page_size=1))
        given = first.workflow_execution_started_event_attributes.input.payloads
        (task,) = await self._client.data_converter.decode(given, [PoolTask])
        await self._start(task, WorkflowIDReusePolicy.ALLOW_DUPLICATE)

    async def take_back(self, task: Sighted) -> None:
        with explained():
            await self._handle(task.name).signal("retry", task.progress.attempt)

    async def cancel(self, name: str) -> None:
        with explained():
            await self._handle(name).cancel()

    async def wait_for_end(self, name: str) -> None:
        # A workflow fails if somebody ends it in Temporal.
        with explained(), contextlib.suppress(WorkflowFailureError):
            await self._handle(name).result()

    async def _start(self, task: PoolTask, reuse: WorkflowIDReusePolicy) -> bool:
        title = task.spawn["prompt"].strip().partition("\n")[0][:100]
        memo = {
            "about": About(task.revision, title, task.needs, task.silent_after),
            "progress": Progress("waiting", detail=f"Until {task.at}" if task.at else "")
            if task.at or task.after
            else Progress("queued"),
        }
        try:
            with explained():
                await self._client.start_workflow(
                    records.TASK_WORKFLOW,
                    task,
                    id=records.workflow_id(task.name),
                    task_queue=records.COMMON_QUEUE,
                    id_reuse_policy=reuse,
                    memo=memo,
                )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def find(self, name: str) -> Sighted | None:
        with explained():
            try:
                described = await self._handle(name).describe()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND and not lacks_namespace(error):
                    return None
                raise
        task = await _sighted(described)
        return replace(task, progress=await self._with_heartbeat(task, described))

    async def get(self, name: str) -> Sighted:
        if (found := await self.find(name)) is None:
            unknown = f"The pool has no task {name!r}. `swarm pool ls` lists them."
            raise SwarmError(Code.AGENT_NOT_FOUND, unknown)
        return found

    async def listed(self, scope: str | None = None) -> list[Sighted]:
        """Oldest first. Temporal's list can lag by a moment."""
        latest: dict[str, Sighted] = {}
        with explained():
            async for run in self._client.list_workflows(f"WorkflowType='{records.TASK_WORKFLOW}'"):
                task = await _sighted(run)
                is_latest = (
                    task.name not in latest or latest[task.name].submitted_at < task.submitted_at
                )
                if is_latest and (scope is None or task.name.startswith(f"{scope}/")):
                    latest[task.name] = task
        busy = [
            it.name for it in latest.values() if it.progress.machine and not it.progress.outcome
        ]
        latest |= {it.name: it for it in await asyncio.gather(*map(self.find, busy)) if it}
        return sorted(latest.values(), key=lambda task: task.submitted_at)

    async def _with_heartbeat(
        self, task: Sighted, described: WorkflowExecutionDescription
    ) -> Progress:
        progress, pending = task.progress, described.raw_description.pending_activities
        work = next((it for it in pending if it.activity_type.name == "carry"), None)
        if work is None or progress.outcome or progress.attempt is None:
            return progress
        # A machine that has gone may have left polls open, so a try's start proves nothing.
        heard_try = 1
        if beats := work.heartbeat_details.payloads:
            beat, heard_try = await self._client.data_converter.decode(beats, [Progress, int])
            progress = replace(beat, attempt=progress.attempt)
        waited = (datetime.now(UTC) - work.scheduled_time.ToDatetime(UTC)).total_seconds()
        if heard_try == work.attempt and (beats or waited < task.about.silent_after):
            return progress
        cure = f"It keeps the task until it is back, or until `swarm pool retry {task.name}`."
        silent = f"{records.machine_name(progress.machine or '')} has gone silent. {cure}"
        return replace(progress, stage="silent", needs_person=True, code=None, detail=silent)

    async def offers(self) -> list[Offer]:
        asked = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=records.COMMON_QUEUE),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with explained():
            pollers = (await self._client.workflow_service.describe_task_queue(asked)).pollers
        since = datetime.now(UTC) - _POLLING
        recent = (it.identity for it in pollers if it.last_access_time.ToDatetime(UTC) > since)
        return list(filter(None, map(Offer.from_identity, recent)))

    async def call(self, task: Sighted, method: str, **params: Any) -> Any:
        """Call the daemon of the task's machine, about the task's agent."""
        machine, agent = task.progress.machine, task.progress.agent
        if machine is None or agent is None:
            none = f"{task.name} is {task.progress.stage}, and has no agent."
            raise SwarmError(Code.AGENT_NOT_FOUND, none)
        call, queue = DaemonCall(method, {"agent": agent, **params}), records.machine_queue(machine)
        reply: DaemonReply
        try:
            if method == "agent.answer":
                reply = await self._client.execute_workflow(
                    AnswerWorkflow.run,
                    call,
                    id=f"answer:{task.name}:{secrets.token_hex(4)}",
                    task_queue=queue,
                    execution_timeout=timedelta(seconds=ANSWER_SECONDS),
                )
            else:
                patience = timedelta(seconds=_QUERY_SECONDS)
                asked = self._client.get_workflow_handle(queue)
                reply = await asked.query(
                    "read", call, result_type=DaemonReply, rpc_timeout=patience
                )
        except (RPCError, WorkflowFailureError):
            name = records.machine_name(machine)
            silent = (
                f"{name}, which has {task.name}, does not answer. Start `swarm pool work` there."
            )
            raise SwarmError(Code.POOL_UNREACHABLE, silent) from None
        if reply.code:
            raise SwarmError(reply.code, reply.message)
        return reply.result


async def _sighted(run: WorkflowExecution) -> Sighted:
    progress = await run.memo_value("progress", type_hint=Progress)
    if run.status != WorkflowExecutionStatus.RUNNING and progress.outcome is None:
        ended = "It was ended in Temporal itself."
        progress = replace(
            progress, stage="cancelled", outcome="cancelled", detail=ended, attempt=None
        )
    about = await run.memo_value("about", type_hint=About)
    return Sighted(run.id.partition(":")[2], about, progress, run.start_time)
