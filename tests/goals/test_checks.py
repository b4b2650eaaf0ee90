"""A goal's check, with real processes and real git."""

import json
import signal

import pytest

from tests.support import puppet
from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow

FIXES_WHEN_TOLD = (
    'case "$PROMPT" in "The check"*) echo fixed > a.txt;; *) echo wrong > a.txt;; esac'
)


def steps(machine, name="a"):
    ends = {event["call"]: event for event in machine.events(name, "tool.ended")}
    starts = machine.events(name, "tool.started")
    return [(it["title"], ends[it["call"]]["ok"], ends[it["call"]]["output"]) for it in starts]


def test_a_failure_goes_back_with_its_output_and_run_follows_the_goal(machine, worker):
    worker.follow(FIXES_WHEN_TOLD)
    check = "cat a.txt; grep -q fixed a.txt"
    ran = machine.swarm("run", "-n", "a", "--check", check, "Fix it")
    assert "The goal has passed on try 2 of 5." in ran.stderr
    task, feedback = worker.prompts()
    assert (task, "exited with status 1.\nwrong\n" in feedback) == ("Fix it", True)
    assert [(turn["source"], turn["continues"]) for turn in machine.turns()] == [
        ("client", None),
        ("check", "t1"),
    ]
    assert [step[:2] for step in steps(machine)] == [
        (f"Check: {check}", ok) for ok in (False, True)
    ]
    assert "passed, try 2/5" in machine.swarm("ls").stdout
    assert machine.json("wait", "a")["goal"]["stage"] == "passed"
    assert "Goals met\n  a  passed, try 2/5" in machine.swarm("digest").stdout


@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.parametrize(
    ("plan", "code", "prompts"),
    [("echo x >> a.txt", "CHECK_FAILED", 3), ("echo x > a.txt", "NO_PROGRESS", 2)],
)
def test_it_stops_at_its_tries_or_when_a_try_changes_nothing(
    machine, repo, worker, ended, worktree, plan, code, prompts
):
    worker.follow(plan)
    repo.spawn("Fix", engine="claude", worktree=worktree, check="date +%N > report; false", tries=3)
    assert (ended()["reason"]["code"], len(worker.prompts())) == (code, prompts)
    agent = machine.agent()
    assert (agent["phase"], agent["attention"]["code"]) == ("failed", code)
    assert "goal failed" in machine.swarm("wait", "a", status=1).stderr
    if worktree:
        assert repo.changed() == ["a.txt"]  # The report is the check's.


def test_a_retry_renews_the_tries_and_a_later_prompt_opens_the_goal_again(machine, worker, ended):
    machine.spawn("Fix", engine="claude", check="test -e ../mended", tries=1)
    assert ended()["stage"] == "failed"
    (machine.root / "mended").touch()
    machine.swarm("retry", "a")
    assert (ended()["stage"], worker.prompts()) == ("passed", ["Fix"])
    assert "nothing to retry" in machine.swarm("retry", "a", status=1).stderr
    (machine.root / "mended").unlink()
    machine.swarm("send", "--wait", "a", "More", status=1)
    machine.swarm("set", "a", "--check", "true")
    assert ended()["stage"] == "passed"
    assert "no goal" in machine.swarm("set", "a", "--check", "").stdout


def test_a_shell_gets_one_try_and_no_output_is_run_as_a_script(machine, ended):
    machine.spawn("true", check="echo 'touch ran'; false")
    goal = ended()
    assert (goal["stage"], goal["tries"], len(machine.turns())) == ("failed", 1, 1)
    assert not (machine.work / "ran").exists()


def test_a_turn_that_fails_fails_the_goal_unchecked(machine, ended):
    machine.spawn("exit 3", check="touch checked")
    assert ended()["reason"]["code"] == "SCRIPT_FAILED"
    assert not (machine.work / "checked").exists()


def test_the_queue_waits_for_the_check_and_its_feedback_goes_first(machine, worker, ended):
    worker.follow(FIXES_WHEN_TOLD.replace("*) echo wrong > a.txt", "*) true"))
    check = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done; grep fixed a.txt"
    machine.spawn("One", engine="claude", check=check)
    pid_in(machine.work / "pid")
    machine.send("Two")
    agent = machine.agent()
    assert (agent["phase"], agent["doing"], agent["queued"]) == ("working", f"Check: {check}", 1)
    assert "unfinished work" in machine.swarm("rm", "a", status=1).stderr
    (machine.work / "go").touch()
    assert ended()["stage"] == "passed"
    assert [prompt[:3] for prompt in worker.prompts()] == ["One", "The", "Two"]


@pytest.mark.parametrize("verb", ["cancel", "stop"])
def test_cancel_and_stop_end_the_check_and_the_goal(machine, verb):
    machine.spawn("true", check="sleep 300 & echo $! > pid; wait")
    pid = pid_in(machine.work / "pid")
    machine.swarm(verb, "a")
    machine.swarm("wait", "a", status=4)
    until(lambda: not is_alive(pid))


