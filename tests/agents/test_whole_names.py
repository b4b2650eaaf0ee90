"""A word never reaches an agent or a job that it was not meant for."""

import pytest

pytestmark = pytest.mark.slow


def names(machine):
    return sorted(agent["name"] for agent in machine.call("agent.list")["agents"])


@pytest.mark.parametrize("verb", ["rm", "merge", "stop", "cancel"])
def test_what_cannot_be_taken_back_needs_the_whole_name(machine, verb):
    machine.spawn("sleep 600", name="login")
    machine.reaches("login", phase="working")
    assert "needs the whole name: login" in machine.swarm(verb, "log", status=1).stderr
    assert machine.json("show", "log")["phase"] == "working"


@pytest.mark.parametrize("leaves", [("rm", "login"), ("set", "login", "--name", "other")])
def test_a_name_that_an_agent_once_had_is_never_a_prefix(machine, leaves):
    for name in ("login", "login-2"):
        machine.spawn(name=name)
    machine.swarm(*leaves)
    machine.kill_daemon()
    for words in (("rm", "login"), ("merge", "login"), ("send", "login", "true")):
        assert "no agent 'login' any more" in machine.swarm(*words, status=1).stderr
    assert machine.turns("login-2") == []
    assert machine.spawn(name="login")["id"] == machine.agent("login")["id"]


def test_a_name_that_a_job_once_had_is_never_a_prefix(machine):
    machine.spawn()
    for name in ("nightly", "nightly-2"):
        machine.call("job.add", name=name, agent="a", cron="@yearly", prompt="true")
    machine.call("job.remove", job="nightly")
    assert machine.refusal("job.run", job="nightly").code == "JOB_NOT_FOUND"
    assert machine.call("job.run", job="nightly-")["job"] == "nightly-2"


def test_the_names_of_a_scope_are_exactly_its_own(machine):
    for name, scope in (("tried", "try"), ("mine", None), ("other", "shop")):
        machine.spawn(name=name, scope=scope)
    assert "mine" in machine.swarm("ls", "--scope", "try").stdout
    machine.run("sh", "-c", "swarm rm $(swarm ls -q --scope try)")
    assert names(machine) == ["mine", "other"]
