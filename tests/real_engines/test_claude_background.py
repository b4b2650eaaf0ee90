"""What Claude Code goes on with after a turn: background tasks, and prompts that it schedules."""

import json
import time

import pytest

from tests.fuzz.test_terminals import play
from tests.support import claude_cases
from tests.support.claude_cases import hooks, own_settings, tool
from tests.support.fuzz.terminals import PID, WAIT
from tests.support.needs import need
from tests.support.waiting import until

terminal, start = claude_cases.terminal, claude_cases.start
headless_only = pytest.mark.parametrize("terminal", [False], ids=["headless"])

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
TASKS = {
    "shell": tool("Bash", command=UNTIL_GO, description="the task", run_in_background=True),
    "subagent": tool("Agent", prompt=f"RUN: {UNTIL_GO}", description="the task"),
}
WAKE_UP = tool("ScheduleWakeup", delaySeconds=360, reason="r", prompt="check the build")


def rests(machine):
    """How often the log shows no turn and no background work, at the end of a commit."""
    count, is_running, tasks, was_busy = 0, False, [], False
    for line in (machine.folder() / "events.jsonl").read_text().splitlines():
        event = json.loads(line)
        is_running = {"turn.started": True, "turn.ended": False}.get(event["type"], is_running)
        tasks = event["tasks"] if event["type"] == "background" else tasks
        if event["type"] == "commit":
            count += was_busy and not (is_running or tasks)
            was_busy = bool(is_running or tasks)
    return count


def test_there_is_no_rest_between_a_task_and_the_turn_that_it_causes(machine, start):
    own_settings(
        machine, hooks=hooks(UserPromptSubmit="sleep 0.5"), permissions={"allow": ["Bash"]}
    )
    start(TASKS["shell"])
    assert machine.wait("t1")["status"] == "done"
    assert machine.agent()["background"] == ["the task"]
    (machine.work / "go").touch()
    until(lambda: machine.statuses() == ["done", "done"])
    machine.reaches(phase="done", background=[])
    assert rests(machine) == 1


def test_nor_after_a_task_that_ends_just_before_its_turn_does(machine, start):
    let_it_end = "test -e go && exit; touch go; sleep 2"
    own_settings(machine, hooks=hooks(Stop=let_it_end), permissions={"allow": ["Bash"]})
    start(TASKS["shell"])
    until(lambda: machine.statuses() == ["done", "done"])
    machine.reaches(phase="done", background=[])
    assert rests(machine) == 1


def test_an_ambient_task_is_not_work(machine, puppet):
    tasks = [
        {"task_id": "w", "description": "a watcher", "ambient": True},
        {"task_id": "b", "description": "a build"},
    ]
    puppet(f"emit(type='system', subtype='background_tasks_changed', tasks={tasks}); done()")
    machine.wait("t1")
    assert machine.agent()["background"] == ["a build"]


@headless_only
def test_a_wake_up_keeps_it_awake_and_shows_until_it_is_called_off(machine, start):
    machine.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0")
    start(WAKE_UP)
    machine.wait()
    pid = machine.agent()["pid"]
    machine.kill_daemon()
    time.sleep(1)  # Both the keeper and the next daemon would have put it to sleep at once.
    assert "Will wake itself: At " in machine.swarm("ls", env={"COLUMNS": "200"}).stdout
    assert "check the build" in machine.swarm("show", "a").stdout
    machine.ask(tool("ScheduleWakeup", stop=True))
    assert {event["pid"] for event in machine.events(type="agent.state")} == {None, pid}
    machine.reaches(state="asleep", wakeups=[])


def test_a_loop_is_shown_but_not_waited_for_and_its_loss_is_told(machine, start):
    start(tool("CronCreate", cron="0 0 1 1 *", prompt="check the build"))
    title = "On cron 0 0 1 1 *: check the build"
    assert f"Will wake itself: {title}" in machine.swarm("wait", "a").stderr
    agent = machine.agent()
    assert (agent["phase"], agent["background"], agent["wakeups"]) == ("done", [], [title])
    machine.swarm("stop", "a")
    assert machine.agent()["wakeups"] == []
    assert f"The engine ended before these wake-ups: {title}" in machine.notices()


@headless_only
def test_wake_ups_are_seen_with_hooks_off(machine, start):
    own_settings(machine, disableAllHooks=True)
    start(tool("CronCreate", cron="0 0 1 1 *", prompt="check the build"))
    cron = machine.wait()["result"].split()[4]
    machine.ask(WAKE_UP)
    assert len(machine.agent()["wakeups"]) == 2
    machine.ask(tool("CronDelete", id=cron))
    (left,) = machine.agent()["wakeups"]
    assert left.startswith("At ")


def test_the_wake_up_comes_as_a_turn_of_its_own(machine, model):
    """Both at once, because it comes at the next whole minute."""
    need("tmux")
    model.install("claude").accept_dialogs(machine)
    machine.configure("[lifecycle]\nidle_linger = 0")
    soon = tool("CronCreate", cron="* * * * *", prompt="check the build", recurring=False)
    for name in ("headless", "terminal"):
        machine.spawn(soon, name=name, engine="claude", terminal=name == "terminal")
    for name in ("headless", "terminal"):
        until(lambda name=name: machine.statuses(name) == ["done", "done"], seconds=100)
        woken = machine.turns(name)[1]
        assert (woken["source"], woken["result"]) == ("engine", "ECHO: check the build")
        machine.reaches(name, wakeups=[])


def test_run_waits_for_a_background_subagent_and_the_turn_that_it_causes(machine, start, terminal):
    own_settings(machine, permissions={"allow": ["Bash"]})
    run = machine.start("swarm", "run", "--json", "-n", "a", *["-t"] * terminal, TASKS["subagent"])
    until(lambda: machine.call("agent.list")["agents"])
    assert machine.wait("t1")["status"] == "done"
    assert machine.agent()["awaited"] == {"t1": ["the task"]}
    assert run.poll() is None
    (machine.work / "go").touch()
    last = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, last["id"], last["caused_by"]) == (0, "t2", "t1")
    assert machine.statuses() == ["done", "done"]
    assert rests(machine) == 1


def test_a_look_at_the_pane_in_the_moment_between_the_two_shows_no_rest():
    def status(word):
        return {"file": f"/h/.claude/sessions/{PID}.json", "lines": [{"status": word}]}

    def hook(name, **fields):
        return {"hook_event_name": name, "session_id": "s", "prompt_id": "p", **fields}

    look = {"rows": ["─" * 20, "❯ ", "─" * 20]}
    stop = hook("Stop", background_tasks=[{"id": "b", "description": "the task"}])
    steps = [hook("SessionStart"), stop, status("shell"), look, WAIT, status("idle"), look]
    assert play("claude", steps).ledger.background == ("the task",)
    assert play("claude", [*steps, WAIT]).ledger.background == ()


@headless_only
@pytest.mark.parametrize("task", TASKS)
def test_a_goals_check_waits_for_background_work_and_the_turn_that_it_causes(machine, start, task):
    start(TASKS[task], permissions="all", check="touch checked")
    until(lambda: machine.agent()["goal"]["stage"] == "checking")
    log = (machine.folder() / "events.jsonl").read_text()
    assert ('"has_subagent":true' in log) == (task == "subagent")
    (machine.work / "go").touch()
    assert machine.call("goal.wait", agent="a", timeout=60)["goal"]["stage"] == "passed"
    kinds = [event.get("name", event["type"]) for event in machine.events()]
    assert [kind for kind in kinds if kind in ("turn.ended", "check")][-3:] == [
        *("turn.ended", "turn.ended", "check")
    ]
