"""An older copy of the state folder is put back while an agent's keeper or pane lives on."""

import shutil

import pytest

from tests.support.needs import need
from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow

HOLD = "echo $$ > held; until [ -e go ]; do sleep 0.02; done"
WAYS = ["file by file", "cp -a", "in its place"]


def back_up(machine):
    machine.run("cp", "-a", machine.state, machine.root / "backup")


def restore(machine, way, *, under_daemon=False):
    """They differ in whether the locks and the sockets remain the ones that are in use."""
    backup = machine.root / "backup"
    if not under_daemon:
        machine.kill_daemon()
    if way == "cp -a":
        machine.run("cp", "-a", f"{backup}/.", machine.state)
        return
    if way == "in its place":
        machine.state.rename(machine.root / "aside")
    for path in (path for path in backup.rglob("*") if path.is_file()):
        (target := machine.state / path.relative_to(backup)).parent.mkdir(0o700, True, True)
        shutil.copy2(path, target)


def ran(machine):
    return (machine.work / "ran").read_text().split()


def was_told(machine):
    return ["backup" in notice for notice in machine.notices()] == [True]


@pytest.mark.parametrize("way", WAYS)
def test_the_next_prompt_runs_and_a_queue_that_has_run_is_not_run_again(machine, way):
    machine.spawn(HOLD)
    machine.send("echo queued >> ran")
    pid_in(machine.work / "held")
    back_up(machine)
    (machine.work / "go").touch()
    machine.ask("echo forgotten >> ran")
    keeper = machine.keeper_pid()
    restore(machine, way)
    machine.swarm("send", "a", "echo next >> ran")
    until(lambda: machine.statuses() == ["interrupted", "interrupted", "done"], 15)
    assert ran(machine) == ["queued", "forgotten", "next"]
    assert "may have run" in machine.turns()[1]["error"]["detail"]
    assert (was_told(machine), is_alive(keeper)) == (True, False)


def test_a_running_daemon_accepts_nothing_until_it_has_read_the_older_log(machine):
    machine.spawn(HOLD)
    machine.send("echo queued >> ran")
    pid_in(machine.work / "held")
    back_up(machine)
    (machine.work / "go").touch()
    machine.wait("t2")
    restore(machine, "file by file", under_daemon=True)
    refused = machine.swarm("send", "a", "echo refused >> ran", status=1)
    assert "swarm daemon restart" in refused.stderr
    machine.swarm("daemon", "restart")
    assert machine.ask("echo next >> ran")["status"] == "done"
    assert (ran(machine), was_told(machine)) == (["queued", "next"], True)


def test_a_keeper_that_has_retired_since_is_known_by_what_it_left(machine):
    machine.spawn(HOLD)
    machine.send("echo queued >> ran")
    pid_in(machine.work / "held")
    back_up(machine)
    (machine.work / "go").touch()
    machine.wait("t2")
    keeper = machine.keeper_pid()
    restore(machine, "file by file")
    machine.run("kill", keeper)
    until(lambda: not is_alive(keeper))
    assert machine.ask("true")["status"] == "done"
    assert (ran(machine), was_told(machine)) == (["queued"], True)


def test_a_turn_whose_end_was_overwritten_does_not_hang_and_its_queue_runs(machine):
    machine.spawn(HOLD)
    machine.send("echo queued >> ran")
    pid_in(machine.work / "held")
    back_up(machine)
    spool = machine.folder() / "keeper" / "spool-0"
    machine.kill_daemon()
    (machine.work / "go").touch()
    until(lambda: b"done" in spool.read_bytes())
    shutil.copy(machine.root / "backup" / spool.relative_to(machine.state), spool)
    until(lambda: machine.statuses() == ["interrupted", "done"], 15)
    assert (ran(machine), was_told(machine)) == (["queued"], True)


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("state", ["live", "stopped"])
def test_an_engine_that_was_launched_after_the_backup_is_ended(machine, state, terminal):
    need("tmux")
    machine.spawn("true", terminal=terminal)
    machine.wait()
    if state == "stopped":
        machine.swarm("stop", "a")
    back_up(machine)
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    machine.send(HOLD)
    script = pid_in(machine.work / "held")
    restore(machine, "file by file")
    until(lambda: was_told(machine), 15)
    until(lambda: not is_alive(script))
    if state == "stopped":
        until(lambda: machine.agent_processes() == [])
        machine.swarm("resume", "a")
    assert machine.ask("touch next")["status"] == "done"
    until((machine.work / "next").exists)


@pytest.mark.parametrize("way", WAYS)
def test_a_real_interface_is_not_given_a_queued_prompt_twice(machine, model, way):
    need("tmux")
    model.install("pi").accept_dialogs(machine)
    gate = machine.root / "gate"
    machine.spawn(f"GATE: {gate}", engine="pi", terminal=True)
    machine.send("queued")
    until(model.prompts)
    back_up(machine)
    gate.touch()
    machine.wait("t2")
    restore(machine, way)
    assert machine.ask("next")["result"] == "ECHO: next"
    assert model.prompts()[1:] == ["queued", "next"]
    assert (machine.statuses()[:2], was_told(machine)) == (["interrupted"] * 2, True)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_log_that_is_the_latest_is_not_taken_for_an_older_one(machine, terminal):
    need("tmux")
    machine.spawn("true", terminal=terminal)
    machine.wait()
    pid = machine.agent()["pid"]
    back_up(machine)
    restore(machine, "file by file")
    assert machine.ask("true")["status"] == "done"
    assert (machine.agent()["pid"], machine.notices()) == (pid, [])
