"""The runner's rules and threading, on MockClock with an injected wall clock."""

import errno
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
import trio

from tests.support.fake_claude import FakeClaude
from trio_swarm.agents import commands, spawning
from trio_swarm.agents.storage import threads
from trio_swarm.jobs import editing, slots
from trio_swarm.jobs.store import JobStore
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError

HOUR = timedelta(hours=1)


def at(hour, minute=0):
    return datetime(2027, 1, 5, hour, minute, tzinfo=UTC)


async def hourly(sim, name="j", agent="a", spawn=None, **fields):
    """It is 09:00, so the first slot is an hour away."""
    claude = sim.keepers.get(agent) or await FakeClaude.spawn(sim, agent, **spawn or {})
    fields = {"cron": "@hourly", "prompt": "work", "tz": "UTC"} | fields
    await editing.add(sim.jobs, methods.AddJob(name, agent, **fields))
    await sim.pass_time(0)
    return claude


async def edit(sim, **fields):
    job = await editing.update(sim.jobs, methods.UpdateJob("j", **fields))
    await sim.pass_time(0)
    return job


def record(sim, name="j"):
    return sim.jobs.registry.find(name).record


def statuses(sim, name="j"):
    return [run.status for run in record(sim, name).history]


def path(sim, name="j"):
    return next((sim.root / "jobs").glob(f"{name}-*.json"))


async def be_down_for(sim, span, meanwhile=lambda: None):
    def pass_time():
        sim.epoch += span
        meanwhile()

    await sim.restart_daemon(meanwhile=pass_time)


async def test_a_new_job_fires_when_its_time_comes_once_for_each_slot(sim, mock_clock):
    a = await hourly(sim)
    for fires in (1, 2):
        assert await sim.changes_at(3600, lambda: len(a.prompts)) == (fires - 1, fires)
        await a.finish()
    assert (a.agent.turn(2).source, record(sim).next_at) == ("job:j", at(12))


async def test_a_paused_job_never_fires_and_an_edit_or_an_unpause_counts_from_now(sim, mock_clock):
    a = await hourly(sim)
    assert (await edit(sim, paused=True)).next_at is None
    await sim.pass_time(5 * 3600)
    assert (await edit(sim, paused=False)).next_at == at(15)
    assert (await edit(sim, cron="30 9,16 * * *")).next_at == at(16, 30)
    assert a.prompts == []