def test_a_check_that_is_not_found_costs_no_try_unless_the_agent_deleted_it(
    machine, repo, worker, ended
):
    repo.spawn("Fix", engine="claude", check="pytets -q")
    goal = ended()
    assert (goal["attempt"], "cannot run pytets" in goal["reason"]["detail"]) == (1, True)

    repo.commit({"run-tests": "#!/bin/sh\n"})
    (repo.top / "run-tests").chmod(0o755)
    repo.git("commit", "-qam", "Made executable")
    worker.follow('case "$PROMPT" in Fix) rm run-tests;; *) git checkout run-tests;; esac')
    repo.spawn("Fix", "b", engine="claude", check="./run-tests")
    assert (ended("b")["stage"], len(worker.prompts("b"))) == ("passed", 2)


@pytest.mark.parametrize(
    ("check", "stage", "said"),
    [
        ("sleep 300", "failed", "took over 4 s, and was ended"),
        ("head -c 999999999 /dev/zero", "failed", "printed over 128 MiB, and was ended"),
        ("(setsid sleep 300 &); sleep 0.2", "passed", "left running were ended: 1"),
    ],
)
def test_a_check_that_hangs_floods_or_forks_is_ended_and_named(machine, ended, check, stage, said):
    machine.configure("[limits]\ncheck_timeout = 4" if "took" in said else "")
    machine.spawn("true", check=check)
    assert (ended()["stage"], said in steps(machine)[0][2]) == (stage, True)
    assert not [it for it in machine.processes() if it.name() in ("sleep", "head")]


def test_a_killed_daemons_check_is_ended_and_run_again(machine, ended):
    machine.spawn("true", check="test -e pid || { echo $$ > pid; sleep 300; }")
    pid = pid_in(machine.work / "pid")
    machine.kill_daemon()
    goal = ended()
    assert (goal["stage"], goal["attempt"], is_alive(pid)) == ("passed", 1, False)
    assert [step[1:] for step in steps(machine)] == [(False, "This was cut short."), (True, "")]


def test_after_a_reboot_it_goes_on_by_itself_at_the_cost_of_a_try(machine, worker, ended):
    worker.follow('[ "$PROMPT" != Fix ] || { echo $$ > pid; sleep 300; }')
    machine.spawn("Fix", engine="claude", check="true")
    pid_in(machine.work / "pid")
    until(machine.text)
    machine.reboot()
    goal = ended()
    assert (goal["stage"], goal["attempt"]) == ("passed", 2)
    assert machine.statuses() == ["interrupted", "done"]
    assert "Fix" not in worker.prompts()[1]
    machine.swarm("wait", "a")


def test_the_settings_give_the_check_and_the_repository_cannot(machine, repo, ended):
    machine.configure(f'[worktrees.repositories."{repo.top}"]\ncheck = "test -e src/new"')
    repo.spawn("touch new", cwd=str(repo.top / "src"), worktree=False, tries=2)
    assert (ended()["stage"], ended()["check"]) == ("passed", "test -e src/new")
    repo.agent("touch other", "b")
    assert "test -e src/new" in machine.swarm("merge", "b", status=1).stderr
    assert steps(machine, "b")[0][:2] == ("Check of the merged result: test -e src/new", False)


def test_a_goal_that_could_never_be_met_is_refused_with_no_agent(machine, repo, worker):
    def refusal(*flags, cwd=repo.top):
        return machine.swarm("run", "-d", *flags, "Fix", cwd=cwd, status=None).stderr

    assert "codex is not on the PATH" in refusal("--review", "codex")
    assert "cannot review" in refusal("--review", "shell")
    assert "Tries need" in refusal("--tries", "3")
    assert "not in a git checkout" in refusal("--land", "merge", cwd=machine.work)
    assert "nowhere to land" in refusal("--land", "merge", "--base", "HEAD~0")
    assert "only for an agent with a `worktree`" in refusal("--land", "merge", "--no-worktree")
    assert "no landing 'push'" in refusal("--land", "push")
    assert machine.call("agent.list")["agents"] == []


def test_a_jobs_run_is_as_good_as_the_goal(machine, ended):
    machine.spawn(check="sleep 0.3; false")
    machine.call("job.add", name="nightly", agent="a", cron="0 2 * * *", prompt="true")
    machine.swarm("job", "run", "--wait", "nightly", status=1)

    def latest():
        return machine.call("job.history", job="nightly")["runs"][-1]

    until(lambda: latest()["ended_at"])
    assert (latest()["status"], latest()["error"]["code"]) == ("failed", "CHECK_FAILED")


