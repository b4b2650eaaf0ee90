"""The workflows. Temporal replays them from their histories, so a change must keep those valid.

A task first waits for its time and for the tasks before it. An activity on a shared queue then only
picks a machine, which the history thereby records. A second one, on that machine's own queue, does
the work. However often that is retried, it reaches the same daemon and finds the same agent.
"""

import asyncio
import contextlib
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from trio_swarm.frontends.pool import local_daemon, records
from trio_swarm.frontends.pool.records import (
    Assignment,
    Claim,
    DaemonCall,
    DaemonReply,
    PoolTask,
    Progress,
)
from trio_swarm.protocol.errors import Code

CLAIM_SECONDS = 10
ANSWER_SECONDS = 20
FORGOTTEN = "no longer known to the server"
"""The stage of a task that ended longer ago than its namespace's retention period."""

_NO_LIMIT = timedelta(days=3650)
_FOR_EVER = RetryPolicy(timedelta(seconds=0.25), maximum_interval=timedelta(seconds=5))


@workflow.defn(name=records.TASK_WORKFLOW)
class TaskWorkflow:
    def __init__(self) -> None:
        self._progress = Progress("queued")
        self._is_given_up = False

    @workflow.signal
    def retry(self, attempt: str) -> None:
        """Take the task from its machine. It names the attempt, so a repeat does nothing."""
        self._is_given_up |= attempt == self._progress.attempt

    @workflow.run
    async def run(self, task: PoolTask) -> Progress:
        try:
            ended = await self._wait_and_work(task)
        except (asyncio.CancelledError, ActivityError):  # An activity fails only by a cancel.
            ended = replace(self._progress, stage="cancelled", outcome="cancelled", detail="")
        self._record(ended := replace(ended, attempt=None))
        return ended

    async def _wait_and_work(self, task: PoolTask) -> Progress:
        if task.at and (left := datetime.fromisoformat(task.at) - workflow.now()) > timedelta():
            await workflow.sleep(left)
        earlier = []
        for name in task.after:
            if _is_cancelled():
                raise asyncio.CancelledError
            self._record(Progress("waiting", detail=f"For {name}"))
            other: Progress = await self._start("await_task", name, task, records.COMMON_QUEUE)
            if other.outcome != "done":
                cure = f"`swarm pool retry {name} {task.name}` tries both again."
                if other.stage == FORGOTTEN:
                    cure = "Submit it under another name, without that --after."
                why = f"It did not start, since {name} is {other.stage}. {cure}"
                return Progress("failed", "failed", Code.DEPENDENCY_FAILED.value, why)
            earlier += [other.commit] if other.commit else []
        while not _is_cancelled():
            if ended := await self._attempt(task, earlier):
                return ended
        raise asyncio.CancelledError

    async def _attempt(self, task: PoolTask, earlier: list[str]) -> Progress | None:
        """None if the person has taken it from its machine."""
        attempt = workflow.uuid4().hex[:12]
        self._record(Progress("queued", attempt=attempt))
        machine = await workflow.execute_activity(
            "claim",
            Claim(attempt, task.needs),
            task_queue=records.shared_queue(task.needs.repository, task.needs.engine),
            start_to_close_timeout=timedelta(seconds=CLAIM_SECONDS),
            retry_policy=_FOR_EVER,
        )
        self._is_given_up = False
        self._record(Progress("starting", attempt=attempt, machine=machine))
        assignment, queue = Assignment(attempt, task, earlier), records.machine_queue(machine)
        work = self._start("carry", assignment, task, queue)
        with contextlib.suppress(asyncio.CancelledError):
            await workflow.wait_condition(
                lambda: work.done() or self._is_given_up or _is_cancelled()
            )
        if work.done():
            return work.result()
        # From here on it may not publish. But it may just have, so its last word is waited for.
        self._record(replace(self._progress, stage="stopping", attempt=None))
        work.cancel()
        last_word = Progress("cancelled", "cancelled", detail=_UNHEARD, machine=machine)
        with contextlib.suppress(ActivityError, asyncio.CancelledError):
            last_word = await work
        return last_word if _is_cancelled() or last_word.outcome == "done" else None

    def _start(
        self, activity: str, argument: Any, task: PoolTask, queue: str
    ) -> workflow.ActivityHandle[Progress]:
        waits = workflow.ActivityCancellationType
        return workflow.start_activity(
            activity,
            argument,
            result_type=Progress,
            task_queue=queue,
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=timedelta(seconds=task.silent_after),
            retry_policy=_FOR_EVER,
            cancellation_type=waits.WAIT_CANCELLATION_COMPLETED
            if activity == "carry"
            else waits.TRY_CANCEL,
        )

    def _record(self, progress: Progress) -> None:
        """In the memo, so that it can be read and listed with no worker running."""
        self._progress = progress
        workflow.upsert_memo({"progress": progress})


def _is_cancelled() -> bool:
    """Temporal raises for it only once, and not at all beside an activity's result."""
    return workflow.cancellation_reason() is not None


_UNHEARD = "Its machine did not answer. It stops the work when it is back."


@workflow.defn(name="swarm-machine")
class MachineWorkflow:
    """Does nothing, but can be queried. A query is in no history, so a transcript goes this way."""

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.query
    def read(self, call: DaemonCall) -> DaemonReply:
        """Only the machine itself polls this workflow's queue, and a query is never replayed."""
        return local_daemon.serve(call, local_daemon.READS)


@workflow.defn(name="swarm-answer")
class AnswerWorkflow:
    """One for each answer, so that no number of approvals fills the history of their task."""

    @workflow.run
    async def run(self, call: DaemonCall) -> DaemonReply:
        reply: DaemonReply = await workflow.execute_activity(
            "answer",
            call,
            result_type=DaemonReply,
            schedule_to_close_timeout=timedelta(seconds=ANSWER_SECONDS),
        )
        return reply