async def test_without_a_zone_a_job_takes_the_machines(sim, mock_clock, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    await hourly(sim, cron="0 19 * * *", tz=None)
    assert (record(sim).tz, record(sim).next_at) == ("Asia/Tokyo", at(10))


async def test_a_schedule_that_can_never_fire_is_not_saved_even_paused(sim, mock_clock):
    await hourly(sim)
    with pytest.raises(SwarmError, match="never fire"):
        await hourly(sim, "other", cron="0 0 30 2 *")
    with pytest.raises(SwarmError, match="never fire"):
        await edit(sim, cron="0 0 30 2 *", paused=True)
    assert [(job.cron, job.paused) for job in sim.jobs.describe()] == [("@hourly", False)]


async def test_a_suspend_between_a_slot_and_its_start_leaves_one_true_run(sim, mock_clock):
    a = await hourly(sim, cron="0 10 * * *")
    await a.send("a person's")
    await sim.pass_time(3600)
    sim.epoch += 3 * HOUR
    await a.finish()
    await sim.pass_time(60)
    await a.finish()
    (run,) = record(sim).history
    assert (run.due_at, run.started_at, run.ended_at) == (at(10), at(13), at(13, 1))
    assert (run.status, a.prompts) == ("done", ["a person's", "work"])


async def test_a_daemon_that_is_going_down_leaves_a_slot_to_the_next(sim, mock_clock):
    a = await hourly(sim)
    sim.context.closing.set()
    await sim.pass_time(3600)
    assert statuses(sim) == []
    await sim.restart_daemon()
    assert a.prompts == ["work"]


async def test_after_downtime_or_a_suspend_it_fires_once_and_goes_on_from_now(sim, mock_clock):
    a = await hourly(sim)
    await be_down_for(sim, 5.5 * HOUR)
    (run,) = record(sim).history
    assert (run.due_at, run.started_at, record(sim).next_at) == (at(10), at(14, 30), at(15))
    await a.finish()
    sim.epoch += 3 * HOUR
    assert await sim.changes_at(30, lambda: len(a.prompts)) == (1, 2)
    assert record(sim).next_at == at(18)


@pytest.mark.parametrize(
    ("late", "runs"),
    [(60, ["working"]), (60.001, ["skipped"]), (3601, ["skipped", "working"]), (9000, ["skipped"])],
)
async def test_a_job_may_skip_the_slots_that_it_missed(sim, mock_clock, late, runs):
    await hourly(sim, on_miss="skip")
    await be_down_for(sim, HOUR + timedelta(seconds=late))
    assert statuses(sim) == runs
    assert sum(run.slots for run in record(sim).history) == 1 + late // 3600


@pytest.mark.parametrize("writes_that_land", [0, 1, 2])
async def test_a_crash_around_queueing_fires_the_slot_once(
    sim, mock_clock, monkeypatch, writes_that_land
):
    a, write, landed = await hourly(sim), JobStore.write, []

    def write_until_the_crash(store, record):
        if len(landed) == writes_that_land:
            raise OSError(errno.ENOSPC, "full")
        landed.append(record)
        return write(store, record)

    with monkeypatch.context() as patch:
        patch.setattr(JobStore, "write", write_until_the_crash)
        await sim.pass_time(3600)
        assert len(a.prompts) == min(writes_that_land, 1)
    await sim.restart_daemon()
    await a.finish()
    assert (a.prompts, statuses(sim), sim.jobs.problems()) == (["work"], ["done"], [])


async def test_a_clock_that_is_set_back_repeats_no_slot_and_loses_none(sim, mock_clock):
    a = await hourly(sim)
    await sim.pass_time(3600)
    await a.finish()
    sim.epoch -= HOUR / 2
    await edit(sim, prompt="other")
    assert record(sim).next_at == at(11)
    sim.epoch += 10_000 * HOUR
    await sim.pass_time(30)
    await a.finish()
    sim.epoch -= 10_000 * HOUR
    await sim.pass_time(30)
    assert record(sim).next_at == at(12)


async def test_a_slot_is_skipped_while_the_last_turn_runs_or_its_agent_is_stopped(sim, mock_clock):
    a = await hourly(sim)
    await sim.pass_time(3600)
    await sim.pass_time(3600)
    await commands.stop(a.agent)
    await sim.pass_time(3600)
    assert [(run.status, run.error and run.error.code) for run in record(sim).history] == [
        ("cancelled", None),
        ("skipped", "STILL_RUNNING"),
        ("skipped", "AGENT_STOPPED"),
    ]
    assert a.prompts == ["work"]


async def test_a_turn_that_ended_with_no_daemon_has_its_outcome_and_blocks_no_slot(sim, mock_clock):
    a = await hourly(sim)
    await sim.pass_time(3600)
    await be_down_for(sim, HOUR, lambda: a.say(type="result", is_error=True, result="broke"))
    first, second = record(sim).history
    assert (first.status, first.error.detail, first.started_at) == ("failed", "broke", at(10))
    assert (second.status, record(sim).describe().last_run) == ("working", second)
    await be_down_for(sim, HOUR / 2, lambda: a.die(-15, "signalled"))
    assert statuses(sim) == ["failed", "interrupted"]


async def test_a_failure_is_recorded_moves_the_time_on_and_delays_no_other_job(sim, mock_clock):
    b = await hourly(sim, agent="b")
    a = await hourly(sim, "other")
    await spawning.remove(sim.roster, b.agent, force=False)
    await sim.pass_time(3600)
    (run,) = record(sim).history
    assert (run.status, run.error.code, record(sim).next_at) == (
        "failed",
        "AGENT_NOT_FOUND",
        at(11),
    )
    assert a.prompts == ["work"]


async def test_a_store_that_cannot_be_read_makes_that_pass_do_nothing(sim, mock_clock):
    a = await hourly(sim)
    os.rename(sim.root / "jobs", sim.root / "aside")
    (sim.root / "jobs").touch()
    await sim.pass_time(3600)
    assert (a.prompts, len(sim.jobs.describe())) == ([], 1)
    assert "No job fires" in sim.jobs.problems()[0].detail
    (sim.root / "jobs").unlink()
    os.rename(sim.root / "aside", sim.root / "jobs")
    await sim.pass_time(30)
    assert a.prompts == ["work"]


async def test_a_job_whose_file_is_deleted_mid_turn_is_forgotten(sim, mock_clock):
    a = await hourly(sim)
    await sim.pass_time(3600)
    path(sim).unlink()
    await a.finish()
    await sim.pass_time(3600)
    assert (a.prompts, sim.jobs.describe(), os.listdir(sim.root / "jobs")) == (["work"], [], [])
    assert sim.news[-1].name == "j"


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda job: "{", "DAMAGED_RECORD"),
        (lambda job: json.dumps(job | {"cron": "often"}), "DAMAGED_RECORD"),
        (lambda job: json.dumps(job | {"next_at": "2027-01-05T10:00:00"}), "DAMAGED_RECORD"),
        (lambda job: json.dumps(job, separators=",:").replace("work", "worm"), "DAMAGED_RECORD"),
        (lambda job: json.dumps(job | {"format": 3}), "NEWER_FORMAT"),
    ],
)
async def test_a_damaged_job_is_reported_left_alone_and_stops_no_other(
    sim, mock_clock, damage, code
):
    await hourly(sim, "bad")
    a = await hourly(sim)
    path(sim, "bad").write_text(text := damage(json.loads(path(sim, "bad").read_text())))
    await be_down_for(sim, HOUR)
    (problem,) = sim.jobs.problems()
    assert (problem.code, a.prompts, path(sim, "bad").read_text()) == (code, ["work"], text)
    assert str(path(sim, "bad")) in problem.detail
    if code == "DAMAGED_RECORD":
        await editing.remove(sim.jobs, "bad")
        assert sim.jobs.problems() == []


