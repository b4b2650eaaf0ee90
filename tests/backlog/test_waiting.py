"""`--after` and `--at`."""

import argparse
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import until
from trio_swarm.backlog import drafting
from trio_swarm.frontends.shared import times
from trio_swarm.protocol import methods

slow = pytest.mark.slow


def gated(machine, script, gate="go"):
    return f"until [ -e {machine.root}/{gate} ]; do sleep 0.05; done; {script}"


@slow
def test_a_task_waits_with_nothing_and_starts_from_the_base_once_the_other_has_landed(
    machine, repo, ended
):
    repo.spawn(gated(machine, "echo one > new"), land="merge")
    machine.swarm(
        "run", "-d", "-n", "b", "-e", "shell", "--after", "a", "cp new copy", cwd=repo.top
    )
    b = machine.agent("b")
    assert (b["state"], b["phase"], b["pid"], b["attention"]) == ("asleep", "queued", None, None)
    assert (b["goal"]["stage"], b["goal"]["after"]) == ("waiting", ["a"])
    assert (repo.worktrees(), repo.branches()) == (1, ["main", "swarm/a"])
    machine.kill_daemon()
    (machine.root / "go").touch()
    assert ended("b")["stage"] == "passed"
    assert repo.git("rev-parse", "swarm/b") == repo.git("rev-parse", "main")
    assert repo.changed("b") == ["copy"]


@slow
def test_work_that_has_not_landed_is_built_on_and_merges_in_any_order(machine, repo, ended):
    repo.agent("echo first > a.txt")
    repo.spawn("echo other > other", name="b", check="true")
    repo.spawn(
        "echo second >> a.txt; cp other copy", name="c", after=["a", "b"], check="test -e copy"
    )
    assert (ended("c")["stage"], repo.changed("c")) == ("passed", ["a.txt", "copy"])
    machine.swarm("merge", "a", "c", "b")
    assert (repo.top / "a.txt").read_text() == "first\nsecond\n"


@slow
def test_a_failure_reaches_all_that_wait_and_a_retry_frees_them(machine, repo, ended):
    repo.spawn("touch new", check=f"test -e {machine.root}/ok", land="merge")
    repo.spawn("touch b", name="b", after=["a"], land="merge")
    words = "run", "-n", "c", "-e", "shell", "--after", "b", "ls new b"
    assert "swarm retry a" in machine.swarm(*words, cwd=repo.top, status=1).stderr
    for name in "bc":
        assert "It depends on a, which failed" in machine.swarm("wait", name, status=1).stderr
        goal = machine.agent(name)["goal"]
        assert (goal["stage"], goal["reason"]["code"]) == ("waiting", "DEPENDENCY_FAILED")
    assert "swarm retry a" in machine.swarm("retry", "c", status=1).stderr
    assert "Not started\n  b" in machine.swarm("digest").stdout
    (machine.root / "ok").touch()
    machine.call("agent.retry", agent="a")
    assert ended("c")["stage"] == "passed"
    assert machine.statuses("c") == ["done"]


@slow
def test_results_that_conflict_are_named_and_it_starts_once_they_have_landed(
    machine, repo, worker, ended
):
    worker.follow("case $PROMPT in *conflict*) echo both > a.txt;; *) echo by $NAME > a.txt;; esac")
    for name in "ab":
        repo.spawn("Edit it", name=name, engine="claude")
    repo.spawn("cat a.txt", name="c", after=["a", "b"])
    why = ended("c")["reason"]
    assert (why["code"], "swarm merge --resolve a b" in why["detail"]) == ("MERGE_CONFLICT", True)
    machine.swarm("merge", "--resolve", "a", "b")
    assert machine.wait(name="c")["result"].strip() == "both"


@slow
def test_a_change_to_the_check_does_not_land_on_the_back_of_a_later_task(machine, repo, ended):
    repo.commit({"check.sh": "exit 1\n"})
    repo.agent("echo true > check.sh")
    repo.spawn("touch new", name="b", after=["a"], check="sh check.sh", land="merge")
    assert ended("b")["reason"]["code"] == "CHECK_CHANGED"


@slow
def test_an_agent_that_has_gone_counts_only_if_nothing_of_it_is_needed(machine, repo, ended):
    repo.spawn("touch landed", land="merge")
    repo.agent("touch archived", name="b")
    repo.agent("touch lost", name="c")
    ended()
    later = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    repo.spawn("ls archived", name="d", after=["a", "b", "c"], at=later)
    machine.swarm("archive", "b")
    machine.swarm("rm", "a", "c")
    assert "depends on c, which has been removed" in ended("d")["reason"]["detail"]
    assert "itself" in machine.swarm("set", "d", "--after", "d", status=1).stderr
    machine.swarm("set", "d", "--after", "b", "--at", "none")
    assert ended("d")["stage"] == "passed"
    assert "has started" in machine.swarm("set", "d", "--at", "2h", status=1).stderr


