"""After an upgrade, the next command restarts a daemon that is older than itself."""

import re
import shutil
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.frontends.cli.test_service import Manager
from tests.support.machine import CHECKOUT
from tests.support.repository import Repository
from tests.support.waiting import is_alive, until

slow = pytest.mark.slow

HOLD = "echo before; until [ -e go ]; do sleep 0.02; done; echo after"


class Installation:
    """A copy of the package, which `swarm` uses when it is given `env`."""

    def __init__(self, machine, name, version):
        self.machine, self.package = machine, machine.root / name / "trio_swarm"
        self.env = {"PYTHONPATH": str(self.package.parent)}
        shutil.copytree(CHECKOUT / "trio_swarm", self.package)
        self.set_version(version)

    def set_version(self, version):
        init = self.package / "__init__.py"
        init.write_text(
            re.sub(r'__version__ = ".*"', f'__version__ = "{version}"', init.read_text())
        )
        shutil.rmtree(self.package / "__pycache__", ignore_errors=True)

    def append(self, text):
        with (self.package / "agents/roster.py").open("a") as module:
            module.write(text)

    def swarm(self, *words, **options):
        return self.machine.swarm(*words, env=self.env | options.pop("env", {}), **options)


@pytest.fixture
def installed(machine):
    return Installation(machine, "first", "7.9.0")


def running(machine):
    info = machine.call("daemon.info")
    return info["version"], info["pid"]


@slow
def test_of_several_commands_one_restarts_it_and_no_turn_or_follower_notices(machine, installed):
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD, env=installed.env)
    assert run.stdout.readline() == "before\n"
    engine = machine.agent()["pid"]
    installed.set_version("7.10.0")
    commands = [machine.start("swarm", "ls", "-q", env=installed.env) for _ in range(4)]
    said = [command.communicate(timeout=90) for command in commands]
    assert [command.returncode for command in commands] == [0] * 4, said
    assert running(machine)[0] == "7.10.0"
    assert sum("Restarted the daemon" in stderr for _, stderr in said) == 1
    assert (machine.state / "daemon.log").read_text().count("listening on") == 2
    assert machine.agent()["pid"] == engine
    (machine.work / "go").touch()
    assert (run.communicate()[0], run.returncode) == ("after\n", 0)


@slow
def test_changed_code_under_the_same_version_restarts_it_once(machine, installed):
    installed.swarm("ls")
    installed.swarm("ls")
    _, first = running(machine)
    installed.append("# Changed.\n")
    installed.swarm("ls")
    _, second = running(machine)
    assert installed.swarm("ls", "-q").stderr == ""
    assert first != second == running(machine)[1]
    assert (machine.state / "daemon.log").read_text().count("listening on") == 2


@slow
def test_a_daemon_that_left_no_record_is_asked_for_its_version(machine, installed):
    installed.swarm("ls")
    (machine.state / "daemon.build").unlink(missing_ok=True)
    before = running(machine)
    installed.swarm("ls")
    assert running(machine) == before
    installed.set_version("8.0.0")
    installed.swarm("daemon", "start")
    assert running(machine)[0] == "8.0.0"


@slow
def test_another_installation_replaces_it_only_with_a_later_version(machine, installed):
    installed.swarm("ls")
    before, other = running(machine), Installation(machine, "second", "7.9.0")
    other.swarm("ls")
    other.set_version("7.8.0")
    other.swarm("ls")
    assert running(machine) == before
    other.set_version("8.0.0")
    other.swarm("ls")
    after = running(machine)
    installed.swarm("ls")
    assert running(machine) == after
    assert after[0] == "8.0.0"


@slow
@pytest.mark.parametrize("fault", ["code", "settings"])
def test_it_stays_if_its_successor_would_not_start(machine, installed, fault):
    installed.swarm("ls")
    before = running(machine)
    installed.set_version("8.0.0")
    if fault == "code":
        installed.append("import not_installed_yet\n")
    else:
        machine.configure("not_installed_yet = 1")
    assert re.search("would not start.*not_installed_yet", installed.swarm("ls").stderr)
    assert running(machine) == before


@slow
def test_an_agents_command_restarts_it_without_its_environment_or_its_fate(machine, installed):
    installed.swarm("daemon", "start", env={"FROM": "person"})
    installed.set_version("8.0.0")
    machine.spawn("swarm ls -q", env=machine.env | installed.env | {"FROM": "agent"})
    until(lambda: "8.0.0" in (machine.state / "daemon.log").read_text())
    assert machine.wait()["status"] == "done"
    _, daemon = running(machine)
    assert psutil.Process(daemon).environ()["FROM"] == "person"
    machine.call("agent.stop", agent="a")
    assert is_alive(daemon)


@slow
def test_a_merge_that_is_being_checked_is_not_cut_short(machine, installed):
    installed.swarm("daemon", "start")
    Repository(machine).agent("echo new > new.txt")
    check = f"cd '{machine.work}'; touch checking; until [ -e go ]; do sleep 0.02; done"
    merge = machine.start("swarm", "merge", "--check", check, "a", env=installed.env)
    until((machine.work / "checking").exists)
    installed.set_version("8.0.0")
    assert "A later command" in installed.swarm("ls").stderr
    (machine.work / "go").touch()
    assert merge.wait(60) == 0
    installed.swarm("ls")
    assert running(machine)[0] == "8.0.0"


@slow
def test_one_in_the_foreground_is_left_to_whoever_runs_it(machine, installed):
    daemon = machine.start("swarm", "daemon", "run", env=installed.env)
    assert "listening" in daemon.stderr.readline()
    installed.set_version("8.0.0")
    assert "foreground" in installed.swarm("ls").stderr
    assert running(machine) == ("7.9.0", daemon.pid)


@slow
@pytest.mark.parametrize("program", ["systemctl", "launchctl"])
def test_under_a_service_the_manager_starts_the_new_one(machine, program):
    manager = Manager(machine, program)
    before = machine.json("service", "install")["pid"]
    record = machine.state / "daemon.build"
    record.write_text(re.sub(r"\d+]", "1]", record.read_text()))  # Its files are older than ours.
    machine.swarm("ls")
    assert machine.daemon_pid() != before
    assert manager.runs_the_daemon()


@slow
def test_a_service_that_runs_an_older_installation_is_not_restarted_again_and_again(
    machine, installed
):
    Manager(machine, "systemctl")
    machine.swarm("service", "install")
    assert "`swarm service install`" in installed.swarm("ls").stderr
    after = running(machine)
    for swarm in (machine.swarm, installed.swarm):
        swarm("ls")
    assert running(machine) == after
    assert after[0] == "7.9.0"


def test_a_current_daemon_costs_a_command_no_request_and_no_heavy_import(machine):
    machine.swarm("daemon", "start")
    script = (
        "import sys; from trio_swarm.frontends.cli import host_choice\n"
        "host_choice.upgrade_daemon()\n"
        "print({'psutil', 'trio_swarm.frontends.cli.upgrading'} & sys.modules.keys())"
    )
    assert machine.run(sys.executable, "-c", script).stdout == "set()\n"


_BUILDS = st.tuples(
    st.sampled_from(["0.2.0", "0.2.0.dev1", "0.10.0", "1.0"]),
    st.sampled_from(["", "/", "/gone"]),
    st.integers(0, 2),
)


@given(_BUILDS, _BUILDS)
def test_no_two_builds_supersede_each_other(one, other):
    from trio_swarm.system.builds import Build

    assert not (Build(*one).supersedes(Build(*other)) and Build(*other).supersedes(Build(*one)))