def test_a_goal_that_is_met_does_not_make_a_withdrawn_prompt_done(machine, ended):
    machine.spawn("until [ -e go ]; do sleep 0.02; done", check="true")
    machine.call("job.add", name="j", agent="a", cron="@yearly", prompt="touch ran")
    machine.swarm("job", "run", "j")
    sending = machine.start("swarm", "send", "--wait", "--json", "a", "touch ran")
    piping = machine.start("sh", "-c", "echo touch ran | swarm attach a")
    until(lambda: len(machine.turns()) == 4)
    for turn in ("t2", "t3", "t4"):
        machine.call("agent.cancel", agent="a", turn=turn)
    (machine.work / "go").touch()
    assert ended()["stage"] == "passed"
    assert (sending.wait(60), piping.wait(60)) == (4, 4)
    assert json.load(sending.stdout)["status"] == "cancelled"
    until(lambda: machine.call("job.history", job="j")["runs"][-1]["ended_at"])
    assert machine.call("job.history", job="j")["runs"][-1]["status"] == "cancelled"


def test_a_withdrawn_prompt_stays_uncovered_when_the_goal_is_reopened(machine, ended):
    machine.spawn("until [ -e go ]; do sleep 0.02; done", check="true")
    machine.send("touch ran")
    machine.call("agent.cancel", agent="a", turn="t2")
    (machine.work / "go").touch()
    assert ended()["stage"] == "passed"
    machine.send("sleep 600")
    assert machine.call("goal.covers", agent="a", turn="t2")["own_ending"]["status"] == "cancelled"
    assert machine.call("goal.covers", agent="a", turn="t1")["own_ending"] is None


def test_a_run_that_is_suspended_while_its_task_fails_to_start_and_then_passes(machine, ended):
    machine.spawn("until [ -e go ]; do sleep 0.02; done; false", name="first")
    words = ("-e", "shell", "-n", "a", "--after", "first", "--check", "true", "true")
    run = machine.start("swarm", "run", *words)
    assert run.stderr.readline()
    run.send_signal(signal.SIGSTOP)
    try:
        (machine.work / "go").touch()
        assert ended()["outcome"] == "failed"
        machine.ask("true", "first")
        until(lambda: ended()["outcome"] == "done")
    finally:
        run.send_signal(signal.SIGCONT)
    assert "The goal has passed" in "".join(run.communicate(timeout=60))
    assert run.returncode == 0


def test_an_agent_cannot_change_or_get_round_its_own_goal(machine, repo, worker, ended):
    tries = ("set a --check true", "merge --force a", "retry a")
    worker.follow("".join(f"swarm {words} 2>&1;" for words in tries) + "true")
    repo.spawn("Fix", engine="claude", permissions="all", check="false", tries=1)
    assert ended()["check"] == "false"
    assert machine.turns()[0]["result"].count("cannot change or get round its own goal") == 3


def test_the_relay_alerts_once_at_the_end(machine, repo, worker, ended):
    worker.follow(FIXES_WHEN_TOLD)
    machine.install("alert", f'#!/bin/sh\nprintf %s "$TRIO_SWARM_ALERT" >> {machine.root}/alerts')
    (machine.root / "alerts").touch()
    machine.call("relay.add", name="desk", url="alert", kind="command")
    repo.spawn("Fix", engine="claude", check="sleep 0.3; grep fixed *.txt", land="merge")
    assert ended()["attempt"] == 2
    until(lambda: "Landed" in (machine.root / "alerts").read_text())
    assert (machine.root / "alerts").read_text() == "a: Landed"


def test_a_usage_limit_pauses_the_goal_and_costs_no_try(machine, ended):
    out_of_quota = """
def exec(prompt):
    if prompt != "Fix":
        return done(result="Done.")
    emit(type="rate_limit_event", rate_limit_info={"status": "rejected", "resetsAt": 4e9})
    done(is_error=True, api_error_status=429, result="Out of quota")
"""
    puppet.install(machine, out_of_quota)
    machine.spawn("Fix", engine="claude", check="true")
    agent = machine.reaches(state="held")
    assert (agent["goal"]["stage"], agent["attention"]) == ("working", None)
    machine.swarm("resume", "a")
    assert (ended()["stage"], ended()["attempt"]) == ("passed", 1)


def test_a_check_that_cannot_be_started_fails_the_goal(machine, repo, ended):
    repo.spawn("cd ..; rm -r src; touch src", cwd=str(repo.top / "src"), check="true")
    why = ended()["reason"]
    assert (why["code"], "/src: " in why["detail"]) == ("SYSTEM_ERROR", True)


def test_an_archived_goal_does_not_speak_for_a_later_agent_of_its_name_in_the_digest(machine):
    machine.swarm("run", "-e", "shell", "-n", "a", "--check", "true", "true")
    machine.swarm("archive", "a")
    machine.swarm("run", "-e", "shell", "-n", "a", "false", status=1)
    digest = machine.swarm("digest").stdout
    assert "Failed\n  a t1" in digest
    assert "1 passed, 1 failed" in digest
