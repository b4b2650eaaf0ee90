"""Places to work in, spend caps, usage limits and requests' deadlines, on MockClock."""

from datetime import datetime, time, timedelta

import pytest

from tests.support.fake_claude import FakeClaude
from trio_swarm.agents import commands, spawning
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError

HOUR = timedelta(hours=1)


async def several(sim, names):
    found = []
    for name in names:
        found.append(await FakeClaude.spawn(sim, name, f"task of {name}"))
        await sim.pass_time(0.01)
    return found


def phases(*claudes):
    return [claude.agent.ledger.phase for claude in claudes]


def reason(claude):
    return claude.agent.ledger.reason


async def test_turns_past_max_working_wait_with_no_engine_and_start_in_order(sim, mock_clock):
    sim.configure("limits.max_working = 2")
    a, b, c, d = await several(sim, "abcd")
    assert phases(a, b, c, d) == ["working", "working", "queued", "queued"]
    assert (c.state, c.launches) == ("asleep", [])
    await b.finish()
    assert phases(a, b, c, d) == ["working", "done", "working", "queued"]


async def test_a_long_queue_on_one_agent_takes_turns_with_others_across_restarts(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    (a,) = await several(sim, "a")
    await a.send("second")
    await a.send("third")
    c, b = await several(sim, "cb")
    for working in (a, c, b, a, a):
        await sim.restart_daemon()
        assert [it for it in (a, b, c) if it.agent.ledger.running] == [working]
        await sim.pass_time(1)
        await working.finish()
    assert a.prompts == ["task of a", "second", "third"]
    assert sim.summary.done


async def test_a_blocked_turn_gives_up_its_place_and_goes_on_once_answered(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    a, b, c = await several(sim, "abc")
    await a.ask()
    assert phases(a, b, c) == ["blocked", "working", "queued"]
    await commands.answer(a.agent, methods.Answer("a", allow=True))
    await b.finish()
    assert phases(a, b, c) == ["working", "done", "queued"]


async def test_a_turn_that_waits_for_another_agent_gives_up_its_place(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    a, b, c = await several(sim, "abc")
    with sim.enforcer.waiting(a.agent, b.agent):
        await sim.pass_time(0)
        assert phases(a, b, c) == ["working", "working", "queued"]
        await b.finish()
        assert phases(a, b, c) == ["working", "done", "queued"]


async def test_an_agent_that_cannot_launch_or_is_stopped_keeps_no_place(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    (a,) = await several(sim, "a")
    (sim.root / "gone").mkdir()
    b = await FakeClaude.spawn(sim, "b", "task", cwd=sim.root / "gone")
    c, d = await several(sim, "cd")
    (sim.root / "gone").rmdir()
    await commands.stop(c.agent)
    await a.finish()
    assert (b.state, c.state, phases(d)) == ("held", "stopped", ["working"])


async def test_a_raised_max_working_is_noticed_within_five_seconds(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    _, b = await several(sim, "ab")
    sim.configure("limits.max_working = 2")
    await sim.pass_time(5)
    assert phases(b) == ["working"]


async def test_with_no_restore_a_waiting_turn_is_not_started(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    a, b = await several(sim, "ab")
    await sim.restart_daemon(may_launch=False, meanwhile=lambda: a.say(type="result"))
    assert (b.state, b.launches) == ("detached", [])


@pytest.mark.parametrize(
    ("cap", "used"), [({"max_usd": 1}, {"usd": 0.5}), ({"max_tokens": 100}, {"tokens": 50})]
)
async def test_at_its_cap_an_agent_is_held_with_its_queue_until_that_is_raised(
    sim, mock_clock, cap, used
):
    a = await FakeClaude.spawn(sim, "a", "one", **cap)
    await a.send("two")
    await a.send("three")
    await a.finish(**used)
    await a.finish(**used)
    await sim.restart_daemon()
    await sim.pass_time(7 * 86400)
    assert (a.state, reason(a).code, a.statuses[-1]) == ("held", "SPEND_CAP", "queued")
    assert (len(a.launches), a.is_running()) == (1, False)
    with pytest.raises(SwarmError, match="swarm set a --max-"):
        await sim.enforcer.try_now(a.agent)
    await spawning.update(sim.roster, a.agent, methods.Update("a", **dict.fromkeys(cap, 1000)))
    await sim.pass_time(0)
    assert (a.state, a.prompts) == ("live", ["one", "two", "three"])
    assert a.resumed[-1] is not None


async def test_the_settings_cap_each_agent_unless_it_has_a_cap_of_its_own(sim, mock_clock):
    sim.configure("limits.max_agent_usd = 1")
    a = await FakeClaude.spawn(sim, "a", "task")
    b = await FakeClaude.spawn(sim, "b", "task", max_usd=5)
    await a.finish(usd=2)
    await b.finish(usd=2)
    assert (a.state, a.statuses, b.state) == ("held", ["done"], "live")
    await a.send("more")
    sim.configure("limits.max_agent_usd = 3")
    await sim.pass_time(5)
    assert a.statuses == ["done", "working"]


async def test_the_daily_cap_counts_removed_agents_and_ends_at_midnight(sim, mock_clock):
    sim.configure("limits.max_daily_usd = 1")
    a, b, c = await several(sim, "abc")
    await a.finish(usd=0.75)
    await spawning.remove(sim.roster, a.agent, force=False)
    await b.send("more")
    await sim.restart_daemon()
    await b.finish(usd=0.25)
    assert (b.state, reason(b).code, phases(c)) == ("held", "SPEND_CAP", ["working"])
    midnight = datetime.combine(sim.now().astimezone().date() + 24 * HOUR, time()).astimezone()
    assert reason(b).resets_at == midnight
    left = (midnight - sim.now()).total_seconds()
    assert await sim.changes_at(left, lambda: b.statuses[-1]) == ("queued", "working")


async def test_a_usage_limit_holds_the_account_until_its_reset_across_restarts(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "task")
    await a.send("next")
    await a.hit_limit(reset := sim.now() + HOUR)
    b = await FakeClaude.spawn(sim, "b", "task")
    other = await FakeClaude.spawn(sim, "other", "task", env={"CLAUDE_CONFIG_DIR": "/other"})
    await sim.restart_daemon()
    for held in (a, b):
        assert (held.state, reason(held).code) == ("held", "USAGE_LIMIT")
        assert (reason(held).resets_at, held.is_running()) == (reset, False)
    assert phases(other) == ["working"]
    assert await sim.changes_at(3600, lambda: phases(a, b)) == (["queued"] * 2, ["working"] * 2)
    assert (a.statuses, a.agent.turn(3).source) == (["failed", "queued", "working"], "limit")
    await a.finish()
    assert [prompt[:14] for prompt in a.prompts] == ["task", "Your last turn", "next"]


async def test_a_reset_that_passes_during_a_suspend_is_noticed(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "task")
    await a.hit_limit(sim.now() + HOUR)
    sim.epoch += 8 * HOUR
    await sim.pass_time(5)
    assert a.statuses == ["failed", "working"]


async def test_without_a_reset_time_it_backs_off_until_a_turn_is_done(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "task")
    for pause in (60, 120, 240, 480, 960, 1920, 3600, 3600):
        await a.hit_limit()
        assert await sim.changes_at(pause, lambda: a.state) == ("held", "live")
    await a.finish()
    await a.send("next")
    await a.hit_limit(sim.now() - HOUR)
    assert await sim.changes_at(60, lambda: a.state) == ("held", "live")


async def test_cancel_calls_off_all_that_would_start_at_the_reset(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "task")
    await a.send("next")
    await a.hit_limit(sim.now() + HOUR)
    await commands.cancel(a.agent)
    await sim.pass_time(7200)
    assert (a.state, a.statuses) == ("asleep", ["failed", "cancelled", "cancelled"])


async def test_resume_lifts_a_usage_limit_from_the_account_for_good(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "task")
    await a.hit_limit(sim.now() + HOUR)
    await commands.cancel(a.agent)
    b = await FakeClaude.spawn(sim, "b", "task")
    await sim.enforcer.try_now(b.agent)
    await sim.restart_daemon()
    await a.send("again")
    assert phases(a, b) == ["working", "working"]


async def test_an_engine_that_may_have_dropped_the_prompt_is_reminded_of_it(
    sim, mock_clock, monkeypatch
):
    monkeypatch.setattr("trio_swarm.engines.claude.headless.Claude.keeps_failed_prompts", False)
    a = await FakeClaude.spawn(sim, "a", "the task")
    for pause in (60, 120):
        await a.hit_limit()
        await sim.pass_time(pause)
    assert a.prompts[1] == a.prompts[2]
    assert a.prompts[1].endswith("the request was:\n\nthe task")


async def test_an_unanswered_request_is_denied_at_its_deadline_across_restarts(sim, mock_clock):
    sim.configure("limits.request_timeout = 600")
    a = await FakeClaude.spawn(sim, "a", "task")
    await a.ask()
    await sim.pass_time(100)
    await a.ask()
    await sim.restart_daemon()
    assert await sim.changes_at(500, lambda: len(a.answers)) == (0, 1)
    assert await sim.changes_at(100, lambda: len(a.answers)) == (1, 2)
    assert {answer["behavior"] for answer in a.answers} == {"deny"}
    assert "Nobody answered within 600 s" in a.answers[0]["message"]
    await a.finish()
    assert (a.statuses, a.agent.turn(1).unanswered) == (["done"], 2)


async def test_a_request_has_no_deadline_unless_one_is_set(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "task")
    b = await FakeClaude.spawn(sim, "b", "task", request_timeout=60)
    await a.ask()
    await b.ask()
    await sim.pass_time(365 * 86400)
    assert phases(a, b) == ["blocked", "working"]


async def test_the_place_that_a_parent_gives_up_goes_to_its_child(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    a, b = await several(sim, "ab")
    child = sim.keepers["child"] = FakeClaude(sim, "child")
    asked = methods.Spawn(str(sim.root), "claude", "task", "child")
    await spawning.spawn(sim.roster, asked, a.agent)
    await sim.pass_time(0)
    assert phases(a, b, child) == ["working", "queued", "working"]


async def test_an_engine_that_waits_for_a_place_sleeps_after_the_idle_linger(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    a, b = await several(sim, "ab")
    await a.send("second")
    await a.finish()
    assert await sim.changes_at(300, lambda: a.state) == ("live", "asleep")
    await b.finish()
    assert a.statuses == ["done", "working"]


async def test_the_agent_that_met_a_limit_tries_first_so_the_pause_doubles(sim, mock_clock):
    sim.configure("limits.max_working = 1")
    a, b = await several(sim, "ab")
    for pause in (60, 120):
        await a.hit_limit()
        assert await sim.changes_at(pause, lambda: a.state) == ("held", "live")
    assert b.prompts == []


async def test_an_agent_that_cannot_be_written_is_reported_and_holds_up_no_other(
    sim, mock_clock, monkeypatch
):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    sim.configure("limits.max_working = 1")
    a, b, c = await several(sim, "abc")
    with monkeypatch.context() as patch:
        patch.setattr(b.agent.store, "write", refuse)
        await a.finish()
        await sim.pass_time(5)
        assert phases(b, c) == ["queued", "working"]
        await c.finish()
        await sim.run_for(20)
        assert [problem.agent for problem in sim.roster.problems()] == [b.agent.id]
    await sim.pass_time(5)
    assert (phases(b), sim.roster.problems()) == (["working"], [])


@pytest.mark.parametrize(
    "fault", ["agents.storage.store.Store.write", "system.open_files.check_spare_files"]
)
async def test_a_fault_that_stops_everyone_does_not_end_with_all_starting_at_once(
    sim, mock_clock, monkeypatch, fault
):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    sim.configure("limits.max_working = 1")
    _, *rest = await several(sim, "abcdef")
    with monkeypatch.context() as patch:
        patch.setattr(f"trio_swarm.{fault}", refuse)
        sim.configure("limits.max_working = 2")
        await sim.run_for(40)
    for _ in rest:  # Each retries on a timer of its own, so any may be the first to recover.
        await sim.run_for(11)
        (working,) = (claude for claude in rest if claude.agent.ledger.running)
        await working.finish()
    assert phases(*rest) == ["done"] * 5


async def test_a_listing_applies_settings_that_were_edited_while_nothing_was_queued(
    sim, mock_clock
):
    sim.configure("limits.max_agent_usd = 1")
    a, b = await several(sim, "ab")
    await a.finish(usd=2)
    await b.ask()
    await sim.pass_time(3600)
    sim.configure("limits.request_timeout = 60")
    await sim.enforcer.catch_up()
    assert (reason(a), phases(b)) == (None, ["working"])
