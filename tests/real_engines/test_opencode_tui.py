"""What is particular to OpenCode's own interface."""

from unittest.mock import Mock, call

import pytest

from tests.support.needs import need
from trio_swarm.engines.actions import WHOLE_FILE
from trio_swarm.engines.base import Setup
from trio_swarm.engines.opencode.tui import OpenCodeTui
from trio_swarm.engines.tui_base import View
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason

APPROVAL = """\
     ▣  Build · usual-model
  ┃
  ┃  △ Permission required
  ┃    # Shell command
  ┃
  ┃  $ touch x
  ┃
  ┃   Allow once   Allow always   Reject             ctrl+f fullscreen  ⇆ select  enter confirm
"""
PALETTE = "          Commands                         esc\n\n          Search"
MENU = "  ┃ /new          New session          ┃\n  ┃ /diff         Open diff viewer     ┃"


def view(above="", typed="", mode="Build · usual-model standin", below="", **fields):
    rows = [f"  ┃  {row:40}a sidebar" for row in ("", typed, "", mode)]
    lines = [*above.split("\n"), *rows, "  ╹" + "▀" * 37, f"   {below}   ctrl+p commands"]
    column = 5 + len(typed) * (not typed.startswith("Ask anything"))
    usual = {"title": "OpenCode", "styled": "\n".join(lines), "argv": ["opencode"]}
    usual |= {"cursor": (column, len(lines) - 5), "pid": 1, "env": {}}
    return View(**usual | fields, read=lambda path: None, open_files=list)


@pytest.mark.parametrize(
    ("shown", "sight"),
    [
        (view(), "idle"),
        (view(typed='Ask anything… "Fix broken tests"'), "idle"),
        (view(above="     It says esc interrupt while it works."), "idle"),
        (view(typed="half a thought"), "drafting"),
        (view(mode="Shell"), "drafting"),
        (view(cursor=(30, 0)), "drafting"),
        (view(below="⬝⬝⬝⬝⬝■■■  esc interrupt"), "busy"),
        (view(above=PALETTE), "blocked"),
        (view(styled=APPROVAL), "blocked"),
    ],
)
def test_a_guest_is_idle_only_with_the_cursor_in_an_empty_prompt(shown, sight):
    assert OpenCodeTui(is_guest=True, sight="idle").see(shown, Mock()) == sight


def test_one_of_ours_is_starting_until_its_plugin_speaks():
    tui = OpenCodeTui()
    assert tui.see(view(), Mock()) == "starting"
    tui.hear({"event": "state", "sight": "idle"}, Mock())
    assert tui.see(view(), Mock()) == "idle"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (" · 4.8s", "done"),
        (" · 1m 3s", "done"),
        (" · interrupted", "cancelled"),
        ("", "interrupted"),
    ],
)
def test_a_guests_turn_is_done_only_if_it_was_timed(ending, status):
    report, foot = Mock(), "     ▣  Build · usual-model"
    OpenCodeTui(is_guest=True).went_idle(view(f"{foot} · 342ms\n{foot}{ending}"), report)
    report.end_turn.assert_called_once_with(status)


def test_a_guests_conversation_is_the_one_in_its_arguments_until_the_title_changes():
    tui, report = OpenCodeTui(is_guest=True), Mock()
    for title in ("OC | Kiwis", "OC | Kiwis", "OpenCode", "OC | Plums"):
        tui.see(view(title=title, argv=["opencode", "-s", "ses_1"]), report)
    assert report.mock_calls == [call.conversation("ses_1"), call.left_conversation()]


LOG_IN = "Log in with `opencode auth login`, or check the key. Then send the prompt again."


@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        ({"finish": "stop"}, ["done"]),
        ({"finish": "tool-calls"}, ["interrupted"]),
        ({"finish": "tool-calls", "wasAborted": True}, ["cancelled"]),
        ({"error": {"name": "MessageAbortedError"}}, ["cancelled"]),
        (
            {"error": {"name": "APIError", "message": "Bad key", "status": 401}},
            ["failed", Reason(Code.CREDENTIAL_REQUIRED, f"Bad key\n{LOG_IN}")],
        ),
    ],
)
def test_a_turn_is_done_only_if_the_model_finished(end, outcome):
    OpenCodeTui().hear({"event": "end", **end}, report := Mock())
    report.end_turn.assert_called_once_with(*outcome)


def test_enter_is_pressed_again_only_for_the_very_command_that_was_sent():
    tui = OpenCodeTui()
    assert tui.awaits_enter(view(MENU, typed="/new"), "/new")
    assert not tui.awaits_enter(view(MENU, typed="/ne"), "/ne")
    assert not tui.awaits_enter(view(typed="/new and a person's words"), "/new")


def test_a_prompt_neither_quits_nor_opens_a_menu():
    typed = [OpenCodeTui().as_typed(prompt) for prompt in ("quit", "read @a.py", "mail a@b")]
    assert typed == ["quit.", "read @a.py ", "mail a@b"]


@pytest.mark.parametrize(
    ("env", "args"),
    [({"OPENCODE_PURE": "1"}, []), ({}, ["--pure"]), ({"OPENCODE_TUI_CONFIG": "/mine.json"}, [])],
)
def test_a_launch_with_no_room_for_the_plugin_is_refused(env, args):
    setup = Setup(command=["opencode"], args=args, cwd="/", folder="/", env=env, permissions="ask")
    with pytest.raises(SwarmError, match="no way to"):
        OpenCodeTui.invoke(setup)


def test_permissions_and_the_model_hold_in_a_resumed_conversation(machine, model):
    need("tmux")
    engine = model.install("opencode")
    engine.accept_dialogs(machine)
    machine.configure("[restore]\nsettle = 0.5")
    inside, guarded = machine.work / "inside", machine.work / ".git" / "config"
    machine.spawn(engine.write_file(inside), engine="opencode", terminal=True, permissions="edits")
    first = machine.wait()
    assert (first["status"], inside.exists()) == ("done", True)
    diff = machine.events(type="tool.started")[0]["diff"]
    assert diff.endswith(f"{inside}\n{WHOLE_FILE}\n+written\n")
    machine.send(engine.write_file(guarded))
    assert machine.reaches(phase="blocked")["requests"][0]["kind"] == "approval"
    machine.swarm("cancel", "a")
    assert (machine.wait()["status"], guarded.exists()) == ("cancelled", False)

    machine.call("agent.update", agent="a", model="standin/other-model", permissions="all")
    last = machine.ask("RUN: touch made")
    assert (last["conversation"], (machine.work / "made").exists()) == (first["conversation"], True)
    assert model.requests()[-1]["model"] == "other-model"
    assert "was changed" not in str(model.requests())
    assert "cut off" in machine.ask("CUT: half")["error"]["detail"]
