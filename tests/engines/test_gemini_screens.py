"""What Gemini's screens and transcript records mean. They are cut down from real ones."""

from unittest.mock import Mock

import pytest

from tests.support.needs import need
from trio_swarm.engines.base import Setup
from trio_swarm.engines.gemini.tui import GeminiTui
from trio_swarm.engines.tui_base import View
from trio_swarm.protocol.errors import SwarmError

READY, WORKING = "◇  Ready (work)", "✦  Working… (work)"
INFO = "\N{INFORMATION SOURCE}"
TRUST = " ╭────\n │ Do you trust the files in this folder?\n │ ● 1. Trust folder (work)\n ╰────"


def boxed(line):
    return f"{'▄' * 20}\n{line}\n{'▀' * 20}\n"


def composer(line=" >   Type your message or @path/to/file"):
    return f"{'─' * 20}\n Shift+Tab to accept edits\n{boxed(line)} workspace (/directory)\n"


def view(screen, title=READY):
    return View(title, screen, (0, 0), 1, [], {}, lambda _: None, list)


def setup(permissions):
    return Setup(command=["gemini"], args=[], cwd="/", folder="/", env={}, permissions=permissions)


@pytest.mark.parametrize(
    ("screen", "title", "sight"),
    [
        ("", "", "starting"),
        (TRUST, READY, "blocked"),
        (boxed(" > /model") + "╭────\n│ > To use a specific model\n╰────", READY, "blocked"),
        (composer(), READY, "idle"),
        (composer().replace("▄", "").replace("▀", ""), READY, "idle"),
        (composer(), WORKING, "busy"),
        (" ⠹ Thinking... (esc to cancel, 0s)\n" + composer(), "", "busy"),
        (composer(" > Type your message or @path/to/file"), READY, "drafting"),
        (composer(" !   Type your shell command"), READY, "drafting"),
    ],
)
def test_it_is_idle_only_at_an_empty_input_for_prompts(screen, title, sight):
    assert GeminiTui(is_guest=True).see(view(screen, title), Mock()) == sight


def test_the_command_above_its_list_of_sessions_is_not_taken_for_a_draft():
    shown = view(boxed(" > /resume") + " Chat Sessions (3 total)\n Navigate: ↑/↓")
    assert GeminiTui(has_started=True).see(shown, Mock()) == "blocked"


def test_it_is_starting_until_it_has_named_its_conversation():
    assert GeminiTui().see(view(composer()), Mock()) == "starting"


REPLY = {"type": "gemini", "id": "m", "content": "so far"}
CALL = {"id": "c", "name": "run_shell_command", "args": {"command": "ls"}, "status": "scheduled"}


@pytest.mark.parametrize(
    ("records", "status"),
    [
        ([REPLY], "done"),
        ([], "interrupted"),
        ([REPLY, REPLY | {"toolCalls": [CALL]}], "interrupted"),
        ([{"type": "info", "content": "Request cancelled."}, REPLY], "cancelled"),
        ([REPLY, {"type": "error", "content": "[API Error: 400]"}], "failed"),
        ([REPLY, {"type": "info", "content": "Response truncated due to token limits."}], "failed"),
    ],
)
def test_a_turn_is_done_only_if_a_whole_reply_came_last(records, status):
    tui, report = GeminiTui(), Mock()
    prompt = {"type": "user", "content": [{"text": "go"}]}
    for signal in (prompt, {"title": WORKING}, *records, {"title": READY}):
        tui.hear(signal, report)
    tui.went_idle(view(composer()), report)
    assert report.end_turn.call_args_list[0].args[0] == status


@pytest.mark.parametrize(
    ("shown", "status"),
    [
        ("✦ ECHO: go\n", "done"),
        (f"✦ tick 0\n{INFO} Request cancelled.\n", "cancelled"),
        (f"✕ [API Error:\n  400]\n{INFO} This request failed.\n", "failed"),
        ("", "interrupted"),
    ],
)
def test_a_guests_quick_turn_is_read_from_the_screen(shown, status):
    tui, report = GeminiTui(is_guest=True), Mock()
    earlier = boxed(" > one") + "✦ ECHO: one\n"
    tui.see(view(earlier + composer(" > go")), report)
    tui.see(after := view(earlier + boxed(" > go") + shown + composer()), report)
    report.prompted.assert_called_once()
    tui.went_idle(after, report)
    assert report.end_turn.call_args.args[0] == status


def test_a_command_has_failed_if_an_error_follows_it():
    shown = view(boxed(" > /compress") + "✕ Failed to compress\n" + composer())
    assert GeminiTui().complaint(shown) == "✕ Failed to compress"


def test_edits_is_refused_rather_than_widened_and_no_folder_is_trusted_for_the_person():
    with pytest.raises(SwarmError, match="auto_edit"):
        GeminiTui.invoke(setup("edits"))
    assert "GEMINI_CLI_TRUST_WORKSPACE" not in GeminiTui.invoke(setup("all")).env


def test_trusting_the_folder_restarts_it_and_the_waiting_prompt_then_runs(machine, model):
    need("tmux")
    model.install("gemini")
    machine.spawn("RUN: echo hi", engine="gemini", terminal=True, permissions="all")
    machine.shows("Do you trust")
    machine.reaches(state="starting", phase="blocked")
    machine.press("Enter")
    assert machine.wait()["status"] == "done"
    assert (model.prompts(), machine.notices()) == (["RUN: echo hi"], [])


def test_a_resumed_launch_has_not_started_until_its_history_is_loaded():
    tui = GeminiTui.open(Mock(conversation="c"), Mock())
    for is_resumed in (False, True):
        tui.hear({"conversation": "c", "isResumed": is_resumed}, Mock())
        assert tui.has_started == is_resumed
