"""What Codex's hooks, failed calls and secret questions leave in the log."""

import json
from unittest.mock import Mock

import pytest

from tests.real_engines.test_codex import Talk, script
from tests.real_engines.test_codex_tui import MARK, hook, storing, view
from tests.support.needs import need
from tests.support.waiting import until
from trio_swarm.engines.base import Answer
from trio_swarm.engines.codex.tui import CodexTui

HALT = """echo '{"continue": false, "stopReason": "Not today."}'"""


@pytest.fixture
def engine(machine, model):
    need("tmux")
    engine = model.install("codex")
    engine.accept_dialogs(machine)
    return engine


def test_in_a_terminal_each_call_is_logged_as_it_really_ended(machine, engine):
    patch = "*** Begin Patch\n*** Update File: missing\n@@\n-old\n+new\n*** End Patch"
    slow = {"cmd": "until test -e gate; do sleep 0.1; done; exit 4", "yield_time_ms": 250}
    machine.spawn(engine="codex", terminal=True, permissions="all")
    for prompt in ("RUN: echo no; exit 3", "RUN: echo yes", engine.write_file("made")):
        assert machine.ask(prompt)["status"] == "done"
    machine.ask(script("apply_patch", patch))
    machine.ask(script("exec_command", slow))
    until(lambda: machine.agent()["background"])
    assert len(machine.events(type="tool.ended")) == 4
    (machine.work / "gate").touch()
    until(lambda: len(machine.events(type="tool.ended")) == 5)
    ended = machine.events(type="tool.ended")
    assert [event["ok"] for event in ended] == [False, True, True, False, False]
    assert [event["output"] for event in ended[:2]] == ["no\n", "yes\n"]
    assert [event["turn"] for event in ended[:4]] == ["t1", "t2", "t3", "t4"]


def test_a_command_whose_status_is_not_stored_is_not_ok():
    tui, report = CodexTui(), storing()
    call = {"tool_name": "Bash", "tool_input": {}, "tool_use_id": "c", "tool_response": "output"}
    for event in ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"):
        tui.hear(hook(event, "t1", **call), report)
    report.tool_ended.assert_called_once_with(
        "c", False, "Codex did not say how this call ended.\noutput"
    )


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
def test_a_hook_that_stops_the_session_at_its_start_refuses_the_prompt(
    machine, model, engine, terminal
):
    engine.add_hook(machine, "SessionStart", HALT)
    machine.spawn("hello", engine="codex", terminal=terminal)
    error = machine.wait()["error"]
    assert error == {"code": "PROMPT_REFUSED", "detail": "A hook refused the prompt: Not today."}
    assert model.prompts() == []


def test_a_hook_that_blocks_a_tool_leaves_the_outcome_to_the_model(machine, engine):
    engine.add_hook(machine, "PreToolUse", "echo Not that. >&2; exit 2")
    machine.spawn("RUN: touch made", engine="codex", permissions="all")
    turn = machine.wait()
    assert (turn["status"], "Not that" in turn["result"]) == ("done", True)


def test_a_guests_refused_prompt_is_read_from_the_screen():
    shown = view(f"{MARK} go\n\n• Blocked by hook\n  └ No secrets,\n    please.\n\n  Worked for 1s")
    CodexTui(is_guest=True).went_idle(shown, report := Mock())
    status, why, _ = report.end_turn.call_args.args
    assert (status, why.detail) == ("failed", "A hook refused the prompt: No secrets, please.")


def test_only_a_question_that_is_marked_secret_is_asked_so():
    talk = Talk()
    questions = [{"id": "a", "question": "Key?", "isSecret": True}, {"id": "b", "question": "Who?"}]
    talk.hear(id=0, method="item/tool/requestUserInput", params={"questions": questions})
    talk.dialogue.answer("0", Answer(allow=True, text="placeholder"), talk)
    assert [(asked[2], asked[-1]) for asked in talk.said("ask")] == [
        ("Key?", True),
        ("Who?", False),
    ]


def test_a_secret_answer_reaches_the_model_and_is_not_logged(machine, model, engine):
    options = [{"label": label, "description": label} for label in ("Skip", "Later")]
    question = {"id": "key", "header": "Key", "question": "Which key?", "options": options}
    machine.spawn(
        "TOOL: request_user_input " + json.dumps({"questions": [question | {"isSecret": True}]}),
        engine="codex",
        model="other-model",
        args=["--enable", "default_mode_request_user_input"],
    )
    (request,) = until(lambda: machine.agent()["requests"])
    machine.swarm("answer", "a", "dummy-passphrase")
    machine.wait()
    assert "dummy-passphrase" in model.requests()[-1]["messages"][-1]["text"]
    # The stand-in repeats it in its reply, which is the model's own doing.
    lines = (machine.folder() / "events.jsonl").read_text().splitlines()
    repeated = [json.loads(line).get("type") for line in lines if "dummy-passphrase" in line]
    assert (request["secret"], set(repeated)) == (True, {"text", "turn.ended"})
