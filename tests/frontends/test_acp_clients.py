"""Other people's ACP clients drive real Claude Code through `swarm acp`."""

import asyncio
import contextlib
import json
import subprocess

import pytest

from tests.support.machine import PINNED
from tests.support.needs import lacks
from tests.support.processes import command_lines
from tests.support.waiting import is_alive, until


@pytest.fixture
def acpx(machine, model):
    model.install("claude")
    if not (PINNED / "acpx").exists():
        lacks("the pinned acpx (contrib/install-engines)")
    # No short --ttl: acpx refuses a prompt that comes while its background process is retiring.
    return (PINNED / "acpx", "--agent", "swarm acp -e claude", "--approve-all")


class Client:
    """Allows everything once."""

    def __init__(self):
        self.updates, self.asked = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        (once,) = (option for option in options if option.kind == "allow_once")
        return {"outcome": {"outcome": "selected", "optionId": once.option_id}}

    def said(self, kind="agent_message_chunk"):
        return "".join(one.content.text for one in self.updates if one.session_update == kind)

    async def hears(self, words):
        await asyncio.to_thread(until, lambda: words in self.said())


@contextlib.asynccontextmanager
async def sdk(machine):
    import acp  # It takes a second, which most runs need not pay.

    client, pipes = Client(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        *machine.enter, "swarm", "acp", env=machine.env, **pipes
    )
    agent = acp.connect_to_agent(client, process.stdin, process.stdout)
    try:
        introduction = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert introduction.agent_capabilities.load_session
        yield agent, client
    finally:
        await agent.close()
        process.stdin.close()
        assert await process.wait() == 0


def test_the_python_sdk_approves_leaves_mid_turn_and_catches_up(machine, model):
    model.install("claude")
    place, notes = {"cwd": str(machine.work), "mcp_servers": []}, machine.work / "notes"
    edit = {"file_path": str(notes), "old_string": "written", "new_string": "edited"}
    write = {"file_path": str(notes), "content": "written"}
    said = [f"TOOL: Write {json.dumps(write)}", f"TOOL: Edit {json.dumps(edit)}"]
    said += [f"GATE: {machine.work}/go", "SLOW: 60", "RECALL"]

    def prompt(agent, session, text):
        blocks = [{"type": "text", "text": text}]
        return asyncio.ensure_future(agent.prompt(session_id=session, prompt=blocks))

    async def work_and_leave():
        async with sdk(machine) as (agent, client):
            session = (await agent.new_session(**place)).session_id
            for text in said[:2]:
                assert (await prompt(agent, session, text)).stop_reason == "end_turn"
            card = client.asked[1]
            assert (card.kind, card.locations[0].path) == ("edit", str(notes))
            assert (card.content[0].new_text, notes.read_text()) == ("edited", "edited")
            left = prompt(agent, session, said[2])
            await client.hears("before the gate")
        await asyncio.gather(left, return_exceptions=True)

    async def come_back():
        async with sdk(machine) as (agent, client):
            (listed,) = (await agent.list_sessions(cwd=place["cwd"])).sessions
            await agent.load_session(session_id=(session := listed.session_id), **place)
            assert client.said("user_message_chunk") == "".join(said[:3])
            assert "before the gate\n\n> **swarm:** Not finished yet: t3." in client.said()
            (machine.work / "go").touch()
            await client.hears(" and after it\n\n> **swarm:** Turn t3 is done.")
            slow = prompt(agent, session, said[3])
            await client.hears("tick 1")
            await agent.cancel(session_id=session)
            assert (await slow).stop_reason == "cancelled"
            await prompt(agent, session, said[4])
            assert said[2] in client.said().partition("RECALL:")[2]
            assert client.asked == []

    asyncio.run(work_and_leave())
    machine.kill_daemon()
    asyncio.run(come_back())
    assert model.prompts() == said


def test_acpx_approves_is_killed_mid_turn_and_comes_back(machine, model, acpx):
    said = ["RUN: touch made && echo 42", f"GATE: {machine.work}/go", "RECALL", "FAIL: 500"]
    machine.run(*acpx, "sessions", "new")
    assert machine.swarm("ls", "-q").stdout == ""
    assert "RESULT: 42" in machine.run(*acpx, "prompt", said[0]).stdout
    assert (machine.work / "made").exists()

    leaving = machine.start(*acpx, "prompt", said[1])
    until(lambda: "before the gate" in machine.text("run"))
    (bridge,) = (each for each, argv in command_lines(machine.processes()).items() if "acp" in argv)
    (its_owner,) = {bridge.parent()} & set(machine.processes())
    for process in (leaving, its_owner):
        process.kill()
    until(lambda: not is_alive(bridge.pid))
    assert machine.statuses("run") == ["done", "working"]

    back = machine.start(*acpx, "prompt", said[2])
    machine.reaches("run", queued=1)
    (machine.work / "go").touch()
    shown = back.communicate(timeout=60)[0]
    assert back.returncode == 0
    assert shown.index(" and after it") < shown.index(f"RECALL: {said[0]} | {said[1]}")
    assert "Turn t4 failed." in machine.run(*acpx, "prompt", said[3], status=1).stdout
    assert "run-touch-echo-42" in machine.run(*acpx, "sessions", "list").stdout
    assert model.prompts() == said
