"""An engine that misbehaves gets a notice or a failed turn that names the cause."""

import pytest

from tests.support import puppet as puppets

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def bystander(machine):
    """No other agent notices."""
    machine.spawn("until [ -e finish ]; do sleep 0.05; done; echo unharmed", name="bystander")
    daemon = machine.daemon_pid()
    yield
    (machine.work / "finish").touch()
    assert machine.wait(name="bystander")["result"] == "unharmed\n"
    assert machine.daemon_pid() == daemon


def test_garbage_and_unknown_messages_are_notices_and_the_turn_goes_on(machine, puppet):
    puppet(
        "raw(b'Warning: \\xff not json'); raw(b''); raw(b'[1]'); emit(type='hologram')\n"
        "emit(type='hologram'); emit(type='assistant'); say(5); say('fine'); done()"
    )
    assert machine.wait()["result"] == "fine"
    notices = machine.notices()
    mentions = ["Warning: \ufffd not json", "[1]", "'hologram'", "KeyError", "Expected `str`"]
    assert [mention in notice for mention, notice in zip(mentions, notices, strict=True)] == [
        True
    ] * 5


def test_a_lone_surrogate_costs_one_character(machine, puppet):
    puppet("say('cut \\ud83d here'); done()")
    assert machine.wait()["result"] == "cut \ufffd here"


def test_a_line_of_ten_megabytes_arrives_whole(machine, puppet):
    puppet(
        "block = {'type': 'tool_result', 'tool_use_id': 'c', 'content': 'y' * 10**7}\n"
        "emit(type='user', message={'content': [block]}); say('x' * 10**7); done()"
    )
    assert machine.wait()["status"] == "done"
    assert machine.text() == "x" * 10**7
    assert "".join(event.get("output", "") for event in machine.events()) == "y" * 10**7


@pytest.mark.parametrize(
    ("script", "mention"),
    [("say('x' * 65 * 2**20)", "64 MiB"), ("raw(b'[' * 201 + b']' * 201)", "nested over 200")],
)
def test_a_line_past_a_limit_fails_only_its_turn(machine, puppet, script, mention):
    puppet(script)
    error = machine.wait()["error"]
    assert (error["code"], mention in error["detail"]) == ("TOO_LARGE", True)
    assert machine.ask("say('next'); done()")["result"] == "next"


def test_a_result_with_no_newline_before_the_exit_still_counts(machine, puppet):
    puppet("""print('{"type": "result", "subtype": "success"}', end=''); sys.exit()""")
    assert machine.wait()["status"] == "done"


def test_an_engine_that_exits_zero_mid_turn_has_not_done_it(machine, puppet):
    puppet("say('almost'); sys.exit(0)")
    assert machine.wait()["status"] == "failed"


def test_an_engine_that_exits_at_once_fails_the_agent_and_its_queue(machine, puppet):
    puppets.install(machine, before="sys.exit('unknown option --x')")
    ran = machine.swarm("run", "-n", "a", "task", status=1)
    assert ran.stderr.count("unknown option --x") == 1
    agent = machine.reaches(state="failed", phase="failed")
    assert agent["reason"]["code"] == "ENGINE_DID_NOT_START"
    assert machine.refusal("agent.send", agent="a", prompt="more").code == "AGENT_STOPPED"
    assert "unknown option" in machine.swarm("resume", "a", status=1).stderr
    puppets.install(machine)
    machine.swarm("resume", "a")
    assert machine.ask("done()")["status"] == "done"


def test_an_engine_that_never_answers_its_handshake_is_ended(machine, puppet):
    machine.configure("[lifecycle]\nstart_timeout = 1.5")
    puppets.install(machine, before="print('stuck', file=sys.stderr); time.sleep(300)")
    puppet("task")
    assert machine.wait()["error"] == {
        "code": "START_TIMEOUT",
        "detail": "The engine did not answer within 1.5 s.\nstuck",
    }
    assert machine.agent()["pid"] is None


@pytest.mark.parametrize(
    ("first_line", "mention"),
    [
        ("#!/usr/bin/env no-such-node", "no-such-node"),
        ("#!/no/such/node", "interpreter is missing"),
    ],
)
def test_a_missing_interpreter_is_named_by_the_turn_and_by_doctor(machine, first_line, mention):
    machine.install("claude", first_line + "\n")
    machine.spawn("task", engine="claude")
    assert mention in machine.wait()["error"]["detail"]
    checks = {check["name"]: check for check in machine.json("doctor", status=1)["checks"]}
    assert mention in checks["claude"]["detail"]
    assert "npm install" in checks["claude"]["cure"]
