"""Codex's interface: screens, signals and records as it gave them, and one run of the real one."""

import json
import tomllib
from dataclasses import replace
from unittest.mock import Mock, call

import pytest

from tests.support.needs import need
from tests.support.waiting import until
from trio_swarm.engines.base import Setup
from trio_swarm.engines.codex.tui import CodexTui
from trio_swarm.engines.tui_base import View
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


def hook(event, turn, **more):
    ids = {"session_id": ID, "turn_id": turn, "transcript_path": "/rollout"}
    return (
        {"hook_event_name": event, "prompt": "p", "last_assistant_message": "so far"} | ids | more
    )


def storing(*events):
    """A report through which a rollout with these events is read."""
    lines = "\n".join(json.dumps({"payload": event}) for event in events)
    return Mock(read=lambda path, from_end=False: lines)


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
        (view(footer="  ← for agents · Side from main thread · ^/ to switch"), "blocked"),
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
        tui.went_idle(shown, report := storing())
        assert report.end_turn.call_args.args[0] == status


STARTED, COMPLETE = ({"type": kind, "turn_id": "t1"} for kind in ("task_started", "task_complete"))
REFUSED = COMPLETE | {"error": {"message": "unexpected status 401"}}


@pytest.mark.parametrize(
    ("has_stopped", "stored", "status"),
    [
        (False, [], "interrupted"),
        (True, [], "done"),
        (True, [STARTED, REFUSED], "failed"),
        (False, [STARTED, COMPLETE | {"turn_id": "the review's"}], "done"),
        (
            False,
            [STARTED, STARTED | {"turn_id": "t2"}, COMPLETE | {"turn_id": "t2"}],
            "interrupted",
        ),
    ],
)
def test_a_turn_that_ended_unseen_gets_its_own_ending(has_stopped, stored, status):
    tui, report = CodexTui(), storing(*stored)
    for event in ["UserPromptSubmit"] * 2 + ["Stop"] * has_stopped:
        tui.hear(hook(event, "t1"), report)
    report.end_turn.assert_not_called()
    tui.hear(hook("UserPromptSubmit", "t2"), report)
    assert [each.args[0] for each in report.end_turn.mock_calls] == [status]


def test_a_stop_that_is_heard_after_the_end_was_read_begins_no_turn():
    tui, report = CodexTui(), storing(STARTED, COMPLETE | {"last_agent_message": "so far"})
    tui.hear(hook("UserPromptSubmit", "t1"), report)
    tui.caught_up(report)
    report.end_turn.assert_not_called()  # Signals of its tool calls may be on their way too.
    tui.went_idle(view(), report)
    tui.hear(hook("Stop", "t1"), report)
    assert report.mock_calls[2:] == [call.text("so far"), call.end_turn("done", None, "so far")]


def test_a_side_chat_is_neither_a_turn_nor_the_conversation():
    tui, report = CodexTui(), storing({"thread_source": "tui_side_chat"})
    for event in "UserPromptSubmit", "Stop":
        tui.hear(hook(event, "t1"), report)
    assert report.mock_calls == []


def test_running_commands_and_subagents_are_background_work_also_until_one_fails():
    tui, shown = CodexTui(), view("  1 background terminal running · /ps to view\n")
    tui.hear(hook("UserPromptSubmit", "t1", agent_id="s"), Mock())
    tui.see(shown, report := storing(STARTED))
    report.background.assert_called_with(["1 background terminal", "Subagent s"])
    tui.see(view(), report := storing(STARTED, REFUSED))
    report.background.assert_called_with([])


def test_a_command_has_failed_only_if_an_error_came_last():
    assert CodexTui().complaint(view("• hi\n■ status 401")) == "■ status 401"
    assert CodexTui().complaint(view("■ status 401\n• Fork created.")) is None


def test_a_guest_is_followed_into_a_new_conversation_but_not_into_a_subagents():
    tui, report = CodexTui(is_guest=True), Mock()
    tui.see(view(title="work"), report)
    tui.see(view(title="⠋ work"), report)  # It spins for `/clear` too.
    tui.see(view(title="work", locked=[ID, OTHER_ID]), report)
    tui.see(view(f"{MARK} go", title="work", locked=[ID, OTHER_ID, ID.replace("e", "f")]), report)
    assert report.conversation.mock_calls == [call(ID), call(OTHER_ID)]


def test_a_guest_is_in_the_conversation_that_it_last_used_however_much_went_unseen():
    tui, report = CodexTui(is_guest=True), Mock()

    def see(latest_runs):
        ends = {
            f"/rollout-{each}.jsonl": json.dumps({"payload": {"type": "task_complete"} | run})
            for each, run in latest_runs.items()
        }
        shown = view(f"{MARK} go", title="work", locked=latest_runs)
        files = [*shown.open_files(), *ends]
        tui.see(replace(shown, open_files=lambda: files, read_end=ends.get), report)

    see({ID: {"turn_id": "01a2b1"}, OTHER_ID: {"turn_id": "01a2b2"}})
    see({ID: {"turn_id": "01a2b1"}, OTHER_ID: {"turn_id": "01a2b2"}})
    see({ID: {"turn_id": "01a2b3"}, OTHER_ID: {"turn_id": "01a2b2"}})
    assert report.conversation.mock_calls == [call(OTHER_ID), call(ID)]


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


def test_the_persons_own_hook_is_reviewed_and_obeyed_and_a_subagent_never_gets_our_prompts(
    machine, model
):
    need("tmux")
    model.install("codex").accept_dialogs(machine)
    once = "test -e ~/once && exit; touch ~/once; sleep 1; echo keep going >&2; exit 2"
    theirs = {"Stop": [{"hooks": [{"type": "command", "command": once}]}]}
    (machine.home / ".codex" / "hooks.json").write_text(json.dumps({"hooks": theirs}))
    machine.spawn("RUN: touch made", engine="codex", terminal=True, model="other-model")
    assert "1 hook is new" in machine.reaches(phase="blocked")["requests"][0]["detail"]
    assert machine.statuses() == ["queued"]
    machine.press("Down", "Enter")
    first = machine.wait("t1")
    assert ("keep going" in first["result"], (machine.work / "made").exists()) == (True, False)
    assert machine.ask("/review look")["result"] == "ECHO: look"
    assert machine.statuses() == ["done", "done"]
    refusal = machine.swarm("set", "--permissions", "edits", "a", status=1).stderr
    assert ("no `edits` level" in refusal, machine.agent()["permissions"]) == (True, "ask")

    gate = machine.root / "gate"
    machine.ask("TOOL: multi_agent_v1.spawn_agent " + json.dumps({"message": f"GATE: {gate}"}))
    until(lambda: machine.agent()["background"])
    gate.touch()
    machine.reaches(background=[])
    machine.press("M-Right")
    assert machine.reaches(phase="blocked")["conversation"] == first["conversation"]
