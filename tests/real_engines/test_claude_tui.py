"""What is particular to Claude Code's own interface, on the real one."""

import json

import pytest

from tests.support.needs import need
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def claude(machine, model):
    need("tmux")
    model.install("claude").accept_dialogs(machine)


def own_settings(machine, **settings):
    (machine.home / ".claude").mkdir()
    (machine.home / ".claude" / "settings.json").write_text(json.dumps(settings))


def hooks(**commands):
    return {hook: [{"hooks": [{"type": "command", "command": c}]}] for hook, c in commands.items()}


def test_odd_endings_are_submitted_and_an_unknown_command_is_not_done(machine, model):
    machine.spawn("the path is C:\\", engine="claude", terminal=True)
    assert machine.wait()["result"] == "ECHO: the path is C:\\"
    assert machine.ask("/nosuch fix it")["status"] == "failed"
    assert machine.ask("/exit")["status"] == "done"
    machine.reaches(engine="shell", state="live")
    assert "--shell" in machine.swarm("send", "a", "explain `touch ran`", status=1).stderr


def test_a_stop_that_a_hook_refuses_does_not_end_the_turn(machine):
    once = "test -e ~/once && exit; touch ~/once; sleep 3; echo keep going >&2; exit 2"
    own_settings(machine, hooks=hooks(Stop=once))
    machine.spawn("first try", engine="claude", terminal=True)
    assert machine.wait("t1")["result"] == "NOTED"  # The second reply, not the refused echo.
    assert machine.statuses() == ["done"]


def test_a_prompt_that_is_broken_off_neither_runs_later_nor_gets_the_next_reply(machine, model):
    slow = "test -e ~/once && exit; touch ~/once; sleep 100"
    own_settings(machine, hooks=hooks(UserPromptSubmit=slow))
    machine.spawn("cancelled early", engine="claude", terminal=True)
    until((machine.home / "once").exists)
    machine.swarm("cancel", "a")
    assert machine.ask("next")["result"] == "ECHO: next"
    assert (machine.statuses(), model.prompts()) == (["cancelled", "done"], ["next"])

    machine.send("SLOW: 100")
    machine.shows("tick 1")
    machine.type("instead", enter=False)
    machine.shows("instead")
    machine.press("Escape")
    machine.shows("Interrupted")
    machine.press("Enter")
    until(lambda: machine.statuses()[2:] == ["cancelled", "done"])
    assert machine.turns()[-1]["result"] == "ECHO: instead"


def test_with_no_hooks_the_outcome_comes_from_its_transcript(machine):
    own_settings(machine, disableAllHooks=True)
    machine.spawn("what is an API Error", engine="claude", terminal=True)
    turn = machine.wait()
    assert (turn["status"], turn["result"]) == ("done", "ECHO: what is an API Error")
    assert machine.ask("FAIL: 404")["status"] == "failed"


def test_typed_into_a_terminal_under_a_long_odd_path_its_transcript_is_found(machine):
    (folder := machine.work / ("🛒 " + "shop" * 50)).mkdir()
    machine.spawn(terminal=True, cwd=str(folder))
    machine.reaches(state="live")
    machine.type("claude")
    machine.reaches(engine="claude")
    turn = machine.ask("hello")
    assert (turn["status"], turn["result"]) == ("done", "ECHO: hello")
