"""The state folder is moved or deleted under a daemon or a keeper."""

import os
import shutil
import signal

import pytest

from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow

HOLD = "echo before; until [ -e go ]; do sleep 0.02; done; echo after"


def move(machine):
    machine.state = machine.state.rename(machine.root / "moved")
    machine.env["TRIO_SWARM_HOME"] = str(machine.state)


@pytest.mark.parametrize("how", ["moved", "parent moved", "deleted"])
def test_the_daemon_ends_and_a_follower_is_told_why(machine, how):
    machine.state = machine.root / "parent" / "state"
    machine.env["TRIO_SWARM_HOME"] = str(machine.state)
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD)
    assert run.stdout.readline() == "before\n"
    daemon = machine.daemon_pid()
    if how == "deleted":
        shutil.rmtree(machine.state, ignore_errors=True)  # The daemon unlinks its socket too.
    else:
        (machine.state if how == "moved" else machine.state.parent).rename(machine.root / "moved")
    until(lambda: not is_alive(daemon), seconds=15)
    assert f"The state folder {machine.state} was moved or deleted" in run.communicate()[1]
    assert run.returncode == 1
    assert not machine.state.exists()


def test_a_daemon_removes_only_its_own_socket(machine):
    first = machine.daemon_pid()
    os.kill(first, signal.SIGSTOP)  # So that the second starts before this one can notice.
    machine.state.rename(machine.root / "moved")
    second = machine.daemon_pid()
    os.kill(first, signal.SIGTERM)
    os.kill(first, signal.SIGCONT)
    until(lambda: not is_alive(first))
    assert machine.json("daemon", "status")["pid"] == second
    assert "moved or deleted" in (machine.root / "moved/daemon.log").read_text()


def test_a_turn_goes_on_in_a_folder_that_was_moved(machine):
    machine.spawn(HOLD)
    until(lambda: machine.text() == "before\n")
    machine.swarm("daemon", "stop")
    move(machine)
    machine.swarm("daemon", "start")
    (machine.work / "go").touch()
    until(lambda: machine.call("daemon.info")["problems"] or machine.statuses() == ["done"])
    assert machine.call("daemon.info")["problems"] == []
    assert machine.wait()["result"] == "before\nafter\n"
    engine = machine.agent()["pid"]
    assert machine.ask("echo again")["result"] == "again\n"
    assert not is_alive(engine)


@pytest.mark.parametrize("sent", ["before", "after"])
def test_a_cd_carries_over_from_a_script_that_ends_after_the_move(machine, sent):
    (machine.work / "build").mkdir()
    machine.spawn(f"{HOLD}; cd build; export KIND=txt")
    until(lambda: machine.text() == "before\n")
    if sent == "before":
        machine.send("pwd; echo $KIND")
    machine.swarm("daemon", "stop")
    move(machine)
    (machine.work / "go").touch()
    machine.wait("t1")
    if sent == "after":
        machine.send("pwd; echo $KIND")
    assert machine.wait("t2")["result"] == f"{machine.work}/build\ntxt\n"


def test_a_keeper_whose_folder_was_deleted_ends_its_engine_and_itself(machine):
    machine.spawn(f"{HOLD}; sleep 300")
    until(lambda: machine.text() == "before\n")
    machine.swarm("daemon", "stop")
    shutil.rmtree(machine.state)
    (machine.work / "go").touch()
    until(lambda: machine.agent_processes() == [], seconds=20)


def test_a_panes_prompts_wait_while_its_hooks_report_to_the_old_path(machine, model):
    model.install("claude").accept_dialogs(machine)
    machine.spawn("one", engine="claude", terminal=True)
    machine.wait()
    machine.swarm("daemon", "stop")
    move(machine)
    machine.send("two")
    (problem,) = until(lambda: machine.call("daemon.info")["problems"], seconds=15)
    assert "The state folder was moved" in problem["detail"]
    assert machine.statuses() == ["done", "queued"]
    machine.swarm("daemon", "stop", "--agents")
    assert machine.wait()["status"] == "done"
