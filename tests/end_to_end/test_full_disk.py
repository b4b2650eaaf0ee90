"""A state folder on a small file system of its own, filled to the last block."""

import pytest

from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow


def test_a_prompt_is_refused_clearly_and_nothing_accepted_is_lost(disk):
    script = "echo $$ > held; until [ -e go ]; do sleep 0.02; done; seq 100000; echo $$ > printed"
    disk.swarm("run", "-d", "-e", "shell", "-n", "a", script)
    disk.swarm("send", "a", "echo accepted")
    pid_in(disk.work / "held")
    disk.fill()

    refused = disk.swarm("send", "a", "touch refused #" + "." * 9000, status=1)
    assert "is full, so this was not stored" in refused.stderr
    assert "is full" in disk.swarm("run", "-d", "-e", "shell", "true", status=1).stderr
    (disk.work / "go").touch()
    disk.swarm("daemon", "restart")
    assert [agent["name"] for agent in disk.json("ls")["agents"]] == ["a"]
    assert "is full" in disk.start("swarm", "wait", "a").stderr.readline()
    assert not (disk.work / "printed").exists()  # The engine is made to wait.

    disk.free()
    disk.swarm("wait", "a")
    results = [turn["result"] for turn in disk.json("turns", "a")["turns"]]
    assert results == ["".join(f"{number}\n" for number in range(1, 100001)), "accepted\n"]
    assert not (disk.work / "refused").exists()
    assert disk.json("daemon", "status")["problems"] == []


def test_a_stop_that_the_disk_refuses_ends_the_engine_and_is_recorded_later(disk):
    disk.swarm("run", "-d", "-e", "shell", "-n", "a", "echo $$ > held; sleep 300")
    for _ in range(30):  # So that their cancelling needs a new block.
        disk.swarm("send", "a", "touch ran")
    script = pid_in(disk.work / "held")
    disk.fill()
    assert "Its processes were ended" in disk.swarm("stop", "a", status=1).stderr
    assert not is_alive(script)
    disk.free()
    until(lambda: disk.json("show", "a")["state"] == "stopped")
    assert {turn["status"] for turn in disk.json("turns", "a")["turns"]} == {"cancelled"}


def test_an_agent_that_fills_the_disk_is_reported_and_can_be_removed(disk):
    disk.swarm("run", "-d", "-e", "shell", "-n", "a", "echo $$ > flood; exec yes")
    flood = pid_in(disk.work / "flood")
    until(lambda: "is full" in disk.swarm("ls").stderr)
    disk.swarm("rm", "--force", "a")
    assert not is_alive(flood)
    assert disk.agent_processes() == []
    assert disk.swarm("run", "-e", "shell", "echo room").stdout == "room\n"
