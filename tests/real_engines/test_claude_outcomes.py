"""Turns that Claude Code calls a success, or a plain error, and that are neither."""

import pytest

from tests.support import claude_cases
from tests.support.claude_cases import define, hooks, own_settings, tool
from tests.support.waiting import until

terminal, start = claude_cases.terminal, claude_cases.start
headless_only = pytest.mark.parametrize("terminal", [False], ids=["headless"])


def failure(turn):
    assert turn["status"] == "failed", turn
    return turn["error"]["code"], turn["error"]["detail"]


def test_a_skill_whose_inline_command_fails_is_not_done(machine, model, start):
    define(machine, "skills/tidy/SKILL.md", "Status: !`false`\nTidy up.")
    define(machine, "skills/fine/SKILL.md", "Status: !`echo clean`\nTidy up.")
    start("/tidy")
    code, detail = failure(machine.wait())
    assert (code, model.requests()) == ("PROMPT_REFUSED", [])
    assert "!`false`" in detail
    assert "Status: clean" in machine.ask("/fine")["result"]


@headless_only
def test_a_job_that_runs_that_skill_has_a_failed_run(machine, start):
    define(machine, "skills/tidy/SKILL.md", "Status: !`false`\nTidy up.")
    start()
    machine.swarm("job", "add", "nightly", "--cron", "0 0 1 1 *", "--agent", "a", "/tidy")
    machine.swarm("job", "run", "nightly", status=None)
    until(lambda: "failed" in machine.swarm("job", "history", "nightly").stdout)


def test_a_local_command_that_fails_or_is_not_available_is_not_done(machine, start):
    own_settings(machine, hooks=hooks(PreCompact="echo not now >&2; exit 2"))
    start("hello")
    assert failure(machine.ask("/compact"))[0] == "ENGINE_ERROR"
    assert "isn't available" in failure(machine.ask("/advisor x"))[1]


@headless_only
def test_a_skill_that_runs_as_a_subagent_fails_when_its_model_does(machine, start):
    define(machine, "skills/apart/SKILL.md", "$ARGUMENTS", context="fork")
    start("/apart hello")
    assert machine.wait()["status"] == "done"
    assert failure(machine.ask("/apart FAIL: 404"))[0] == "ENGINE_ERROR"
    assert failure(machine.ask("/apart FAIL: credit"))[0] == "CREDENTIAL_REQUIRED"


@headless_only
def test_but_not_when_one_of_its_commands_does(machine, start):
    """Claude makes a task of a command that runs for some seconds, and reports how that ended."""
    define(machine, "skills/apart/SKILL.md", "$ARGUMENTS", context="fork")
    start("/apart RUN: sleep 4; echo GET /login is broken; false", permissions="all")
    turn = machine.wait()
    assert (turn["status"], turn["error"]) == ("done", None)
    assert "GET /login is broken" in turn["result"]


def test_every_way_for_a_hook_to_stop_a_turn_fails_it(machine, model, start):
    define(machine, "skills/fine/SKILL.md", "Tidy up.")
    stop = """echo '{"continue": false, "stopReason": "%s"}'"""
    commands = {
        "UserPromptSubmit": f"grep -q forbidden || exit 0; {stop % 'not that word'}",
        "UserPromptExpansion": "echo no skills >&2; exit 2",
        "PreToolUse": stop % "no tools",
    }
    own_settings(machine, hooks=hooks(**commands))
    start()
    refused = "A hook kept the prompt from the model: not that word"
    assert failure(machine.ask("forbidden")) == ("PROMPT_REFUSED", refused)
    code, detail = failure(machine.ask("/fine"))
    assert (code, detail.endswith("no skills")) == ("PROMPT_REFUSED", True)
    assert model.requests() == []
    assert failure(machine.ask("RUN: true"))[0] == "ENGINE_ERROR"


def test_a_goal_is_done_only_if_it_is_met(machine, start):
    start("/goal VERDICT: impossible")
    impossible = "Claude Code judged the goal impossible: scripted impossible"
    assert failure(machine.wait()) == ("ENGINE_ERROR", impossible)
    assert machine.ask("something else")["status"] == "done"
    assert machine.ask("/goal VERDICT: met")["status"] == "done"
    given_up = "Claude Code gave up on the goal: scripted unmet"
    assert failure(machine.ask("/goal VERDICT: unmet")) == ("ENGINE_ERROR", given_up)
    assert machine.ask("/goal clear")["status"] == "done"
    assert machine.ask("something else")["status"] == "done"
    assert "no verdict" in failure(machine.ask("/goal one that the judge only echoes"))[1]
    assert len(machine.turns()) == 7


def test_a_turn_that_a_stop_hook_never_accepts_is_not_done(machine, start):
    own_settings(machine, hooks=hooks(Stop="echo the tests fail >&2; exit 2"))
    start("fix them")
    assert "kept refusing" in failure(machine.wait())[1]


@pytest.mark.parametrize("terminal", [True], ids=["terminal"])
def test_a_turn_that_is_cancelled_while_its_stop_is_judged_is_not_done(machine, start):
    own_settings(machine, hooks=hooks(Stop="touch judging; sleep 100"))
    start("first try")
    until((machine.work / "judging").exists)
    until(machine.text)
    machine.swarm("cancel", "a")
    assert machine.wait()["status"] == "cancelled"


@pytest.mark.parametrize(
    ("terminal", "trouble", "cure"),
    [(False, "revoked", "Log in"), (False, "credit", "Add credit"), (True, "credit", "Add credit")],
)
def test_trouble_with_the_account_holds_the_queue(machine, start, trouble, cure):
    start(f"GATE: {machine.root}/go")
    machine.send(f"FAIL: {trouble}")
    machine.send("later")
    (machine.root / "go").touch()
    code, detail = failure(machine.wait("t2"))
    assert (code, cure in detail) == ("CREDENTIAL_REQUIRED", True)
    assert machine.reaches(state="held")["reason"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.statuses() == ["done", "failed", "queued"]
    machine.swarm("resume", "a")
    assert machine.wait("t3")["status"] == "done"


@pytest.mark.parametrize(
    "cause",
    ["account_on_hold", "oauth_org_not_allowed", "verification_required", "cloud_credential_error"],
)
def test_so_do_the_causes_that_need_a_real_account_to_arise(machine, puppet, cause):
    puppet(
        f"emit(type='assistant', error={cause!r}, is_api_error_message=True, "
        "message={'id': 'm', 'content': []})\n"
        "done(is_error=True, api_error_status=400, result='No.')"
    )
    assert failure(machine.wait())[0] == "CREDENTIAL_REQUIRED"


def test_falling_back_to_another_model_gets_a_notice(machine, model, start):
    machine.env["CLAUDE_CODE_REFUSAL_FALLBACK_CATCH_ALL"] = "1"  # The stand-in names no category.
    start("UNSAFE: half")
    machine.wait()
    first, *_, last = (request["model"] for request in model.requests())
    assert first != last
    notice = f"{first} refused the request, so Claude Code switched to {last}."
    until(lambda: notice in machine.notices())
    assert machine.notices().count(notice) == 1


def test_a_subagent_whose_model_fails_does_not_end_the_turn(machine, start):
    job = {"description": "d", "prompt": "FAIL: 404", "run_in_background": False}
    start(tool("Agent", **job))
    assert machine.wait("t1")["result"].startswith("RESULT: ")
    assert machine.statuses()[0] == "done"
