"""What becomes of a daemon and a keeper of release 0.1.0 that are still running."""

import pytest

from tests.end_to_end.test_moved_state import HOLD, move
from tests.support.waiting import until
from trio_swarm import __version__

pytestmark = pytest.mark.slow


def test_the_next_command_replaces_the_daemon_and_its_follower_carries_on(machine, installation):
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD)
    assert run.stdout.readline() == "before\n"
    installation.upgrade()
    assert "Restarted the daemon" in machine.swarm("ls").stderr
    assert machine.call("daemon.info")["version"] == __version__
    (machine.work / "go").touch()
    assert (run.communicate()[0], run.returncode) == ("after\n", 0)


def test_a_keeper_whose_folder_was_moved_is_not_said_to_have_a_full_disk(machine, installation):
    machine.spawn(HOLD)
    until(lambda: machine.text() == "before\n")
    machine.swarm("daemon", "stop")
    installation.upgrade()
    move(machine)
    (machine.work / "go").touch()
    (problem,) = until(lambda: machine.call("daemon.info")["problems"])
    assert "If the state folder was moved, move it back" in problem["detail"]
