"""Caps stop a turn that is running, on costs that are estimated where an engine reports none."""

import subprocess
import sys

import genai_prices
import pytest

from tests.support.fake_claude import FakeClaude
from trio_swarm.agents import spawning
from trio_swarm.agents.core.recorder import Recorder
from trio_swarm.protocol import methods
from trio_swarm.protocol.prices import Tier, cost_of
from trio_swarm.protocol.records import Usage
from trio_swarm.system import prices

DOLLAR = Usage(input_tokens=10**6)


@pytest.fixture
def priced(monkeypatch):
    """The model `known` costs a dollar for a million tokens. The engine reports no cost itself."""

    async def look_up(model):
        return (Tier(0, 1, 1, 1),) if model == "known" else ()

    monkeypatch.setattr(prices, "look_up", look_up)
    monkeypatch.setattr("trio_swarm.engines.claude.headless.Claude.prices_its_turns", False)


async def report(sim, claude, usage=DOLLAR, model="known", *, ends_turn=False):
    async with claude.agent.change() as change:
        Recorder(change).usage(usage, model)
        if ends_turn:
            Recorder(change).end_turn("done")
    await sim.pass_time(0)


def costs(usage):
    return usage.cost_usd, usage.estimated_usd


@pytest.mark.parametrize("cap", [{"max_usd": 2}, {"max_tokens": 2 * 10**6}])
async def test_the_first_report_past_a_cap_stops_the_turn_and_keeps_the_queue(
    sim, mock_clock, priced, cap
):
    a = await FakeClaude.spawn(sim, "a", "long", **cap)
    await a.send("next")
    await report(sim, a)
    await sim.restart_daemon()
    assert a.statuses == ["working", "queued"]
    await report(sim, a)
    assert (a.statuses, a.state) == (["failed", "queued"], "held")
    assert (a.agent.turn(1).error.code, costs(a.agent.turn(1).usage)) == ("SPEND_CAP", (2, 2))
    await spawning.update(sim.roster, a.agent, methods.Update("a", **dict.fromkeys(cap, 10**8)))
    await sim.pass_time(0)
    assert a.prompts == ["long", "next"]


async def test_a_cap_that_was_passed_as_the_daemon_died_is_applied_by_the_next(
    sim, mock_clock, priced
):
    a = await FakeClaude.spawn(sim, "a", "long", max_usd=1)
    sim.parts.cancel()
    await report(sim, a)
    assert a.statuses == ["working"]
    await sim.restart_daemon()
    await sim.pass_time(0.25)
    assert a.statuses == ["failed"]


async def test_the_daily_cap_stops_every_turn_that_spends(sim, mock_clock, priced):
    sim.configure("limits.max_daily_usd = 2")
    a, b, c = [await FakeClaude.spawn(sim, name, "long") for name in "abc"]
    await report(sim, a)
    await report(sim, b)
    assert [a.statuses, b.statuses, c.statuses] == [["failed"], ["failed"], ["working"]]
    await report(sim, c)
    assert c.statuses == ["failed"]


async def test_background_work_is_stopped_at_a_cap_only_if_it_spends(sim, mock_clock, priced):
    a = await FakeClaude.spawn(sim, "a", "task", max_usd=1)
    async with a.agent.change() as change:
        Recorder(change).background(["a subagent"])
    await report(sim, a, ends_turn=True)
    sent = a.delivered
    assert a.statuses == ["done"]
    await report(sim, a)
    assert (a.statuses, a.delivered > sent) == (["done", "failed"], True)
    assert a.agent.turn(2).error.code == "SPEND_CAP"


async def test_a_reported_cost_replaces_the_estimates_and_covers_the_turns_later_tokens(
    sim, mock_clock, priced
):
    a = await FakeClaude.spawn(sim, "a", "one")
    await report(sim, a)
    await sim.restart_daemon()
    await report(sim, a)
    assert costs(a.agent.ledger.usage) == (2, 2)
    await report(sim, a, Usage(cost_usd=1.5))
    await report(sim, a, ends_turn=True)
    await a.send("two")
    await report(sim, a, ends_turn=True)
    live = a.agent.ledger
    await sim.restart_daemon()
    assert [costs(a.agent.turn(number).usage) for number in (1, 2)] == [(1.5, None), (1, 1)]
    for ledger in (live, a.agent.ledger):
        assert costs(ledger.usage) == costs(ledger.days_usage) == (2.5, 1)


@pytest.mark.parametrize("cure", [{"max_tokens": 10**8}, {"model": "known"}, None])
@pytest.mark.parametrize("cap", ["max_agent_usd", "max_daily_usd"])
async def test_a_dollar_cap_holds_an_agent_whose_model_has_no_price(
    sim, mock_clock, priced, cap, cure
):
    sim.configure(f"limits.{cap} = 100")
    a = await FakeClaude.spawn(sim, "a", "long")
    await a.send("next")
    await report(sim, a, model="homemade")
    await sim.restart_daemon()
    assert (a.statuses, a.state) == (["failed", "queued"], "held")
    assert "no price is known for homemade" in a.agent.ledger.reason.detail
    if cure:
        await spawning.update(sim.roster, a.agent, methods.Update("a", **cure))
    else:
        await sim.enforcer.try_now(a.agent)
    await sim.pass_time(0)
    assert a.statuses == ["failed", "working"]


async def test_no_price_is_needed_without_a_dollar_cap_or_if_the_engine_will_give_the_cost(
    sim, mock_clock, priced, monkeypatch
):
    a = await FakeClaude.spawn(sim, "a", "task")
    await report(sim, a, model="homemade")
    monkeypatch.setattr("trio_swarm.engines.claude.headless.Claude.prices_its_turns", True)
    b = await FakeClaude.spawn(sim, "b", "task", max_usd=100)
    await report(sim, b, model="homemade")
    assert a.statuses == b.statuses == ["working"]


async def test_a_cap_holds_an_agent_whose_engine_reports_no_usage(sim, mock_clock):
    a = await FakeClaude.spawn(sim, "a", "/local", max_tokens=100)
    await a.send("one")
    await a.send("two")
    for _ in range(2):
        async with a.agent.change() as change:
            Recorder(change).end_turn("done")
        await sim.pass_time(0)
    assert (a.statuses, a.state) == (["done", "done", "queued"], "held")
    assert "reports no usage" in a.agent.ledger.reason.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "listed"),
    [("gpt-5.5", "gpt-5.5"), ("anthropic/claude-sonnet-4-5[1m]", "claude-sonnet-4-5")],
)
async def test_an_estimate_is_what_the_price_list_itself_works_out(given, listed):
    price = await prices.look_up(given)
    assert len(price) > 1
    for total in (1000, price[1].above, price[1].above + 1):
        theirs = genai_prices.Usage(input_tokens=total, cache_read_tokens=700, output_tokens=50)
        expected = float(genai_prices.calc_price(theirs, listed).total_price)
        assert cost_of(Usage(total - 700, 50, 700), price) == pytest.approx(expected)


@pytest.mark.slow
def test_the_price_list_stays_out_of_the_daemon():
    code = """if True:
        import sys, trio, trio_swarm.daemon
        from trio_swarm.system.prices import look_up
        print(bool(trio.run(look_up, "gpt-5")), trio.run(look_up, "homemade"))
        print({"genai_prices", "pydantic"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True ()\nset()\n"
