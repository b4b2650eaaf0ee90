"""The pool's client, with a server that has gone."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from tests.support.needs import need_pool_extra
from trio_swarm.protocol.errors import Code, SwarmError


@pytest.mark.slow
def test_losing_the_server_during_a_wait_is_an_error_that_a_worker_expects(root, monkeypatch):
    """The client is a mock, since killing a real server makes this call fail only now and then."""
    need_pool_extra()
    from temporalio.service import RPCError, RPCStatusCode

    from trio_swarm.frontends.pool.client import PoolClient

    monkeypatch.setenv("TRIO_SWARM_HOME", str(root))
    result = AsyncMock(side_effect=RPCError("transport error", RPCStatusCode.UNKNOWN, b""))
    tasks = PoolClient(Mock(get_workflow_handle=Mock(return_value=Mock(result=result))))
    with pytest.raises(SwarmError, match="transport error") as raised:
        asyncio.run(tasks.wait_for_end("a"))
    assert raised.value.code == Code.POOL_UNREACHABLE