@slow
def test_a_task_that_was_stopped_unstarted_is_run_by_a_retry_and_still_waits(machine, repo, ended):
    repo.spawn(gated(machine, "touch new"))
    repo.spawn("ls new", name="b", after=["a"], check="true")
    machine.swarm("stop", "b")
    assert ended("b")["stage"] == "cancelled"
    machine.swarm("resume", "b")
    machine.swarm("retry", "b")
    assert (machine.agent("b")["goal"]["stage"], repo.worktrees()) == ("waiting", 1)
    (machine.root / "go").touch()
    assert (ended("b")["stage"], machine.statuses("b")) == ("passed", ["cancelled", "done"])


@slow
def test_at_starts_from_the_base_as_it_is_then_and_the_timeout_counts_from_there(
    machine, repo, ended
):
    machine.swarm("run", "-dw", "-n", "a", "-e", "shell", "--at", "2h", "ls later", cwd=repo.top)
    assert "waiting until" in machine.swarm("ls").stdout
    machine.call("agent.update", agent="a", timeout=0.01)
    repo.commit({"later": ""})
    machine.reboot()
    assert machine.reaches(state="asleep")["goal"]["stage"] == "waiting"
    machine.swarm("set", "a", "--timeout", "none", "--at", "1s")
    assert ended()["stage"] == "passed"
    assert machine.turns()[0]["started_at"] >= machine.agent()["goal"]["at"][:19]


@slow
def test_clearing_spares_what_a_task_waits_for_under_any_name(machine, repo):
    repo.agent("touch schema", name="schema", scope="night")
    repo.spawn("true", name="api", after=["schema"], at="2100-01-01T00:00:00Z")
    machine.swarm("set", "schema", "-n", "tables")
    machine.swarm("stop", "tables")
    for words in (("rm", "--scope", "night"), ("prune",)):
        assert "Left out tables" in machine.swarm(*words).stderr
    assert machine.agent("tables")["state"] == "stopped"


def test_a_task_with_no_worktree_cannot_be_made_to_follow_unmerged_work(machine, repo):
    repo.agent("touch schema", name="schema")
    machine.swarm("run", "-d", "-n", "api", "-e", "shell", "--at", "2h", "ls", cwd=repo.top)
    assert "no worktree" in machine.swarm("set", "api", "--after", "schema", status=1).stderr
    machine.swarm("merge", "schema")
    machine.swarm("set", "api", "--after", "schema")


def test_a_script_learns_that_a_task_cannot_start(machine, ended):
    machine.spawn("false", name="first")
    machine.spawn("true", after=["first"])
    assert ended()["outcome"] == "failed"
    turn = machine.json("wait", "a", status=1)
    assert (turn["status"], turn["goal"]["reason"]["code"]) == ("queued", "DEPENDENCY_FAILED")
    machine.swarm("attach", "a", input="true\n", status=1)


def test_a_terminal_gets_no_pane_while_it_waits(machine, model, repo, ended):
    model.install("pi")
    machine.spawn(gated(machine, "true"))
    machine.spawn("Hello", name="b", engine="pi", terminal=True, after=["a"])
    machine.kill_daemon()
    until(lambda: machine.call("daemon.info")["restore"]["done"])
    assert (machine.agent("b")["state"], machine.agent("b")["pane"]) == ("asleep", None)
    (machine.root / "go").touch()
    assert (ended("b")["stage"], model.prompts()) == ("passed", ["Hello"])


async def spawn_for_later(sim, hours):
    sim.keeper.finishes_turns = False
    at = sim.now() + timedelta(hours=hours)
    asked = methods.Spawn(str(sim.root), "shell", "script", env={"PATH": str(sim.root)}, at=at)
    sim.agent, _ = await drafting.spawn(sim.roster, asked, None)
    return lambda: sim.agent.ledger.goal.stage


async def test_it_starts_at_its_time_and_not_before_also_across_a_restart(sim, mock_clock):
    stage = await spawn_for_later(sim, hours=1)
    await sim.pass_time(3590)
    await sim.restart_daemon()
    assert await sim.changes_at(10, stage) == ("waiting", "working")


async def test_time_spent_suspended_counts(sim, mock_clock):
    stage = await spawn_for_later(sim, hours=8)
    await sim.pass_time(0)
    sim.epoch += timedelta(hours=9)
    assert await sim.changes_at(30, stage) == ("waiting", "working")


def test_a_time_to_start_at_lies_ahead():
    now = datetime.now().astimezone()
    a_minute_ago = f"{now - timedelta(minutes=1):%H:%M}"
    assert timedelta(hours=22) < times.future(a_minute_ago) - now < timedelta(hours=25)
    assert abs(times.future("2h") - now - timedelta(hours=2)) < timedelta(minutes=1)
    assert f"{times.future('tomorrow'):%F %R}" == f"{now.date() + timedelta(1)} 00:00"
    with pytest.raises(argparse.ArgumentTypeError, match="tomorrow"):
        times.future("soon")
