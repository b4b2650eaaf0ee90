"""Giving, showing, keeping and passing on rules, with a real daemon."""

import json

import pytest

from tests.support import puppet

pytestmark = pytest.mark.slow


def asking(command):
    return f"ask('r', {command!r}); say(hear()['response']['response']['behavior']); done()"


@pytest.fixture(autouse=True)
def claude(machine):
    puppet.install(machine)


def test_always_shows_its_rule_and_keeps_it_through_a_restart(machine):
    machine.spawn(asking("pytest -x"), engine="claude")
    machine.reaches(phase="blocked")
    assert "Always would allow: pytest *" in machine.swarm("approve", "--always", "a").stderr
    machine.wait()
    machine.kill_daemon()
    assert machine.ask(asking("pytest tests/other.py"))["result"] == "allow"
    assert "pytest *" in machine.swarm("show", "a").stdout
    assert "allowed: by the rule `pytest *`" in machine.swarm("logs", "a").stdout


def test_a_rule_of_ones_own_must_cover_the_request_and_goes_when_the_level_is_set(machine):
    machine.spawn(asking("make test"), engine="claude", allow=["ls"])
    machine.reaches(phase="blocked")
    assert "make test *" in machine.swarm("approve", "--always=make all", "a", status=1).stderr
    assert (machine.agent()["phase"], machine.agent()["allow"]) == ("blocked", ["ls"])
    machine.swarm("approve", "--always=make *", "a")
    assert machine.agent()["allow"] == ["ls", "make *"]
    machine.swarm("set", "a", "--permissions", "ask")
    assert machine.agent()["allow"] == ["ls"]


@pytest.mark.parametrize(("flag", "answer"), [("--allow", "allow"), ("--deny", "deny")])
def test_a_new_rule_decides_the_request_that_is_open(machine, flag, answer):
    machine.spawn(asking("make test"), engine="claude")
    machine.reaches(phase="blocked")
    machine.swarm("set", "a", flag, "make *")
    assert machine.wait()["result"] == answer


def test_a_wrong_rule_is_refused_by_name_and_a_shell_takes_none(machine):
    said = machine.swarm("run", "-d", "-e", "claude", "--allow", "Bash(ls)", status=1).stderr
    assert "'Bash(ls)' cannot be a rule" in said
    said = machine.swarm("run", "-d", "-e", "shell", "--deny", "ls", status=1).stderr
    assert "requests that a rule could decide" in said
    assert machine.call("agent.list")["agents"] == []
    machine.swarm("daemon", "stop")
    machine.configure('[permissions]\ndeny = ["a; b"]')
    assert "'a; b' cannot be a rule" in machine.swarm("ls", status=None).stderr


def test_a_child_gets_its_parents_rules_and_no_wider_ones(machine):
    def run(*words):
        argv = json.dumps(["swarm", "run", "-d", *words])
        script = f"import subprocess; say(subprocess.getoutput(subprocess.list2cmdline({argv})))"
        return machine.ask(f"{script}; done()")["result"]

    machine.spawn(engine="claude", allow=["ls", "pwd"], deny=["rm"])
    run("-n", "b", "-e", "claude", "--deny", "mv")
    run("-n", "c", "-e", "claude", "--allow", "ls")
    rules = [(machine.agent(name)["allow"], machine.agent(name)["deny"]) for name in "bc"]
    assert rules == [(["ls", "pwd"], ["rm", "mv"]), (["ls"], ["rm"])]
    assert "cannot give a child the rule `make`" in run("-e", "claude", "--allow", "make")
    machine.swarm("set", "a", "--permissions", "all")
    assert "has deny rules" in run("-e", "shell")


def test_a_child_elsewhere_keeps_the_deny_rules_of_its_parents_folder(machine):
    def run(*words):
        argv = json.dumps(["swarm", "run", "-d", "-C", str(machine.home), *words])
        script = f"import subprocess; say(subprocess.getoutput(subprocess.list2cmdline({argv})))"
        return machine.ask(f"{script}; done()")["result"]

    repository = f'[worktrees.repositories."{machine.work}"]\ndeny = ["git push *", "edit:*.lock"]'
    machine.configure(f'[permissions]\ndeny = ["sudo *"]\n{repository}')
    machine.spawn(engine="claude", permissions="all")
    run("-n", "b", "-e", "claude")
    assert machine.agent("b")["deny"] == ["git push *", f"edit:{machine.work}/**/*.lock"]
    assert "has deny rules" in run("-e", "shell")


def test_show_lists_the_rules_of_the_settings_too(machine):
    repository = f'[worktrees.repositories."{machine.work}"]\nallow = ["make *"]'
    machine.configure(f'[permissions]\ndeny = ["git push *"]\n{repository}')
    machine.spawn(engine="claude", allow=["ls"])
    shown = " ".join(machine.swarm("show", "a").stdout.split())
    assert "allow ls make * (from the settings) deny git push * (from the settings)" in shown


def test_the_transcript_says_which_rule_has_a_request_asked_at_all(machine):
    machine.spawn(asking("git log"), engine="claude", permissions="all", deny=["git push *"])
    machine.wait()
    machine.send(asking("git $VERB"))
    machine.reaches(phase="blocked")
    (notice,) = machine.notices()
    assert "r2 is asked even at `all`" in notice
    assert "`git push *`" in notice
