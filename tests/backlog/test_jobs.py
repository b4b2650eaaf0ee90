"""Jobs that start a new agent each time, and jobs on an agent with a worktree."""

import pytest

from tests.support.stored_text import files_holding
from tests.support.waiting import until

pytestmark = pytest.mark.slow
DAILY = "--cron", "@daily"


def last_run(machine):
    return machine.call("job.history", job="j")["runs"][-1]


def test_each_run_gets_a_new_agent_from_the_base_as_it_is_then(machine, repo):
    secret = {"DEPLOY_TOKEN": "a-secret-value"}
    flags = "-e", "shell", "--check", "true", "--land", "merge"
    script = 'test -n "$DEPLOY_TOKEN" && cat a.txt >> seen'
    machine.swarm("job", "add", "j", *DAILY, *flags, script, cwd=repo.top, env=secret)
    assert files_holding(machine.state, "a-secret-value") == []
    machine.swarm("job", "run", "j", "--wait")
    repo.commit({"a.txt": "later\n"})
    repo.git("switch", "-qc", "elsewhere", "main~2")
    machine.kill_daemon()
    machine.swarm("job", "run", "j", "--wait")
    assert repo.git("show", "main:seen") == "a\nlater"
    first, second = machine.call("agent.list", scope="j")["agents"]
    runs = machine.call("job.history", job="j")["runs"]
    assert [(it["agent"], it["status"]) for it in runs] == [
        (first["id"], "done"),
        (second["id"], "done"),
    ]
    assert machine.turns(second["name"])[0]["source"] == "job:j"
    assert "(a new shell)" in machine.swarm("job", "ls").stdout
    machine.swarm("job", "rm", "j")
    assert list((machine.state / "jobs").iterdir()) == []


def test_a_job_that_could_start_no_agent_is_refused_and_a_later_failure_is_its_run(
    machine, repo, worker
):
    add = "job", "add", "j", *DAILY
    assert "codex" in machine.swarm(*add, "-e", "codex", "Go", cwd=repo.top, status=1).stderr
    assert "leave out --agent" in machine.swarm(*add, "--agent", "a", "-w", "Go", status=2).stderr
    machine.swarm(*add, "Go", cwd=repo.top)
    (machine.bin / "claude").unlink()
    machine.swarm("job", "run", "j", status=1)
    assert (last_run(machine)["status"], last_run(machine)["error"]["code"]) == (
        "failed",
        "ENGINE_NOT_FOUND",
    )


def test_a_worktree_is_brought_up_to_date_before_each_run_or_the_run_says_why_not(machine, repo):
    def run(status=0):
        return machine.swarm("job", "run", "j", "--wait", status=status)

    folder = repo.agent("echo mine > mine")
    machine.swarm("job", "add", "j", *DAILY, "--agent", "a", "cat a.txt mine")
    repo.commit({"a.txt": "second\n"})
    assert run().stdout == "second\nmine\n"
    machine.send(f"until [ -e {machine.root}/go ]; do sleep 0.05; done")
    machine.swarm("job", "run", "j")
    repo.commit({"a.txt": "while it was queued\n"})
    (machine.root / "go").touch()
    assert machine.wait()["result"] == "while it was queued\nmine\n"
    until(lambda: last_run(machine)["status"] == "done")

    repo.commit({"mine": "yours\n"})
    before = repo.picture(folder)
    assert "swarm merge --resolve a" in run(status=1).stderr
    assert (last_run(machine)["error"]["code"], repo.picture(folder)) == ("MERGE_CONFLICT", before)
