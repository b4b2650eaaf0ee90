"""Tasks that an earlier version began must go on under today's workflow code.

`histories/` has real ones. Never replace one: add new ones, as `Pool.history` says.
"""

import asyncio
from pathlib import Path

import pytest

from tests.support.needs import need_pool_extra

HISTORIES = Path(__file__).with_name("histories")


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(HISTORIES.iterdir()), ids=lambda path: path.stem)
def test_a_recorded_history_replays(path):
    need_pool_extra()
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

    from trio_swarm.frontends.pool.workflows import TaskWorkflow

    async def replay():
        replayer = Replayer(workflows=[TaskWorkflow], workflow_runner=UnsandboxedWorkflowRunner())
        return await replayer.replay_workflow(WorkflowHistory.from_json("task:a", path.read_text()))

    assert asyncio.run(replay()).replay_failure is None
