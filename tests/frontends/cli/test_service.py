"""`swarm service`, against a stand-in manager that runs what the unit says."""

import os
import plistlib
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.machine import CHECKOUT
from tests.support.namespaces import system_program
from tests.support.needs import need
from tests.support.waiting import is_alive, until
from trio_swarm.frontends.cli import service_units

pytestmark = pytest.mark.slow

HOLD = "echo before; until [ -e go ]; do sleep 0.02; done; echo after"
ODD = """a b"c'd%h$HOME\\e<&é"""
PYTHON = "/home/you/.local/share/pipx/venvs/trio-swarm/bin/python"
EXAMPLE = (
    [PYTHON, "-P", "-m", "trio_swarm.daemon", "--supervised"],
    {
        "TRIO_SWARM_HOME": "",
        "PATH": "/home/you/.local/bin:/usr/local/bin:/usr/bin:/bin",
        "TRIO_SWARM_SERVICE": "daemon",
        "TRIO_SWARM_STATE": "/home/you/.local/state/trio-swarm",
        "TRIO_SWARM_CONFIG": "/home/you/.config/trio-swarm",
    },
)

either_manager = pytest.mark.parametrize("manager", ["systemctl", "launchctl"], indirect=True)


class Manager:
    def __init__(self, machine, program):
        self.machine, self.records = machine, machine.root / "manager"
        self.records.mkdir()
        source = (CHECKOUT / "tests/support/service_manager.py").read_text()
        machine.install(program, f"#!{sys.executable} -IS\n{source}")

    def lines(self, name):
        path = self.records / name
        return path.read_text().splitlines() if path.exists() else []

    def runs_the_daemon(self):
        return self.lines("pid") == [str(self.machine.json("daemon", "status")["pid"])]

    def statuses_once_stopped(self):
        until(lambda: not (self.records / "pid").exists())
        return self.lines("statuses")


@pytest.fixture
def manager(machine, request):
    return Manager(machine, getattr(request, "param", "systemctl"))


def install(machine, **options):
    return Path(machine.json("service", "install", **options)["path"])


def files_in(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def follow_a_turn(machine):
    """Returns a check that the same engine, and the command following it, finish the turn."""
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD)
    assert run.stdout.readline() == "before\n"
    engine = machine.agent()["pid"]

    def finish():
        assert machine.agent()["pid"] == engine
        (machine.work / "go").touch()
        stdout, stderr = run.communicate()
        assert (stdout, run.returncode) == ("after\n", 0), stderr

    return finish


@either_manager
def test_installing_restarting_and_uninstalling_disturb_no_agent_or_follower(machine, manager):
    finish, first = follow_a_turn(machine), machine.daemon_pid()
    installed = machine.json("service", "install")
    assert manager.runs_the_daemon()
    assert installed["pid"] == machine.daemon_pid() != first

    assert machine.json("daemon", "restart")["pid"] == machine.daemon_pid() != installed["pid"]
    assert manager.runs_the_daemon()

    described = {key: installed[key] for key in ("manager", "name", "path")}
    assert machine.json("service", "uninstall") == described | {"removed": True}
    assert manager.statuses_once_stopped() == ["0", "0"]
    assert files_in(machine.home) == []
    assert machine.json("service", "uninstall") == described | {"removed": False}
    finish()


@either_manager
def test_installing_again_restarts_the_daemon_only_for_a_change(machine, manager):
    first = machine.json("service", "install")
    assert machine.json("service", "install") == first
    again = machine.json("service", "install", env={"PATH": f"{machine.bin}:/new"})
    assert psutil.Process(again["pid"]).environ()["PATH"] == f"{machine.bin}:/new"


def test_after_a_crash_the_unit_takes_over_from_a_client_that_was_quicker(machine, manager):
    unit, finish = install(machine), follow_a_turn(machine)
    machine.kill_daemon()
    assert manager.statuses_once_stopped() == [str(-signal.SIGKILL)]
    stopgap = machine.json("call", "daemon.info")["pid"]
    assert not manager.runs_the_daemon()
    machine.run("systemctl", "--user", "restart", unit.name)
    until(lambda: not is_alive(stopgap))
    finish()
    assert manager.runs_the_daemon()


