"""What an editor gives each real engine through `swarm acp`: MCP servers, a level and a model."""

import json
import sys

import pytest

from tests.support.editor import Editor
from tests.support.engines import NAMES
from tests.support.machine import CHECKOUT
from tests.support.processes import all_arguments
from tests.support.stored_text import files_holding

TOKEN = "dummy-token-of-the-editors-server"
ASKING_SERVER = """
import json, sys
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
fields = {"store": {"type": "string", "enum": ["pg", "redis"]}, "size": {"type": "integer"}}
form = {"type": "object", "required": [*fields]}
form["properties"] = fields | {"note": {"type": "string"}}
for request in map(json.loads, sys.stdin):
    result = {"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]}
    if request.get("method") == "initialize":
        result = request["params"] | {"capabilities": {"tools": {}}}
        result["serverInfo"] = result["clientInfo"]
    elif request.get("method") == "tools/call":
        params = {"message": "Set it up", "requestedSchema": form}
        say(id="e", method="elicitation/create", params=params)
        given = json.dumps(json.loads(input())["result"])
        result = {"content": [{"type": "text", "text": given}]}
    if "id" in request:
        say(id=request["id"], result=result)
"""


def demo_server(machine):
    """It serves only if it gets its variable."""
    server = CHECKOUT / "tests/support/touch_server.py"
    script = f'test "$API_TOKEN" = {TOKEN} && exec {sys.executable} {server}'
    machine.install("demo-server", f"#!/bin/sh\n{script}")
    env = [{"name": "API_TOKEN", "value": TOKEN}]
    return {"name": "demo", "command": "demo-server", "args": [], "env": env}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.either_acp_engine
def test_the_editors_server_is_used_and_asked_about_and_said_to_be_gone(machine, model, name):
    engine = model.install(name)
    if name == "gemini":
        engine.accept_dialogs(machine)
    editor = Editor(machine, "-e", name)
    opened = editor.call("session/new", cwd=str(machine.work), mcpServers=[demo_server(machine)])
    session, (_, models) = opened["result"]["sessionId"], opened["result"]["configOptions"]
    assert len(models["options"]) > 1
    assert (machine.agent_processes(), machine.call("agent.list")["agents"]) == ([], [])

    assert editor.stop_reason(editor.prompt(session, "hello")) == "end_turn"
    made = machine.work / "made"
    prompt = editor.prompt(session, engine.call_mcp_tool("demo", "touch", {"file": str(made)}))
    asked = editor.is_asked("touch")
    assert not made.exists()
    editor.choose(asked, "Allow")
    assert editor.stop_reason(prompt) == "end_turn"
    assert made.exists()
    assert files_holding(machine.state, TOKEN) == []
    assert TOKEN not in all_arguments(machine.processes())
    editor.check_against_the_schema()
    editor.leave()

    if name == "claude":  # The daemon decides this for every engine alike.
        (agent,) = machine.call("agent.list")["agents"]
        machine.swarm("daemon", "stop", "--agents")
        (machine.bin / "demo-server").unlink()
        assert machine.ask("again", agent["id"])["status"] == "done"
        gone = "It goes on without the MCP server demo, since its program demo-server is gone."
        assert machine.notices(agent["id"]) == [gone]


def test_gemini_says_that_it_starts_no_server_in_a_folder_that_it_does_not_trust(machine, model):
    model.install("gemini")
    machine.spawn("hello", engine="gemini", mcp_servers=[{"name": "demo", "command": "cat"}])
    machine.wait()
    (notice,) = machine.notices()
    assert "without the MCP server demo, since Gemini CLI does not trust" in notice


def test_an_mcp_servers_form_becomes_questions_on_claude(machine, model):
    engine = model.install("claude")
    server = {"name": "demo", "command": sys.executable, "args": ["-c", ASKING_SERVER]}
    servers = [server, {"name": "broken", "command": "false"}]
    machine.spawn("hello", engine="claude", permissions="all", mcp_servers=servers)
    machine.send(engine.call_mcp_tool("demo", "ask", {}))
    (request,) = machine.reaches(phase="blocked")["requests"]
    assert (request["title"], request["options"]) == ("demo: Set it up (store)", ["pg", "redis"])
    machine.swarm("answer", "a", "2")
    machine.kill_daemon()
    assert "'many' is not a whole number" in machine.swarm("answer", "a", "many").stderr
    machine.swarm("answer", "a", "3")
    machine.swarm("answer", "a", "1")
    given = json.loads(machine.wait()["result"].removeprefix("RESULT: "))
    assert given == {"action": "accept", "content": {"store": "redis", "size": 3}}
    assert machine.notices() == ["The MCP server broken did not start."]

    machine.send(engine.call_mcp_tool("demo", "ask", {}))
    machine.reaches(phase="blocked")
    machine.swarm("deny", "a")
    assert machine.wait()["result"] == 'RESULT: {"action": "decline"}'
