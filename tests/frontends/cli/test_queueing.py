"""The verbs and flags that order, take back, wait for and show single turns."""

import json

import pytest

pytestmark = pytest.mark.slow

GATED = "until test -e {0}; do sleep 0.02; done; echo {0}"


def test_the_queue_is_listed_reordered_and_taken_back(machine):
    machine.spawn(GATED.format("go"))
    machine.reaches(phase="working")
    assert "Nothing is queued" in machine.swarm("queue", "a").stderr
    machine.swarm("send", "a", "echo two >> ran")
    machine.swarm("send", "--if-done", "a", "echo three >> ran")
    machine.swarm("send", "a", "echo four >> ran")
    said = machine.swarm("send", "--next", "a", "echo five >> ran").stdout
    assert said == "t5 is number 1 in the queue of a.\n"
    rows = machine.swarm("queue", "a", "--first", "t4").stdout.splitlines()[1:]
    assert [row.split()[1] for row in rows] == ["t4", "t5", "t2", "t3"]
    assert "if done" in rows[3]
    assert "t1 of a has started" in machine.swarm("queue", "a", "--first", "t1", status=1).stderr
    assert "no turn 't9'" in machine.swarm("cancel", "a", "--turn", "t9", status=1).stderr
    assert machine.swarm("cancel", "a", "--turn", "t2").stdout == "Cancelled t2 of a.\n"
    assert machine.swarm("cancel", "a", "--turn", "t2").stdout.startswith("Too late")
    assert [turn["id"] for turn in machine.json("queue", "a")["turns"]] == ["t4", "t5"]
    (machine.work / "go").touch()
    machine.swarm("wait", "a", status=4)
    assert (machine.work / "ran").read_text().split() == ["four", "five"]


def test_now_cancels_a_script_and_a_futile_prompt_is_said_to_be(machine):
    machine.spawn("sleep 300")
    machine.reaches(phase="working")
    sent = machine.swarm("send", "--now", "--wait", "a", "echo instead; false", status=1)
    assert sent.stdout == "instead\n"
    assert "cannot be steered, so t1 is cancelled and t2 goes first" in sent.stderr
    assert "t3 cancelled" in machine.swarm("send", "--if-done", "a", "touch no", status=4).stdout
    machine.swarm("send", "--now", "--if-done", "a", "x", status=2)
    machine.swarm("send", "--now", "--next", "a", "x", status=2)
    assert machine.statuses() == ["cancelled", "failed", "cancelled"]


def test_one_turn_is_waited_for_and_shown(machine):
    machine.spawn("echo one; false")
    machine.send("echo two")
    machine.send(GATED.format("three"))
    assert machine.swarm("wait", "--turn", "t2", "a").stdout == "two\n"
    assert machine.json("wait", "--turn", "t1", "a", status=1)["id"] == "t1"
    machine.swarm("wait", "--turn", "t3", "--timeout", "0.2", "a", status=124)
    machine.swarm("wait", "--turn", "t1", "a", "b", status=2)
    lines = machine.swarm("logs", "--turn", "t2", "a").stdout.splitlines()
    assert (lines[:2], len(lines)) == (["> echo two", "two"], 3)
    following = machine.start("swarm", "logs", "--json", "-f", "--turn", "t3", "a")
    (machine.work / "three").touch()
    events = [*map(json.loads, following.communicate(timeout=40)[0].splitlines())]
    assert ({event["turn"] for event in events}, events[-1]["type"]) == ({"t3"}, "turn.ended")


def test_any_returns_with_the_first_agent_that_is_through(machine):
    machine.spawn("echo not yet; false", name="slow")
    machine.send("sleep 300", name="slow")
    machine.spawn(name="idle")
    machine.spawn(GATED.format("go"), name="quick")
    machine.swarm("wait", "--any", "--timeout", "0.3", "slow", "idle", "quick", status=124)
    (machine.work / "go").touch()
    waited = machine.swarm("wait", "--any", "slow", "idle", "quick")
    assert (waited.stdout, "quick: t1 done" in waited.stderr) == ("go\n", True)


def test_a_steer_is_followed_and_shown_with_the_turn_that_it_joined(machine, puppet):
    joining = """
steer = hear()
say("before. ")
emit(type="command_lifecycle", command_uuid=steer["uuid"], state="started")
emit(type="system", subtype="status", status="requesting")
say("after.")
done(result="the reply")
"""
    puppet(joining)
    machine.reaches(phase="working")
    sent = machine.swarm("send", "--now", "--wait", "a", "use kiwi")
    assert sent.stdout == "after.\n"
    assert sent.stderr.endswith("✓ t2 done, as part of t1\n")
    assert machine.swarm("wait", "a").stdout == "the reply\n"
    assert machine.json("wait", "--turn", "t2", "a")["joined"] == "t1"
    assert "use kiwi\n> use kiwi\nafter." in machine.swarm("logs", "--turn", "t1", "a").stdout
    assert len(machine.call("thread.list", agent="a")["threads"]) == 1


def test_approve_takes_several_agents_and_one_refusal_holds_up_no_other(machine, puppet):
    for name in "ab":
        puppet("ask('1', 'make'); hear(); done()", name=name)
        machine.reaches(name, phase="blocked")
    machine.spawn(name="idle")
    machine.swarm("approve", "--request", "r1", "a", "b", status=2)
    approved = machine.swarm("approve", "a", "idle", "b", status=1)
    assert approved.stdout == "Allowed r1 for a: Bash: make\nAllowed r1 for b: Bash: make\n"
    assert "idle is not waiting" in approved.stderr
    machine.swarm("wait", "a", "b")


def test_approve_takes_those_of_a_scope_that_ask(machine, puppet):
    for name, scope in (("a", "night"), ("other", "day")):
        puppet("ask('1', 'make'); hear(); done(result='made')", name=name, scope=scope)
        machine.reaches(name, phase="blocked")
    puppet(name="idle", scope="night")
    assert "Allowed r1 for a" in machine.swarm("approve", "--scope", "night").stdout
    assert (machine.wait()["status"], machine.agent("other")["phase"]) == ("done", "blocked")
    assert "asks anything" in machine.swarm("approve", "--scope", "night", status=1).stderr
