"""The agent task's deadlines and its order of writes, on MockClock."""

import errno
import os

import pytest

from tests.support.fake_claude import FakeClaude
from trio_swarm.agents import commands
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.running import launch_plan
from trio_swarm.agents.storage.opening import open_agent
from trio_swarm.engines.shell import Shell
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files


async def test_a_silent_engine_has_sixty_seconds_to_answer(sim, mock_clock):
    sim.keeper.answers_handshake = False
    await sim.spawn("task")
    assert await sim.changes_at(60, sim.state) == ("starting", "failed")
    assert sim.agent.turn(1).error.code == "START_TIMEOUT"


async def test_a_turn_is_never_ended_for_its_silence(sim, mock_clock):
    sim.keeper.finishes_turns = False
    await sim.spawn("task")
    await sim.pass_time(365 * 86400)
    assert (sim.state(), sim.status()) == ("live", "working")


async def test_an_engine_that_ignores_a_cancel_is_ended_after_ten_seconds(sim, mock_clock):
    sim.keeper.finishes_turns = False
    await commands.cancel(await sim.spawn("task"))
    assert await sim.changes_at(10, sim.status) == ("working", "cancelled")


async def test_a_turn_that_finishes_ahead_of_its_cancel_is_done(sim, mock_clock):
    sim.keeper.finishes_turns = False
    await commands.cancel(await sim.spawn("task"))
    sim.keeper.say(type="done")
    await sim.pass_time(0)
    await sim.pass_time(20)
    assert (sim.state(), sim.status()) == ("live", "done")


async def test_a_keeper_that_does_not_end_is_forced_after_ten_seconds(sim, mock_clock):
    sim.keeper.obeys_end = False
    await commands.stop(await sim.spawn())
    assert await sim.changes_at(10, sim.state) == ("live", "stopped")


async def test_a_crash_loop_backs_off_and_a_finished_turn_resets_it(sim, mock_clock):
    sim.keeper.crashes_on_prompt = True
    agent = await sim.spawn("task")
    for _ in range(4):
        await commands.send(agent, Prompt("task"))
    for launched, pause in ((2, 1), (3, 2), (4, 4)):
        seen = await sim.changes_at(pause, lambda: len(sim.keeper.launches))
        assert seen == (launched, launched + 1)
    sim.keeper.crashes_on_prompt = False
    await commands.send(agent, Prompt("task"))
    assert await sim.changes_at(8, lambda: sim.status(6)) == ("queued", "done")
    sim.keeper.die(1)
    await sim.pass_time(0)
    await commands.send(agent, Prompt("task"))
    await sim.pass_time(0)
    assert sim.status(7) == "done"


@pytest.mark.parametrize(("status", "cause"), [(-15, "exited"), (129, "exited"), (0, "signalled")])
async def test_after_a_death_by_signal_nothing_is_decided_for_three_seconds(
    sim, mock_clock, status, cause
):
    sim.keeper.finishes_turns = False
    await commands.send(await sim.spawn("task"), Prompt("next"))
    sim.keeper.die(status, cause)
    seen = await sim.changes_at(3, lambda: (sim.status(), len(sim.keeper.launches)))
    assert seen == (("working", 1), ("interrupted", 2))


async def test_an_engine_that_keeps_dying_by_signal_before_it_is_ready_fails(sim, mock_clock):
    sim.keeper.answers_handshake = False
    await sim.spawn("task")
    for _ in range(3):
        assert sim.state() == "starting"
        sim.keeper.die(143)
        await sim.pass_time(3)
        await sim.pass_time(10)
    assert sim.agent.turn(1).error.code == "ENGINE_DID_NOT_START"


async def test_a_daemon_that_is_going_down_starts_no_turn_and_no_engine(sim, mock_clock):
    agent = await sim.spawn()
    sim.context.closing.set()
    await commands.send(agent, Prompt("task"))
    await sim.pass_time(0)
    sim.keeper.die(-15)
    await sim.pass_time(100)
    assert (sim.status(), len(sim.keeper.launches)) == ("queued", 1)


async def test_a_missing_folder_is_retried_with_backoff_and_resume_tries_now(sim, mock_clock):
    (folder := sim.root / "project").mkdir()
    agent = await sim.spawn(cwd=folder)
    for pauses in ([5, 10], []):
        await sim.pass_time(1000)
        folder.rmdir()
        number = await commands.send(agent, Prompt("task"))
        await sim.pass_time(0)
        assert sim.state() == "held"
        if pauses:
            await sim.pass_time(pauses[0])
            folder.mkdir()
            assert await sim.changes_at(pauses[1], sim.state) == ("held", "live")
        else:
            folder.mkdir()
            await commands.resume(agent, methods.Resume(agent.id), sim.context)
            await sim.pass_time(0)
        assert sim.status(number) == "done"