def test_restarting_the_unit_keeps_the_engine(machine, manager):
    unit = install(machine)
    machine.spawn(HOLD)
    until(lambda: machine.text() == "before\n")
    engine = machine.agent()["pid"]
    assert "\nKillMode=process\n" in unit.read_text()
    machine.run("systemctl", "--user", "restart", unit.name)
    (machine.work / "go").touch()
    assert (machine.wait()["result"], machine.agent()["pid"]) == ("before\nafter\n", engine)


@either_manager
def test_a_stop_is_no_failure_and_a_start_goes_through_the_manager(machine, manager):
    install(machine)
    machine.swarm("daemon", "stop")
    assert manager.statuses_once_stopped() == ["0"]
    machine.swarm("daemon", "start")
    assert manager.runs_the_daemon()


def test_several_starts_at_once_start_the_unit_once(machine, manager):
    install(machine)
    machine.swarm("daemon", "stop")
    manager.statuses_once_stopped()
    clients = [machine.start("swarm", "daemon", "start") for _ in range(4)]
    said = {client.communicate() for client in clients}
    assert said == {(f"The daemon is running, pid {manager.lines('pid')[0]}.\n", "")}


def test_uninstalling_does_not_start_a_daemon_that_was_stopped(machine, manager):
    install(machine)
    machine.swarm("daemon", "stop")
    manager.statuses_once_stopped()
    machine.swarm("service", "uninstall")
    assert "not running" in machine.swarm("daemon", "status", status=1).stderr


def test_restart_works_where_the_manager_cannot_be_reached(machine, manager):
    pid = machine.json("service", "install")["pid"]
    (manager.records / "refuse-show").touch()
    assert "without systemd" in machine.swarm("daemon", "restart").stderr
    assert machine.daemon_pid() != pid


def test_wrong_settings_cost_no_running_daemon_and_are_not_retried(machine, manager):
    pid = machine.daemon_pid()
    machine.configure("wrong = 1")
    assert "Not installed" in machine.swarm("service", "install", status=1).stderr
    machine.run(sys.executable, "-m", "trio_swarm.daemon", "--supervised", status=os.EX_CONFIG)
    assert (machine.daemon_pid(), files_in(machine.home)) == (pid, [])
    assert f"\nRestartPreventExitStatus={os.EX_CONFIG}\n" in service_units.Systemd("").text(
        *EXAMPLE
    )


@either_manager
def test_the_unit_has_the_folders_and_the_path_as_text_and_no_other_variable(machine, manager):
    state, config = machine.root / "s" / ODD, machine.root / "c" / ODD
    machine.env |= {"TRIO_SWARM_HOME": None, "TRIO_SWARM_STATE": str(state)}
    machine.env |= {"TRIO_SWARM_CONFIG": str(config), "API_KEY": "hush"}
    path = f"{machine.bin}::.:/{ODD}:/new\nline:{machine.bin}"
    installed = machine.json("service", "install", env={"PATH": path})
    assert "hush" not in Path(installed["path"]).read_text()
    env = psutil.Process(installed["pid"]).environ()
    assert (env["TRIO_SWARM_STATE"], env["TRIO_SWARM_CONFIG"]) == (str(state), str(config))
    assert env["PATH"] == f"{machine.bin}:/{ODD}"


def test_a_folder_that_a_unit_cannot_name_is_refused(machine, manager):
    env = {"TRIO_SWARM_HOME": f"{machine.root}/new\nline"}
    assert "cannot hold" in machine.swarm("service", "install", status=1, env=env).stderr
    assert files_in(machine.home) == []


def test_each_state_folder_has_a_unit_of_its_own(machine, manager):
    other = machine.json("service", "uninstall")["name"]
    usual = machine.json("service", "uninstall", env={"TRIO_SWARM_HOME": None})["name"]
    assert usual == "trio-swarm.service" != other


