"""Each method's errors: in the schema, and checked against what the daemon answers."""

import json
from unittest.mock import AsyncMock, Mock

import pytest

from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.method_errors import BY_METHOD
from trio_swarm.protocol.schema import openrpc
from trio_swarm.server import connection


def errors_in(document, method):
    prefix, shared = "#/components/errors/", document["components"]["errors"]
    assert all(error["$ref"].startswith(prefix) for error in method["errors"])
    return [shared[error["$ref"].removeprefix(prefix)] for error in method["errors"]]


def test_the_schema_lists_every_methods_errors_under_the_numbers_that_replies_have():
    document = openrpc()
    assert BY_METHOD.keys() == methods.METHODS.keys()
    for method in document["methods"]:
        errors = errors_in(document, method)
        listed = {name: error["code"] for error in errors for name in error["data"]["codes"]}
        declared = BY_METHOD[method["name"]]
        assert listed == {code: SwarmError(code, "").to_json()["code"] for code in declared}
        assert len({error["code"] for error in errors}) == len(errors), "OpenRPC forbids a repeat"


def test_a_real_refusal_is_in_the_schema_that_the_daemon_gives(machine):
    document = machine.call("rpc.discover")
    (method,) = (it for it in document["methods"] if it["name"] == "agent.get")
    code = machine.refusal("agent.get", agent="nobody").code
    assert [it["code"] for it in errors_in(document, method) if code in it["data"]["codes"]] == [
        -32000
    ]


@pytest.mark.parametrize(
    ("method", "code", "warnings"),
    [
        ("daemon.ping", Code.SYSTEM_ERROR, []),
        ("no.such", Code.METHOD_NOT_FOUND, []),
        (
            "daemon.ping",
            Code.AGENT_BUSY,
            [f"daemon.ping {connection.UNDECLARED_ERROR}: AGENT_BUSY"],
        ),
    ],
)
async def test_any_error_is_answered_and_only_an_undeclared_one_is_logged(
    method, code, warnings, monkeypatch, caplog
):
    refuse = AsyncMock(side_effect=SwarmError(code, "No."))
    monkeypatch.setitem(connection.HANDLERS, methods.Ping, refuse)
    reply = await connection._dispatch({"jsonrpc": "2.0", "id": 1, "method": method}, Mock())
    assert json.loads(reply)["error"]["data"] == {"code": code}
    assert caplog.messages == warnings