async def test_running_by_hand_fires_a_paused_job_and_is_recorded(sim, mock_clock):
    a = await hourly(sim)
    await edit(sim, paused=True)
    run = await sim.jobs.fire_now(sim.jobs.registry.find("j"))
    await sim.pass_time(1)
    assert (run.turn, run.due_at, a.prompts) == ("t1", at(9), ["work"])
    assert (await sim.jobs.fire_now(sim.jobs.registry.find("j"))).status == "skipped"
    await a.fail()
    assert statuses(sim) == ["failed", "skipped"]
    with pytest.raises(SwarmError, match="Did you mean j"):
        sim.jobs.registry.find("jj")


async def test_a_second_start_returns_and_cancelling_the_first_ends_all_firing(sim, mock_clock):
    a = await hourly(sim)
    await sim.jobs.run()
    sim.parts.cancel()
    await sim.pass_time(7200)
    assert a.prompts == []


async def test_with_no_enabled_job_and_nothing_waiting_no_timer_is_set(sim, mock_clock):
    await hourly(sim)
    await edit(sim, paused=True)
    await sim.pass_time(600)
    assert trio.lowlevel.current_statistics().seconds_to_next_deadline == float("inf")


async def test_a_time_limit_counts_from_the_start_of_the_turn_across_restarts(sim, mock_clock):
    a = await hourly(sim, timeout=600)
    await a.send("a person's")
    await sim.pass_time(3600)
    await sim.pass_time(1000)
    await a.finish()
    await sim.pass_time(100)
    await sim.restart_daemon()
    assert await sim.changes_at(500, lambda: statuses(sim)) == (["working"], ["cancelled"])
    assert (a.statuses, record(sim).history[0].error.code) == (["done", "cancelled"], "TIMEOUT")


