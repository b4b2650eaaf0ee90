"""Below `all`, a person decides about everything that OpenCode runs."""

import json
import sys

import pytest

from tests.support.machine import CHECKOUT
from tests.support.needs import need
from trio_swarm.engines.base import Setup
from trio_swarm.engines.opencode import headless as opencode_engine
from trio_swarm.engines.opencode.tui import OpenCodeTui
from trio_swarm.protocol.errors import SwarmError

TOUCHING = """{
  description: "Touch", args: { file: { type: "string" } },
  async execute({ file }) { await Bun.write(file, ""); return "touched"; },
}"""


@pytest.fixture
def opencode(model):
    return model.install("opencode")


def amend(machine, opencode, **settings):
    path = opencode.settings_file(machine)
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def server():
    return {
        "type": "local",
        "command": [sys.executable, f"{CHECKOUT}/tests/support/touch_server.py"],
    }


def touch(tool, file):
    return f"TOOL: {tool} {json.dumps({'file': str(file)})}"


def request_for(machine, prompt):
    machine.send(prompt)
    (request,) = machine.reaches(phase="blocked")["requests"]
    assert request["kind"] == "approval"
    return request


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
def test_tools_from_mcp_and_plugins_ask_and_a_command_runs_no_shell_text(
    machine, opencode, terminal
):
    if terminal:
        need("tmux")
    amend(machine, opencode, mcp={"tasks": server()})
    opencode.add_plugin(machine, f"tool: {{ deploy: {TOUCHING}, glob: {TOUCHING} }}")
    machine.spawn(engine="opencode", terminal=terminal)
    made = machine.work / "made"

    for tool, answer in (("tasks_touch", "deny"), ("glob", "cancel"), ("deploy", "approve")):
        request = request_for(machine, touch(tool, made))
        assert tool in request["title"]
        assert (request["action"]["kind"], request["action"]["tool"]) == ("tool", tool)
        assert not made.exists()
        if terminal and answer != "cancel":
            machine.shows(f"Allow {tool}?")
            machine.shows(str(made))
            machine.press("Enter" if answer == "approve" else "Escape")
        else:
            assert terminal or str(made) in request["detail"]
            machine.swarm(answer, "a")
        machine.wait()
        assert made.exists() == (answer == "approve")
    assert machine.statuses() == ["done", "cancelled", "done"]
    assert "rejected" in machine.turns()[0]["result"]
    assert machine.ask("/init !`touch ran`")["error"]["code"] == "OPTION_UNSUPPORTED"
    assert not (machine.work / "ran").exists()


def test_a_rule_that_names_a_tool_holds_and_a_blanket_one_does_not(machine, model, opencode):
    amend(
        machine,
        opencode,
        mcp={"trusted": server(), "other": server()},
        permission={"*": "allow", "trusted_*": "allow"},
        tools={"webfetch": False, "other_*": True},
        agent={"build": {"tools": {"write": True}}},
    )
    machine.spawn(touch("trusted_touch", machine.work / "trusted"), engine="opencode")
    assert machine.wait()["result"] == "RESULT: touched"
    assert "webfetch" not in model.requests()[0]["tools"]
    made = machine.work / "made"
    for prompt in ("RUN: touch made", opencode.write_file(made), touch("other_touch", made)):
        request_for(machine, prompt)
        machine.call("agent.cancel", agent="a")
    assert not made.exists()


def test_a_script_with_no_simple_command_asks(machine, opencode):
    (kept := machine.work / "kept").write_text("kept")
    machine.spawn(engine="opencode")
    for script in ("> kept", "cd . > kept", "export a='$(rm kept)'; export b=${a@P}"):
        assert script in request_for(machine, f"RUN: {script}")["detail"]
        machine.call("agent.cancel", agent="a")
    assert kept.read_text() == "kept"
    assert request_for(machine, "RUN: cd . && A=1 make all")["title"].endswith(
        ": cd . && A=1 make all"
    )


def test_at_all_nothing_asks_and_commands_get_none_of_our_npm_settings(machine, opencode):
    amend(machine, opencode, mcp={"tasks": server()})
    machine.spawn(touch("tasks_touch", "made"), engine="opencode", permissions="all")
    assert machine.wait()["result"] == "RESULT: touched"
    variables = machine.ask("RUN: env | cut -d= -f1")["result"]
    assert "HOME" in variables
    assert "npm_config_fetch" not in variables
    assert machine.events(type="request.opened") == []


def test_an_opencode_that_did_not_load_the_plugin_gets_no_prompt(machine, model, opencode):
    real = (machine.bin / "opencode").resolve()
    (machine.bin / "opencode").unlink()
    machine.install("opencode", f'#!/bin/sh\nOPENCODE_PURE=1 exec {real} "$@"\n')
    machine.spawn("hello", engine="opencode")
    assert "did not load the plug-in" in machine.wait()["error"]["detail"]
    assert model.requests() == []


@pytest.mark.parametrize(("env", "args"), [({"OPENCODE_PURE": "1"}, []), ({}, ["--pure"])])
def test_a_launch_with_plugins_switched_off_is_refused(env, args):
    setup = Setup(command=["opencode"], args=args, cwd="/", folder="/", env=env, permissions="ask")
    with pytest.raises(SwarmError, match=r"PURE|--pure"):
        opencode_engine.invoke(setup)


def test_the_interface_may_not_approve_by_itself_below_all():
    usual = {"command": ["opencode"], "args": ["--auto"], "cwd": "/", "folder": "/", "env": {}}
    assert "--auto" in OpenCodeTui.invoke(Setup(**usual, permissions="all")).argv
    with pytest.raises(SwarmError, match="--permissions all"):
        OpenCodeTui.invoke(Setup(**usual, permissions="edits"))
