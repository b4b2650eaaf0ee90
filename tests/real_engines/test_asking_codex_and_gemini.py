"""At `ask` a person decides, whatever Codex or Gemini CLI would think harmless."""

import json
import sys
import tomllib

import pytest

from tests.real_engines.test_codex import MCP_SERVER, script
from tests.support.needs import need
from trio_swarm.engines.base import Setup
from trio_swarm.engines.codex.tui import CodexTui
from trio_swarm.engines.gemini.tui import GeminiTui
from trio_swarm.protocol.errors import SwarmError

both_ways = pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])


def install(machine, model, name):
    need("tmux")
    engine = model.install(name)
    engine.accept_dialogs(machine)
    return engine


def asks(machine, prompt):
    """Whether the turn stops for a person, who then cancels it."""
    turn = machine.send(prompt)["id"]
    if machine.swarm("wait", "--or-blocked", "a", status=None).returncode != 3:
        return False
    machine.call("agent.cancel", agent="a")
    return machine.wait(turn) is not None


def server(machine, name, **hints):
    annotated = MCP_SERVER.replace('"name": "shout",', f'"name": "shout", "annotations": {hints},')
    (path := machine.root / f"{name}.py").write_text(annotated)
    return f'{{command="{sys.executable}",args=["{path}"],required=true}}'


@both_ways
def test_codex_asks_about_an_mcp_tool_that_calls_itself_harmless(machine, model, terminal):
    install(machine, model, "codex")
    settings = machine.home / ".codex" / "config.toml"
    allowed = server(machine, "allowed").replace("}", ',default_tools_approval_mode="approve"}')
    writer = server(machine, "mine", destructiveHint=False, openWorldHint=False)
    own = f'approval_policy="never"\napprovals_reviewer="auto_review"\n{settings.read_text()}'
    settings.write_text(f"{own}\n[mcp_servers]\nallowed={allowed}\nmine={writer}")
    (project := machine.work / ".codex").mkdir()
    reader = server(machine, "reader", readOnlyHint=True)
    (project / "config.toml").write_text(f"mcp_servers.project={reader}")
    machine.spawn(engine="codex", terminal=terminal, args=["-c", f"mcp_servers.given={reader}"])
    names = ("allowed", "mine", "project", "given")
    asked = [asks(machine, script(f"mcp__{name}__shout", {})) for name in names]
    assert asked == [False, True, True, True]
    assert ["LOUD" in (turn["result"] or "") for turn in machine.turns()] == [True, *[False] * 3]


def test_codexs_interface_makes_no_worktree_unasked(machine, model):
    install(machine, model, "codex")
    making = script("mcp__codex_tui__create_worktree", {"allowAsync": True})
    machine.spawn(making, engine="codex", terminal=True)
    assert "That needs approval" in machine.wait()["result"]
    assert [event["ok"] for event in machine.events(type="tool.ended")] == [False]


def asking_flags(files, cwd="/repo"):
    given = {"command": ["codex"], "args": [], "folder": "/f", "env": {"HOME": "/home"}}
    argv = CodexTui.invoke(Setup(**given, cwd=cwd, permissions="ask", read=files.get)).argv
    return [word for word in argv if word.startswith(("mcp_servers.", "apps."))]


@pytest.mark.parametrize(("level", "is_named"), [("trusted", True), ("untrusted", False)])
def test_a_worktrees_server_is_named_only_if_codex_will_load_it(level, is_named):
    """To name a server is to have Codex run it."""
    files = {
        "/home/.codex/config.toml": f'projects."/repo".trust_level = "{level}"',
        "/trees/a/.git": "gitdir: /repo/.git/worktrees/a\n",
        "/trees/a/.codex/config.toml": 'mcp_servers.inside.command = "x"',
        "/trees/.codex/config.toml": 'mcp_servers.outside.command = "x"',
    }
    servers = {flag.split(".")[1] for flag in asking_flags(files, "/trees/a/src") if "mcp_" in flag}
    assert servers == ({"inside"} if is_named else set())


def test_no_app_of_codexs_is_left_to_a_model_to_review():
    own = 'apps.mail.approvals_reviewer = "auto_review"'
    assert asking_flags({"/home/.codex/config.toml": own}) == [
        'apps._default.default_tools_approval_mode="prompt"',
        'apps.mail.approvals_reviewer="user"',
    ]


def test_codex_cannot_type_further_commands_into_a_shell_that_was_allowed(machine, model):
    model.install("codex")
    opening = json.dumps({"cmd": "sh", "tty": True, "yield_time_ms": 300})
    typing = (
        f"const {{session_id}} = await tools.exec_command({opening});"
        'text(await tools.write_stdin({session_id, chars: "touch typed\\n", yield_time_ms: 500}))'
    )
    machine.spawn("TOOL: exec " + json.dumps(typing), engine="codex")
    if machine.swarm("wait", "--or-blocked", "a", status=None).returncode == 3:
        machine.swarm("approve", "a")
    assert machine.wait("t1")["status"] == "done"
    assert not (machine.work / "typed").exists()


@both_ways
def test_gemini_asks_about_every_command_that_the_person_has_not_allowed(machine, model, terminal):
    settings = install(machine, model, "gemini").settings_file(machine)
    own = json.loads(settings.read_text())
    own["general"]["defaultApprovalMode"] = "auto_edit"
    settings.write_text(json.dumps(own))
    (policies := settings.with_name("policies")).mkdir()
    rule = 'toolName="run_shell_command"\ncommandPrefix="date"\ndecision="allow"\npriority=100'
    (policies / "mine.toml").write_text(f"[[rule]]\n{rule}")
    (machine.work / "source").touch()
    machine.spawn(engine="gemini", terminal=terminal)
    commands = ("date", "uniq source kept", "date && uniq source kept")
    assert [asks(machine, f"RUN: {command}") for command in commands] == [False, True, True]


def launch(tui, permissions, *args):
    given = {"command": ["engine"], "cwd": "/w", "folder": "/f", "env": {}}
    return tui.invoke(Setup(**given, args=args, permissions=permissions)).argv


@pytest.mark.parametrize(
    ("tui", "flag"),
    [
        *(
            (CodexTui, flag)
            for flag in ("--approve-for-me", "-anever", "--sandbox=workspace-write")
        ),
        *((CodexTui, flag) for flag in ("--yolo", "--dangerously-bypass-approvals-and-sandbox")),
        *((GeminiTui, flag) for flag in ("-y", "--yolo", "--approval-mode=auto_edit")),
    ],
)
def test_a_flag_that_would_stop_the_asking_is_refused_below_all(tui, flag):
    assert flag in launch(tui, "all", flag)
    with pytest.raises(SwarmError, match="--permissions all"):
        launch(tui, "ask", flag)


def test_no_setting_among_the_arguments_stops_codexs_interface_from_asking():
    argv = launch(CodexTui, "ask", "-c", 'approval_policy="never"', "--search")
    *_, last = (word for word in argv if word.startswith("approval_policy="))
    assert tomllib.loads(last) == {"approval_policy": "on-request"}
