"""A failure to launch never spends a prompt of an agent that has run before."""

import os
import shutil

import pytest

from tests.support.waiting import until
from trio_swarm.agents import commands
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.jobs import editing
from trio_swarm.protocol import methods

START_TIMEOUT, FIRST_RETRY = 7, 5


async def asleep_after_a_turn(sim):
    sim.configure(f"[lifecycle]\nidle_linger = 1\nstart_timeout = {START_TIMEOUT}")
    await sim.spawn("first", name="a")
    await sim.run_for(2)
    assert sim.state() == "asleep"
    sim.keeper.answers_handshake = False


@pytest.mark.parametrize("how", ["ENGINE_DID_NOT_START", "START_TIMEOUT"])
async def test_an_engine_that_fails_in_its_handshake_is_held_and_tried_again(sim, mock_clock, how):
    await asleep_after_a_turn(sim)
    for prompt in ("second", "third"):
        await commands.send(sim.agent, Prompt(prompt))
    await sim.pass_time(0)
    if how == "START_TIMEOUT":
        await sim.pass_time(START_TIMEOUT)
    else:
        sim.keeper.die(-9)
        await sim.pass_time(0)
    assert (sim.agent.ledger.reason.code, sim.agent.ledger.queue) == (how, (2, 3))
    sim.keeper.answers_handshake = True
    assert await sim.changes_at(FIRST_RETRY, sim.state) == ("held", "live")
    assert [sim.status(number) for number in (2, 3)] == ["done", "done"]


async def test_the_jobs_of_an_agent_that_failed_to_launch_go_on(sim, mock_clock):
    await asleep_after_a_turn(sim)
    await editing.add(sim.jobs, methods.AddJob("j", "a", "* * * * *", "work", tz="UTC"))
    await sim.run_for(60 + START_TIMEOUT)
    assert sim.state() == "held"
    sim.keeper.answers_handshake = True
    await sim.run_for(60)
    assert [run.status for run in sim.jobs.registry.find("j").record.history] == ["done", "done"]


async def test_an_agent_that_has_never_started_fails_at_once(sim, mock_clock):
    sim.keeper.answers_handshake = False
    await sim.spawn("first")
    sim.keeper.die(1)
    await sim.run_for(60)
    assert (sim.state(), sim.status(), len(sim.keeper.launches)) == ("failed", "failed", 1)


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "in a pane"])
def test_a_real_engine_that_is_absent_for_a_moment_costs_no_prompt(machine, model, terminal):
    model.install("claude").accept_dialogs(machine)
    machine.spawn("one", engine="claude", terminal=terminal)
    assert machine.wait()["status"] == "done"
    machine.configure("[restore]\nsettle = 0")
    machine.swarm("daemon", "stop", "--agents")
    (machine.bin / "claude").rename(away := machine.root / "claude")
    for prompt in ("two", "three"):
        machine.send(prompt)
    assert machine.reaches(state="held", queued=2)["reason"]["code"] == "ENGINE_NOT_FOUND"
    away.rename(machine.bin / "claude")
    machine.wait("t3")
    assert machine.statuses() == ["done"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("back", ["in a moment", "once it is held"])
def test_a_shell_that_goes_missing_under_its_runner_does_not_fail_the_queue(machine, back):
    shell = machine.root / "shell"
    os.symlink(shutil.which("bash"), shell)
    machine.configure(f'[engines.shell]\ncommand = ["{shell}"]')
    machine.spawn("touch held; until [ -e go ]; do sleep 0.02; done")
    until((machine.work / "held").exists)
    for _ in range(3):
        machine.send("echo >> ran")
    away = shell.rename(machine.root / "away")
    (machine.work / "go").touch()
    if back == "in a moment":
        until(lambda: machine.statuses()[1] != "queued")
        machine.swarm("wait", "--timeout", "0.5", "a", status=None)
    else:
        assert machine.reaches(state="held", queued=2)["reason"]["code"] == "ENGINE_NOT_FOUND"
    away.rename(shell)
    machine.wait("t4")
    second = "done" if back == "in a moment" else "failed"
    assert machine.statuses() == ["done", second, "done", "done"]