async def test_a_job_that_is_renamed_mid_turn_keeps_its_run(sim, mock_clock):
    a = await hourly(sim)
    await sim.pass_time(3600)
    await edit(sim, name="k")
    await a.finish()
    assert [(run.job, run.status) for run in record(sim, "k").history] == [("k", "done")]
    picture = {}
    for news in sim.news:
        picture.pop(news.name) if hasattr(news, "name") else picture.update(
            {news.job.name: news.job}
        )
    assert list(picture.values()) == sim.jobs.describe()


async def test_the_history_is_bounded_and_skips_do_not_crowd_out_runs(sim, mock_clock, monkeypatch):
    monkeypatch.setattr(slots, "HISTORY", 4)
    a = await hourly(sim)
    for fire in range(12):
        await sim.pass_time(3600)
        if fire < 5:
            await a.finish()
    assert statuses(sim) == ["done", "done", "working", "skipped", "skipped"]
    assert [run.slots for run in record(sim).history[-2:]] == [5, 1]
    await sim.pass_time(1)
    await a.fail()
    assert record(sim).describe().last_run.status == "failed"


async def test_a_run_goes_on_through_a_usage_limit_with_its_time_limit(sim, mock_clock):
    a = await hourly(sim, timeout=600)
    await sim.pass_time(3600)
    await a.hit_limit(sim.now() + 1.5 * HOUR)
    await sim.pass_time(3600)
    await sim.pass_time(1800)
    assert statuses(sim) == ["working", "skipped"]
    await sim.pass_time(600)
    run = record(sim).history[0]
    assert (run.status, run.turn, run.started_at) == ("cancelled", "t2", at(10))
    assert (a.agent.turn(2).continues, a.agent.turn(2).error.code) == ("t1", "TIMEOUT")


async def test_an_older_copy_of_its_file_does_not_pass_an_old_turn_off_as_new(sim, mock_clock):
    a = await hourly(sim)
    copy = json.loads(path(sim).read_text())
    await sim.pass_time(3600)
    await a.finish()
    path(sim).write_text(json.dumps(copy | {"next_at": at(11).isoformat()}))
    await sim.pass_time(3600)
    assert a.statuses == ["done", "working"]


async def test_a_job_that_is_paused_by_hand_does_not_fire(sim, mock_clock):
    a = await hourly(sim)
    path(sim).write_text(json.dumps(json.loads(path(sim).read_text()) | {"paused": True}))
    await sim.pass_time(3600)
    assert (a.prompts, record(sim).next_at) == ([], None)


async def test_only_its_whole_name_removes_a_job(sim, mock_clock):
    await hourly(sim, "backup-db")
    with pytest.raises(SwarmError, match="Did you mean backup-db"):
        await editing.remove(sim.jobs, "backup")


async def listed(claude, after=0, limit=100):
    page = await threads.page(claude.agent, after, limit)
    return [(thread.status, thread.input, thread.summary, thread.turns) for thread in page.threads]


async def test_single_resumes_one_conversation_and_keeps_one_thread(sim, mock_clock):
    a = await hourly(sim)
    assert await listed(a) == []
    await sim.pass_time(3600)
    await a.finish("first")
    await sim.pass_time(3000)
    await sim.pass_time(600)
    assert await listed(a) == [("working", "work", "first", 2)]
    await a.finish("second")
    assert await listed(a) == [("done", "work", "second", 2)]
    assert a.resumed[-1] == a.agent.turn(1).conversation == a.agent.turn(2).conversation


async def test_multi_gives_each_turn_a_fresh_conversation_and_a_thread(sim, mock_clock):
    old = "00000000-0000-4000-8000-000000000000"
    a = await FakeClaude.spawn(sim, "a", threading="multi", conversation=old)
    await a.send("one")
    await a.send("two")
    assert await listed(a) == [("working", "one", None, 1)]
    await a.hit_limit()
    await sim.pass_time(60)
    await a.finish("first")
    await a.fail()
    assert await listed(a) == [("done", "one", "first", 2), ("failed", "two", None, 1)]
    assert await listed(a, limit=1) + await listed(a, after=1) == await listed(a)
    assert a.resumed == [old, None, a.agent.turn(1).conversation, None]
