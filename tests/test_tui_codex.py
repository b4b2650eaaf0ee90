"""Codex's interface: screens and signals as it gave them, and one run with a person's own hook."""

import json
import tomllib
from unittest.mock import Mock, call

import pytest

from tests.support.needs import need
from tests.support.waiting import until
from trio_swarm.engines.base import Setup
from trio_swarm.engines.tui.base import View
from trio_swarm.engines.tui.codex import CodexTui
from trio_swarm.protocol.errors import Code, SwarmError

ID, OTHER_ID = "01a2acf3-e567-70b0-a0aa-7ae3704e3ce4", "01a2acf4-36ee-7fb0-bf76-c9374f49ca39"
READY = f"Ready | {ID[:29]}..."
MARK, RULE = "\u203a", "\x1b[38;5;244m" + "─" * 80
EMPTY = f"\x1b[1m{MARK}\x1b[0m \x1b[2mAsk Codex to do anything\x1b[0m"
FOOTER = "  GPT-6.3-Astra default · /work\n  ← for agents · ? for shortcuts"
TRUST = f"  Trust this folder?\n{MARK} 1. Trust and continue\n  2. Back to Agent Command Center"


def view(above="", box=EMPTY, footer=FOOTER, title=READY, column=2, locked=(ID,)):
    styled = above if box is None else "\n".join([above, RULE, box, RULE, footer])
    files = [f"/home/.codex/thread-writer-locks/{each}.lock" for each in locked]
    cursor = (column, above.count("\n") + 2)
    return View(title, styled, cursor, 1, [], {}, lambda path: None, lambda: files)


def prompt_signal(turn):
    return {"hook_event_name": "UserPromptSubmit", "session_id": ID, "turn_id": turn, "prompt": "p"}


def settings(permissions, own=""):
    setup = Setup(
        command=["codex"],
        args=[],
        cwd="/work",
        folder="/agent",
        env={"HOME": "/home"},
        permissions=permissions,
        read={"/home/.codex/config.toml": own}.get,
    )
    return tomllib.loads("\n".join(word for word in CodexTui.invoke(setup).argv if "=" in word))


@pytest.mark.parametrize(
    ("shown", "sight"),
    [
        (view(), "idle"),
        (view(footer="  ? for shortcuts"), "starting"),
        (view(title=f"Ready | {OTHER_ID[:29]}..."), "starting"),
        (view(TRUST, box=None), "blocked"),
        (view("  This conversation is open in another app   r to retry", box=None), "blocked"),
        (view(footer="  Browsing transcript · esc back"), "blocked"),
        (view(title=f"⠦ Working | {ID[:29]}..."), "busy"),
        (view(box=f"{MARK} half a thought"), "drafting"),
        (view(box="!"), "drafting"),
        (view(column=70), "drafting"),
    ],
)
def test_it_is_idle_only_at_an_empty_input_in_the_conversation_that_was_asked_for(shown, sight):
    assert CodexTui(wanted=ID).see(shown, Mock()) == sight


@pytest.mark.parametrize(
    ("latest", "hooked", "guest"),
    [
        ("• hello\n  Worked for 2s • 11:27", "interrupted", "done"),
        ("▸ Worked for 1s • 11:34\n• hello", "interrupted", "done"),
        ("• hel", "interrupted", "interrupted"),
        ("■ Conversation interrupted - use /feedback", "cancelled", "cancelled"),
        ("■ unexpected status 401 Unauthorized", "failed", "failed"),
    ],
)
def test_a_turn_that_no_hook_ended_is_judged_by_what_follows_its_own_prompt(latest, hooked, guest):
    shown = view(f"{MARK} one\n■ an old error\n  Worked for 1s\n\n{MARK} two\n{latest}")
    for tui, status in (CodexTui(run="t1"), hooked), (CodexTui(is_guest=True), guest):
        tui.went_idle(shown, report := Mock())
        assert report.end_turn.call_args.args[0] == status


def test_a_turn_that_failed_unseen_does_not_get_the_next_ones_ending():
    tui, report = CodexTui(), Mock()
    for turn in "t1", "t1":
        tui.hear(prompt_signal(turn), report)
    report.end_turn.assert_not_called()
    tui.hear(prompt_signal("t2"), report)
    assert report.end_turn.mock_calls == [call("interrupted")]


def test_a_guest_is_followed_into_a_new_conversation_but_not_into_a_subagents():
    tui, report = CodexTui(is_guest=True), Mock()
    tui.see(view(title="work"), report)
    tui.see(view(title="work", locked=[ID, OTHER_ID]), report)
    tui.see(view(title="⠋ work"), report)
    tui.see(view(title="work", locked=[ID, OTHER_ID, ID.replace("e", "f")]), report)
    assert report.conversation.mock_calls == [call(ID), call(OTHER_ID)]


def test_a_guests_prompt_is_confirmed_by_a_turn_too_quick_to_be_seen_busy():
    tui, report, once = CodexTui(is_guest=True), Mock(), f"{MARK} go\n■ refused\n"
    tui.see(view(once), report)
    tui.as_typed("go")
    tui.see(view(once), report)
    report.prompted.assert_not_called()
    tui.see(view(once * 2), report)
    report.prompted.assert_called_once_with(None)


def test_a_prompt_neither_runs_as_a_command_nor_opens_a_menu():
    prompts = ["!ls", "echo $HOME", "read @notes", "/clear"]
    assert [*map(CodexTui().as_typed, prompts)] == [" !ls", "echo $HOME ", "read @notes ", "/clear"]


def test_only_the_interface_is_recognised():
    assert CodexTui.recognises(["node", "/bin/codex", "-p", "review", "resume", ID])
    assert not CodexTui.recognises(["node", "/bin/codex", "-m", "some-model", "exec", "hello"])


def test_permissions_are_never_wider_than_asked_or_than_the_persons_own_sandbox():
    own = 'sandbox_mode = "workspace-write"'
    assert settings("ask", own)["sandbox_mode"] == "read-only"
    assert settings("all")["sandbox_mode"] == "danger-full-access"
    assert "sandbox_mode" not in settings("all", own)
    for refused in ["edits"], ["ask", 'default_permissions = "no-secrets"']:
        with pytest.raises(SwarmError) as raised:
            settings(*refused)
        assert raised.value.code == Code.OPTION_UNSUPPORTED


def test_the_persons_own_hook_waits_for_their_review_and_a_write_is_not_done_unasked(
    machine, model
):
    need("tmux")
    model.install("codex").accept_dialogs(machine)
    theirs = {"Stop": [{"hooks": [{"type": "command", "command": "touch ~/hooked"}]}]}
    (machine.home / ".codex" / "hooks.json").write_text(json.dumps({"hooks": theirs}))
    machine.spawn("RUN: touch made", engine="codex", terminal=True)
    assert "1 hook is new" in machine.reaches(phase="blocked")["requests"][0]["detail"]
    assert machine.statuses() == ["queued"]
    machine.press("Down", "Enter")
    assert (machine.wait()["status"], (machine.work / "made").exists()) == ("done", False)
    until((machine.home / "hooked").exists)
    refusal = machine.swarm("set", "--permissions", "edits", "a", status=1).stderr
    assert ("no `edits` level" in refusal, machine.agent()["permissions"]) == (True, "ask")