@pytest.mark.parametrize(
    ("code", "then"),
    [
        (Code.CREDENTIAL_REQUIRED, "done"),
        (Code.NETWORK_UNAVAILABLE, "done"),
        (Code.CONVERSATION_LOST, "queued"),
    ],
)
async def test_only_a_hold_that_time_can_cure_is_retried(sim, mock_clock, monkeypatch, code, then):
    def refuse(*_, **__):
        raise SwarmError(code, "Not now.")

    agent = await sim.spawn("first")
    await sim.pass_time(300)
    agent.ledger.has_history = True
    with monkeypatch.context() as patch:
        patch.setattr(launch_plan, "plan", refuse)
        await commands.send(agent, Prompt("second"))
        await sim.pass_time(0)
    assert await sim.changes_at(5, lambda: sim.status(2)) == ("queued", then)


async def test_restored_queues_start_a_second_apart_and_halt_until_the_login_works(sim, mock_clock):
    claudes = [await FakeClaude.spawn(sim, name, "cut short") for name in "abcde"]
    for claude in claudes:
        await claude.send("queued")
    await sim.restart_daemon(meanwhile=lambda: [each.die(-15, "signalled") for each in claudes])

    def launched():
        return [claude for claude in claudes if "queued" in claude.prompts]

    for count in (1, 2):
        assert await sim.changes_at(1, lambda: len(launched())) == (count, count + 1)
    for claude in launched():
        await claude.fail(401)
    for pause in (2, 5, 10):
        await sim.pass_time(pause)
    resumed, last = (claude for claude in claudes if claude.state == "held")
    assert len(launched()) == 3
    await commands.resume(resumed.agent, methods.Resume(resumed.agent.id), sim.context)
    await sim.pass_time(0)
    await resumed.finish()
    await sim.pass_time(20)
    assert last.statuses == ["interrupted", "working"]


async def test_with_no_restore_a_held_agent_is_detached_so_a_prompt_wakes_it(sim, mock_clock):
    (folder := sim.root / "project").mkdir()
    agent = await sim.spawn(cwd=folder)
    await sim.pass_time(10)
    folder.rmdir()
    await commands.send(agent, Prompt("first"))
    await sim.restart_daemon(may_launch=False, meanwhile=folder.mkdir)
    await sim.pass_time(300)
    assert (sim.state(), sim.status()) == ("detached", "queued")
    await commands.send(sim.agent, Prompt("second"))
    await sim.pass_time(0)
    assert (sim.status(1), sim.status(2)) == ("done", "done")


async def test_prompts_frames_and_outcomes_are_synced_before_anyone_hears_of_them(
    sim, mock_clock, monkeypatch
):
    agent, synced, early = await sim.spawn(), [0], []
    log = agent.store.log.path
    monkeypatch.setattr(files, "sync", lambda path: synced.append(os.path.getsize(log)))

    def check(*_):
        early.append(synced[-1] < os.path.getsize(log))

    sim.keeper.on_input = check
    sim.roster.listen(agent.id, check)
    await commands.send(agent, Prompt("task"))
    await sim.pass_time(0)
    assert (sim.status(), early) == ("done", [False] * 4)


async def test_a_prompt_whose_sync_fails_is_refused_and_never_runs(sim, mock_clock, monkeypatch):
    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    agent = await sim.spawn()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Input/output"):
        patch.setattr(files, "sync", fail)
        await commands.send(agent, Prompt("refused", key="key"))
    assert open_agent(agent.store)[1].turns == 0
    await commands.send(agent, Prompt("accepted", key="key"))
    await sim.pass_time(0)
    assert [frame["script"] for frame in sim.keeper.frames[1:]] == ["accepted"]


async def test_an_error_in_an_agents_task_is_reported_and_retried(sim, mock_clock, monkeypatch):
    agent = await sim.spawn()
    with monkeypatch.context() as patch:
        patch.setattr(sim.keeper, "read", lambda offset: 1 / 0)
        await commands.send(agent, Prompt("task"))
        await sim.pass_time(0)
        assert [problem.code for problem in sim.roster.problems()] == ["INTERNAL_ERROR"]
    await sim.pass_time(5)
    assert (sim.status(), sim.roster.problems()) == ("done", [])


async def test_a_bug_in_a_dialogue_fails_the_launch_instead_of_hanging_it(
    sim, mock_clock, monkeypatch
):
    monkeypatch.setattr(Shell, "read", lambda *_: 1 / 0)
    await sim.spawn("task")
    assert (sim.state(), sim.agent.turn(1).error.code) == ("failed", "INTERNAL_ERROR")


async def test_a_prompt_is_refused_from_the_moment_a_stop_is_recorded(sim, mock_clock):
    sim.keeper.obeys_end = False
    await commands.stop(agent := await sim.spawn())
    with pytest.raises(SwarmError, match="is stopped"):
        await commands.send(agent, Prompt("task"))