@pytest.mark.parametrize("folder", ["plain", ODD])
def test_systemd_accepts_the_unit(machine, manager, folder):
    need("systemd-analyze")
    (machine.root / folder).symlink_to(sys.prefix)
    machine.env["TRIO_SWARM_HOME"] = str(machine.work / folder)
    machine.run(machine.root / folder / "bin/python", "-m", "trio_swarm", "service", "install")
    verify = (system_program("systemd-analyze"), "--user", "--man=no", "verify")
    (unit,) = files_in(machine.home)
    verified = machine.run(*verify, unit, env={"XDG_RUNTIME_DIR": str(machine.root / "tmp")})
    assert unit.name not in verified.stdout + verified.stderr


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_install_says_when_lingering_is_off(machine, manager, answer):
    machine.install("loginctl", f"#!/bin/sh\necho {answer}\n")
    said = machine.swarm("service", "install").stderr
    assert ("loginctl enable-linger" in said) == (answer == "no")
    assert machine.json("service", "install")["lingering"] == (answer == "yes")


@pytest.mark.parametrize("has_systemctl", [False, True])
def test_without_a_manager_nothing_is_made(machine, has_systemctl):
    if has_systemctl:
        (Manager(machine, "systemctl").records / "refuse-show").touch()
    said = machine.swarm("service", "install", status=1).stderr
    assert "No service manager" in said
    assert ("Failed to connect to bus" in said) == has_systemctl
    assert (list(machine.home.iterdir()), machine.state.exists()) == ([], False)


@pytest.mark.parametrize("fault", ["refuse-enable", "refuse-restart", "broken"])
def test_a_failed_install_is_undone_and_leaves_a_daemon(machine, manager, fault):
    (manager.records / fault).touch()
    machine.swarm("service", "install", status=1)
    assert (files_in(machine.home), manager.lines("enabled")) == ([], [])
    machine.swarm("daemon", "status")


def test_a_failed_reinstall_puts_the_earlier_unit_back(machine, manager):
    unit = install(machine)
    before = unit.read_text()
    (manager.records / "refuse-restart").touch()
    machine.swarm("service", "install", status=1, env={"PATH": f"{machine.bin}:/new"})
    assert (unit.read_text(), manager.lines("enabled")) == (before, [str(unit)])


@either_manager
def test_a_file_that_is_foreign_edited_or_a_link_is_left_alone(machine, manager):
    unit = install(machine)
    ours, pid = unit.read_text(), machine.daemon_pid()

    def both_verbs_refuse():
        for verb in ("install", "uninstall"):
            assert str(unit) in machine.swarm("service", verb, status=1).stderr

    for text in ("", "[Service]\n", ours.replace("PATH", "MINE"), ours + "Nice=5\n"):
        unit.write_text(text)
        both_verbs_refuse()
        assert unit.read_text() == text
    unit.write_text(ours)
    unit.symlink_to(unit.rename(machine.work / "dotfile"))
    both_verbs_refuse()
    assert (unit.is_symlink(), machine.daemon_pid()) == (True, pid)


def test_launchd_restarts_only_after_a_failure_and_spares_what_the_daemon_started():
    unit = service_units.Launchd("")
    agent = plistlib.loads(service_units.sealed(unit, unit.text(*EXAMPLE)))
    assert (agent["KeepAlive"], agent["AbandonProcessGroup"]) == ({"SuccessfulExit": False}, True)


@pytest.mark.parametrize(
    "unit", [service_units.Systemd(""), service_units.Launchd("")], ids=["systemd", "launchd"]
)
def test_the_examples_in_contrib_are_current(unit):
    example = CHECKOUT / "contrib" / Path(unit.path).name
    if os.environ.get("UPDATE_EXAMPLES"):
        example.write_text(unit.text(*EXAMPLE))
    assert example.read_text() == unit.text(*EXAMPLE), "run this test with UPDATE_EXAMPLES=1"
