"""Several attempts at one task."""

import pytest

from tests.end_to_end.test_crashes import start_daemon
from tests.support.waiting import until

pytestmark = pytest.mark.slow
NAMES = ["x-claude", "x-claude-2", "x-claude-3"]


def stages(machine):
    return sorted(machine.agent(name)["goal"]["stage"] for name in NAMES)


def test_the_first_to_pass_lands_and_the_others_are_cancelled_with_their_work_kept(
    machine, repo, worker, ended
):
    words = "run", "-n", "x", "-e", "claude,claude", "-e", "claude", "--land", "merge", "Add it"
    have_all_begun = f"[ $(ls -d {machine.root}/x-* | wc -l) = 3 ]"
    worker.follow(f"touch $NAME {machine.root}/$NAME; until {have_all_begun}; do sleep 0.05; done")
    table = machine.swarm(*words, "--check", "ls | grep -q e-2 || sleep 300", cwd=repo.top).stdout
    assert stages(machine) == ["cancelled", "cancelled", "landed"]
    assert repo.git("diff", "--name-only", "main^", "main") == "x-claude-2"
    assert "x-claude-2 got there first" in table
    loser = machine.agent("x-claude")
    assert (loser["scope"], loser["attempt_at"], loser["attention"]) == ("x", "x", None)
    assert repo.changed("x-claude") == ["x-claude"]


@pytest.mark.parametrize("step", ["landing-noted", "base-moved", "plan-forgotten"])
def test_exactly_one_lands_when_all_pass_together_and_the_daemon_dies(
    machine, repo, worker, ended, step
):
    worker.follow("touch $NAME")
    daemon = start_daemon(machine, step, 1)
    until(lambda: (machine.state / "run" / "daemon.sock").exists())
    task = {"name": "x", "cwd": str(repo.top), "engine": "claude,claude,claude", "land": "merge"}
    machine.call("backlog.apply", tasks=[task | {"prompt": "Add it"}], env=machine.env)
    daemon.wait(60)
    goals = {name: ended(name)["stage"] for name in NAMES}
    assert sorted(goals.values()) == ["cancelled", "cancelled", "landed"]
    winner, loser = max(goals, key=goals.get), min(goals, key=goals.get)
    machine.swarm("archive", winner)
    machine.swarm("retry", loser)
    assert ended(loser)["stage"] == "passed"
    assert [it for it in repo.git("ls-files").split() if it in NAMES] == [winner]


def test_without_a_landing_a_table_compares_them(machine, repo, worker):
    worker.follow("case $NAME in *-2) seq 3 > new;; *-3) seq 2 > bad;; *) seq 1 > new;; esac")
    words = "run", "-e", "claude,claude,claude", "--check", "test -e new", "--tries", "1", "X"
    header, *rows = machine.swarm(*words, cwd=repo.top).stdout.splitlines()
    assert header.split()[:6] == ["NAME", "STATUS", "CHECK", "SIZE", "TIME", "COST"]
    assert [row.split()[:4] for row in rows] == [
        ["x-claude", "passed", "passed", "+1"],
        ["x-claude-2", "passed", "passed", "+3"],
        ["x-claude-3", "failed", "failed", "+2"],
    ]
    said = machine.swarm("merge", "--force", "--scope", "x", status=1).stderr
    assert (said.count("one of several attempts"), repo.git("rev-list", "--count", "main")) == (
        3,
        "1",
    )


def test_attempts_that_all_failed_are_not_merged_by_force(machine, repo):
    words = "run", "-n", "x", "-e", "shell,shell", "--check", "false", "mktemp -p ."
    machine.swarm(*words, cwd=repo.top, status=1)
    machine.swarm("merge", "--force", "--scope", "x", status=1)
    assert repo.git("rev-list", "--count", "main") == "1"


def test_an_engine_that_is_missing_leaves_no_attempt(machine, repo, worker):
    assert "codex" in machine.swarm("run", "-e", "claude,codex", "X", cwd=repo.top, status=1).stderr
    words = "run", "-e", "claude,claude", "-m", "big", "X"
    assert "`model` is for one engine" in machine.swarm(*words, cwd=repo.top, status=1).stderr
    assert machine.call("agent.list")["agents"] == []


@pytest.mark.parametrize("then", ["touch new", "echo more >> new"], ids=["unchanged", "changed"])
def test_a_check_that_passed_is_shown_so_when_the_review_fails(machine, repo, worker, then):
    worker.follow(
        f"case $NAME in *-review*) echo VERDICT: REJECT;; *-2) touch bad;; *) {then};; esac"
    )
    words = "run", "-e", "claude,claude", "--check", "test -e new", "--review", "claude"
    table = machine.swarm(*words, "--tries", "2", "X", cwd=repo.top, status=1).stdout
    assert [row.split()[:5] for row in table.splitlines()[1:]] == [
        ["x-claude", "failed,", "try", "2/2", "passed"],
        ["x-claude-2", "failed,", "try", "2/2", "failed"],
    ]
    machine.swarm("undo", "x-claude")
    assert machine.agent("x-claude")["goal"]["check_result"] is None


def test_a_task_can_follow_attempts_of_which_the_first_was_removed(machine, repo, worker, ended):
    worker.follow("touch $NAME")
    machine.swarm("run", "-n", "x", "-e", "claude,claude", "X", cwd=repo.top)
    machine.swarm("rm", "x-claude")
    words = "run", "-d", "-n", "a", "-e", "claude", "--after", "x", "--land", "merge", "Y"
    machine.swarm(*words, cwd=repo.top)
    assert ended()["stage"] == "landed"
    assert sorted(it.name for it in repo.top.glob("[ax]*")) == ["a", "a.txt", "x-claude-2"]


def test_a_scope_is_not_merged_with_a_second_attempt_once_the_first_is_archived(machine, repo):
    flags = "-n", "x", "-e", "shell,shell", "--check", "true"
    machine.swarm("run", *flags, "touch $TRIO_SWARM_AGENT", cwd=repo.top)
    machine.swarm("merge", "x-shell")
    machine.swarm("archive", "x-shell")
    tip = repo.git("rev-parse", "main")
    assert "several attempts" in machine.swarm("merge", "--scope", "x", status=1).stderr
    assert repo.git("rev-parse", "main") == tip
