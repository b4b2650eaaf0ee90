"""The server forgets an ended task after a while. Waiting for that would take a minute."""

import asyncio

import pytest

from tests.support.needs import need_pool_extra

pytestmark = pytest.mark.slow


def test_a_task_that_the_server_has_forgotten_is_not_waited_for():
    need_pool_extra()
    from temporalio.testing import ActivityEnvironment

    from trio_swarm.frontends.pool.activities import PoolActivities

    class Forgetful:
        async def find(self, name):
            return None

    activities = PoolActivities(Forgetful(), "machine", None, [], None)
    ended = asyncio.run(ActivityEnvironment().run(activities.await_task, "first"))
    assert (ended.outcome, ended.stage) == ("failed", "no longer known to the server")
