"""pi's interface: its screens and signals, and on the real engine what our extension adds."""

from unittest.mock import Mock

import pytest

from tests.support.engines.pi import forget, write_file
from tests.support.needs import need
from trio_swarm.engines.actions import WHOLE_FILE
from trio_swarm.engines.pi.tui import PiTui
from trio_swarm.engines.tui_base import View
from trio_swarm.protocol.errors import Code

RULE = "─" * 40
FOOTER = "/work\n0.0%/128k (auto)    usual"
CURSOR = "\x1b[0;7m"
EDITOR = f"{RULE}\n{CURSOR} \x1b[0m\n{RULE}\n{FOOTER}"
WORKING = f"── ⠼ Working {EDITOR}"
HINTS = " ↑↓ navigate  enter select  escape/ctrl+c cancel"
TRUST = f"{RULE}\n\n Trust project folder?\n → Trust\n\n{HINTS}{CURSOR}\n\n{RULE}"
RED = "\x1b[38;5;1m"
ABORTED = f" {RED}Operation aborted\x1b[39m\n"
FAILED = (
    f" {RED}Error: 401: no\x1b[39m\n"
    " \x1b[2mIf this looks like a pi bug, use /bug to send a report to the developers.\x1b[0m\n"
)
STARTED = {"type": "session_start", "version": "1.10.0", "session": "s"}


def view(styled, title="π - work"):
    row = styled.partition(CURSOR)[0].count("\n")
    return View(title, styled, (0, row), 1, ["pi"], {}, lambda _: None, list)


def after(*signals):
    tui, report = PiTui(), Mock()
    for signal in signals:
        tui.hear({"type": signal} if isinstance(signal, str) else signal, report)
    return tui, report


def reply(stop):
    return {"type": "message_end", "message": {"stopReason": stop, "content": []}}


@pytest.mark.parametrize(
    ("signals", "screen", "sight"),
    [
        ([], EDITOR, "starting"),
        ([], TRUST, "blocked"),
        ([STARTED], f"{HINTS}\n{EDITOR}", "idle"),
        ([STARTED], f"{RULE}\nhalf{CURSOR}\n{RULE}", "drafting"),
        ([STARTED], f"{RULE}\nhalf\n{CURSOR}\n{RULE}", "drafting"),
        ([STARTED], f"{RULE}\n\n Resume Session\n> {CURSOR}\n{RULE}", "blocked"),
        ([STARTED], f"{RULE}\n Session Tree\n Type to search:{CURSOR}\n{RULE}", "blocked"),
        ([STARTED], "an external editor", "blocked"),
        ([STARTED, "ui_prompt_start"], EDITOR, "blocked"),
        ([STARTED, "agent_start"], EDITOR, "busy"),
        ([STARTED, "agent_start", "abandoned"], EDITOR, "idle"),
        ([STARTED, "session_shutdown"], EDITOR, "starting"),
    ],
)
def test_it_is_idle_only_with_our_extension_loaded_and_an_empty_editor(signals, screen, sight):
    tui, report = after(*signals)
    assert tui.see(view(screen), report) == sight


@pytest.mark.parametrize(
    ("stops", "aborted", "status"),
    [
        (["error", "stop"], False, "done"),
        (["toolUse"], True, "cancelled"),
        (["error"], False, "failed"),
        (["length"], False, "failed"),
        ([], False, "failed"),
    ],
)
def test_a_run_ends_as_its_last_reply_did(stops, aborted, status):
    settled = {"type": "agent_settled", "aborted": aborted}
    _, report = after(STARTED, "agent_start", *map(reply, stops), settled)
    assert [call.args[0] for call in report.end_turn.call_args_list] == [status]


def test_a_prompt_that_never_became_a_run_is_not_done():
    tui, report = after(STARTED, {"type": "input", "text": "hi"})
    tui.went_idle(view(EDITOR), report)
    report.end_turn.assert_called_with("interrupted")
    tui.went_idle(view(f" {RED}Error: No API key found.\x1b[39m\n{EDITOR}"), report)
    assert report.end_turn.call_args.args[1].code == Code.CREDENTIAL_REQUIRED


@pytest.mark.parametrize(
    ("transcript", "status"),
    [
        (ABORTED, "cancelled"),
        (FAILED, "failed"),
        (f"{FAILED}{ABORTED} hi\n ECHO: hi\n", "done"),
        (" Error: is how this reply begins\n", "done"),
        (" ↓ Jump to latest message\n", "interrupted"),
    ],
)
def test_a_guests_turn_is_read_from_the_screen(transcript, status):
    tui, report = PiTui(is_guest=True), Mock()
    assert tui.see(view(EDITOR, title="host"), report) == "starting"
    assert [tui.see(view(each), report) for each in (WORKING, EDITOR)] == ["busy", "idle"]
    report.prompted.assert_called_once_with(None)
    tui.went_idle(view(transcript + EDITOR), report)
    assert report.end_turn.call_args.args[0] == status


def test_prompts_arrive_whole_edits_are_gated_and_a_lost_conversation_is_announced(machine, model):
    need("tmux")
    model.install("pi")
    machine.configure("[restore]\nsettle = 0.5")
    machine.spawn("a\ttab, and c:\\", engine="pi", terminal=True)
    assert machine.wait()["result"] == "ECHO: a\ttab, and c:\\"

    machine.send(write_file("first"))
    machine.shows("allow all edits")
    assert "content: written" in machine.screen()
    machine.press("Down", "Enter")
    machine.wait()
    diff = machine.events(type="tool.started")[0]["diff"]
    assert diff == f"--- first\n+++ first\n{WHOLE_FILE}\n+written\n"
    machine.ask(write_file("second"))
    machine.send(write_file("../outside"))
    machine.shows("path: ../outside")
    machine.reaches(phase="blocked")
    machine.swarm("cancel", "a")
    assert machine.statuses() == ["done", "done", "done", "cancelled"]
    assert {path.name for path in machine.work.iterdir()} == {"first", "second"}
    assert not (machine.root / "outside").exists()

    machine.cut_power()
    forget(machine)
    machine.send("RECALL")
    assert "pi has no conversation" in machine.reaches(state="held")["reason"]["detail"]
    assert machine.statuses()[-1] == "queued"
