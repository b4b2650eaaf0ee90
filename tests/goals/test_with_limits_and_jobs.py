"""Goals beside the limit on turns at once, jobs and a daemon that restores nothing."""

import pytest

from tests.support import puppet
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HOLD = "until [ -e $HOME/go ]; do sleep 0.02; done"
ONE_PLACE = "[limits]\nmax_working = 1\n"
WRITES_OR_APPROVES = 'case $NAME in *-review) echo "VERDICT: APPROVE";; *) touch new;; esac'
FAILS_OR_HANGS = """
def exec(prompt):
    say("Working")
    if prompt == "fail":
        while not os.path.exists("go"):
            time.sleep(0.02)
        done(is_error=True, result="The model broke down")
    elif prompt != "hang":
        done(result="Done.")
"""


def start_job(machine, prompt="Nightly", **params):
    machine.call("job.add", name="j", agent="a", cron="@yearly", prompt=prompt, **params)
    return machine.call("job.run", job="j")


def ended_run(machine):
    def latest():
        return machine.call("job.history", job="j")["runs"][-1]

    until(lambda: latest()["ended_at"])
    return latest()


def test_a_parent_leaves_its_place_to_the_reviewer_of_its_child(machine, repo, worker):
    machine.configure(ONE_PLACE)
    worker.follow(WRITES_OR_APPROVES)
    machine.spawn("swarm run -n child -e claude --review claude Task", cwd=str(repo.top))
    machine.reaches(phase="done")


def test_an_agent_that_waits_for_a_waiting_task_leaves_its_place(machine):
    machine.configure(ONE_PLACE)
    machine.spawn(f"{HOLD}; swarm wait later")
    machine.reaches(phase="working")
    machine.spawn("true", name="first")
    machine.spawn("true", name="later", after=["first"])
    (machine.home / "go").touch()
    machine.reaches(phase="done")


def test_a_prompt_that_failed_is_not_done_because_the_next_met_the_goal(machine, ended):
    puppet.install(machine, FAILS_OR_HANGS)
    machine.spawn(engine="claude", check="true")
    sending = machine.start("swarm", "send", "--wait", "a", "fail")
    machine.reaches(phase="working")
    machine.send("Something else")
    (machine.work / "go").touch()
    assert (sending.wait(60), ended()["stage"]) == (1, "passed")


@pytest.mark.parametrize("later", [[], ["Something else"]])
def test_a_run_that_times_out_says_so_whatever_becomes_of_the_goal(machine, later):
    puppet.install(machine, FAILS_OR_HANGS)
    machine.configure(ONE_PLACE)
    machine.spawn(HOLD, name="ahead")
    machine.spawn(engine="claude", check="true")
    start_job(machine, "hang", timeout=1)
    for prompt in later:
        machine.send(prompt)
    (machine.home / "go").touch()
    run = ended_run(machine)
    assert (run["status"], run["error"]["code"]) == ("cancelled", "TIMEOUT")


def test_a_job_follows_its_agent_to_another_engine(machine, worker):
    machine.install("codex", "#!/bin/sh\nexit 1\n")
    machine.spawn("Task", engine="claude")
    machine.wait()
    machine.call("job.add", name="j", agent="a", cron="@yearly", prompt="Nightly")
    machine.call("agent.update", agent="a", engine="codex")
    assert machine.call("job.run", job="j")["turn"] == "t2"


def test_the_cure_for_a_jobs_conflict_works(machine, repo, worker):
    worker.follow("echo mine > a.txt")
    repo.agent("Task", engine="claude")
    repo.commit({"a.txt": "theirs\n"})
    start_job(machine)
    assert "swarm merge --resolve a" in ended_run(machine)["error"]["detail"]
    machine.swarm("merge", "--resolve", "a")
    assert repo.git("show", "main:a.txt") == "mine"


def test_a_job_that_fires_while_a_conflict_is_resolved_does_not_fail_the_goal(
    machine, repo, worker, ended
):
    worker.follow(f"{HOLD}; rm $HOME/go; echo mine > a.txt")
    repo.spawn("Task", engine="claude", land="merge")
    until(worker.prompts)
    repo.commit({"a.txt": "theirs\n"})
    (machine.home / "go").touch()
    until(lambda: len(worker.prompts()) == 2)
    start_job(machine)
    (machine.home / "go").touch()
    until(lambda: len(worker.prompts()) == 3)
    (machine.home / "go").touch()
    assert (ended()["stage"], ended_run(machine)["status"]) == ("landed", "done")


def test_resuming_an_agent_that_was_not_restored_wakes_its_reviewer(machine, repo, worker, ended):
    machine.configure(ONE_PLACE)
    worker.follow(f"{HOLD}; {WRITES_OR_APPROVES}")
    repo.spawn("Task", engine="claude", review="claude")
    until(worker.prompts)
    machine.spawn("sleep 100", name="busy")
    (machine.home / "go").touch()
    until(lambda: any(it["is_reviewer"] and it["queued"] for it in machine.json("ls")["agents"]))
    machine.reboot()
    daemon = machine.start("swarm", "daemon", "run", "--no-restore")
    assert "listening" in daemon.stderr.readline()
    machine.reaches(state="detached")
    machine.swarm("resume", "a")
    assert ended()["stage"] == "passed"


def test_a_conflict_that_a_person_resolved_keeps_no_job_on_old_code(machine, repo, worker, ended):
    worker.follow("echo mine > a.txt")
    folder = repo.agent("Task", engine="claude", check="true")
    assert ended()["stage"] == "passed"
    repo.commit({"a.txt": "theirs\n"})
    worker.follow("true")
    machine.swarm("merge", "--resolve", "a", status=1)
    (folder / "a.txt").write_text("both\n")
    repo.git("commit", "-qam", "Resolve", cwd=folder)
    machine.swarm("merge", "a")
    repo.commit({"later": ""})
    start_job(machine)
    assert (ended_run(machine)["status"], (folder / "later").exists()) == ("done", True)


@pytest.mark.parametrize(("later", "status"), [([], "done"), (["Other"], "interrupted")])
def test_an_interrupted_run_is_done_only_if_its_goal_picks_it_up(machine, ended, later, status):
    puppet.install(machine, FAILS_OR_HANGS)
    machine.spawn(engine="claude", check="true", tries=1 if later else 2)
    start_job(machine, "hang")
    until(lambda: "Working" in machine.text())
    for prompt in later:
        machine.send(prompt)
    machine.reboot()
    assert (ended()["stage"], ended_run(machine)["status"]) == ("passed", status)
