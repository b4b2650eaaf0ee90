"""What Gemini CLI ends as a usual turn, though it is none."""

import json
from unittest.mock import Mock

import pytest

from tests.support.needs import need
from tests.support.waiting import until
from trio_swarm.engines.gemini.tui import GeminiTui
from trio_swarm.engines.tui_base import View


def test_a_hook_before_the_model_fails_the_turn_and_one_that_asks_for_more_does_not(machine, model):
    engine = model.install("gemini")
    engine.accept_dialogs(machine)
    refuse = "if test -e ~/closed; then echo Closed. >&2; exit 2; fi"
    engine.add_hook(machine, "BeforeModel", refuse)
    engine.add_hook(machine, "AfterAgent", "if rm ~/again 2>&-; then echo More. >&2; exit 2; fi")
    machine.spawn(engine="gemini", permissions="all")
    (machine.home / "again").touch()
    again = machine.ask("hello")
    assert (again["status"], again["result"].endswith("ECHO: More.")) == ("done", True)
    errors = [machine.ask(prompt)["error"] for prompt in ("RUN: touch ~/closed", "hello")]
    assert errors == [
        {"code": "ENGINE_ERROR", "detail": "A hook stopped the turn: Closed."},
        {"code": "PROMPT_REFUSED", "detail": "A hook refused the prompt: Closed."},
    ]


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
def test_a_hook_that_stops_after_a_whole_reply_does_not_take_it_back(machine, model, terminal):
    if terminal:
        need("tmux")
    engine = model.install("gemini")
    engine.accept_dialogs(machine)
    stop = """echo '{"continue": false, "stopReason": "Enough."}'"""
    engine.add_hook(machine, "AfterAgent", stop)
    engine.add_hook(machine, "AfterTool", stop)
    machine.spawn("hello", engine="gemini", permissions="all", terminal=terminal)
    turn = machine.wait()
    assert (turn["status"], turn["result"]) == ("done", "ECHO: hello")
    if terminal:
        assert machine.ask("RUN: true")["status"] == "failed"


def test_a_failed_command_fails_and_a_cut_reply_keeps_its_conversation(machine, model):
    model.install("gemini")
    machine.spawn("/extensions install", engine="gemini")
    assert machine.wait()["error"]["detail"].startswith("Usage: ")
    cut = machine.ask("LIMIT: half")
    assert ("output limit" in cut["error"]["detail"], cut["result"]) == (True, "half")
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.ask("RECALL")["result"] == "RECALL: LIMIT: half"


def test_behind_a_launcher_it_still_works_and_a_notice_says_what_is_lost(machine, model):
    model.install("gemini")
    (launcher := machine.root / "launcher.js").write_text(
        'require("child_process").spawnSync("gemini", process.argv.slice(2), {stdio: "inherit"})'
    )
    machine.configure(f"[engines.gemini]\ncommand = {json.dumps(['node', str(launcher)])}")
    machine.spawn("hello", engine="gemini")
    turn = machine.wait()
    assert (turn["result"], turn["usage"]["input_tokens"]) == ("ECHO: hello", 100)
    assert "cannot be watched" in until(machine.notices)[0]
    assert machine.ask("CUT: half")["status"] == "failed"


def test_a_guests_cut_reply_is_read_from_the_line_above_it():
    cut = "\u2139 ⚠️  Response truncated due to token limits.\n\n✦ half\n"
    for shown, status in (cut, "failed"), (f"{cut}\n✦ and the rest\n", "done"):
        view = View("", f" > go\n\n{shown}\n{'─' * 20}", (0, 0), 1, [], {}, lambda path: None, list)
        GeminiTui(is_guest=True).went_idle(view, report := Mock())
        assert report.end_turn.call_args.args[0] == status


def test_a_guests_refused_prompt_is_read_from_the_screen():
    screen = " > go\n\n⚠  Agent execution blocked: No secrets.\n\n" + "─" * 20
    view = View("", screen, (0, 0), 1, [], {}, lambda path: None, list)
    GeminiTui(is_guest=True).went_idle(view, report := Mock())
    status, why = report.end_turn.call_args.args
    assert (status, why.detail) == ("failed", "A hook refused the prompt: No secrets.")
