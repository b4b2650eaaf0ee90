"""The order of the queue, steers and conditional prompts, with a Claude Code in memory."""

import json
import random

import pytest

from tests.support.fake_claude import FakeClaude
from trio_swarm.agents import commands
from trio_swarm.agents.core import queue
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.prompt_outcome import work_of
from trio_swarm.protocol.errors import SwarmError


class SteeredClaude(FakeClaude):
    """It holds each message that comes during a turn, until the test says what becomes of it."""

    def __init__(self, sim, name):
        super().__init__(sim, name)
        self.held = {}

    def send_input(self, frame):
        message = json.loads(frame)
        if steer := message.get("request", {}).get("message_uuid"):
            self.delivered += 1
            self.say(type="command_lifecycle", command_uuid=steer, state="cancelled")
        elif message.get("uuid") in self.agent.ledger.launch.memory.get("steers", {}).get(
            "queued", ()
        ):
            self.delivered += 1
            self.held[message["message"]["content"]] = message["uuid"]
        else:
            super().send_input(frame)

    async def take(self, text):
        self.prompts.append(text)
        self.say(type="command_lifecycle", command_uuid=self.held.pop(text), state="started")
        self.say(type="system", subtype="status", status="requesting")
        await self._sim.pass_time(0)

    async def place(self, text, **how):
        await commands.send(self.agent, Prompt(text, **how))
        await self._sim.pass_time(0)

    async def move(self, number, position=1, now=False):
        await commands.move(self.agent, number, position, now=now)
        await self._sim.pass_time(0)

    @property
    def waiting(self):
        return [self.agent.turn(number).prompt for number in self.agent.ledger.queue]


@pytest.fixture
async def claude(sim):
    return await SteeredClaude.spawn(sim, "a", "first")


async def test_steers_go_ahead_of_next_and_that_ahead_of_the_rest(mock_clock, sim, claude):
    for text, when in (("a", "last"), ("b", "next"), ("c", "now"), ("d", "next"), ("e", "now")):
        await claude.place(text, when=when)
    assert claude.waiting == [*"cedba"]
    await claude.move(2)
    await claude.move(5, position=99)
    await sim.restart_daemon()
    assert (claude.waiting, [*claude.held]) == ([*"ceabd"], [*"ce"])
    assert [claude.agent.turn(number).position for number in (2, 5)] == [3, 5]


async def test_what_has_started_or_is_in_the_engines_hands_is_not_moved(mock_clock, sim, claude):
    await claude.place("steer", when="now")
    with pytest.raises(SwarmError, match="t1 of a has started, so it cannot be moved"):
        await claude.move(1)
    for deed in (claude.move(2), commands.cancel(claude.agent, 2)):
        with pytest.raises(SwarmError, match="The engine has been given t2 of a"):
            await deed
    await claude.take("steer")
    with pytest.raises(SwarmError, match="t2 of a has started, so it cannot be withdrawn"):
        await commands.withdraw(claude.agent, 2)
    await commands.cancel(claude.agent, 2)
    await sim.pass_time(0)
    assert claude.statuses == ["cancelled", "cancelled"]


async def test_a_joined_turn_shares_the_outcome_and_not_the_cost(mock_clock, sim, claude):
    await claude.place("promoted")
    await claude.move(2, now=True)
    await claude.take("promoted")
    await claude.ask()
    await sim.restart_daemon()
    assert claude.statuses == ["blocked", "blocked"]
    await claude.finish("both", usd=2.0, tokens=5)
    host, joined = claude.agent.turn(1), claude.agent.turn(2)
    assert (joined.joined, joined.status, joined.result) == ("t1", "done", "both")
    assert (host.usage.cost_usd, joined.usage.cost_usd) == (2.0, None)
    assert work_of(claude.agent, 2).outcome == joined


async def test_a_usage_limit_continues_a_joined_turn_with_the_other(mock_clock, sim, claude):
    await claude.place("steer", when="now")
    await claude.take("steer")
    await claude.hit_limit()
    await claude.place("urgent", when="next")
    assert [claude.agent.turn(number).continued_by for number in (1, 2)] == ["t3", "t3"]
    assert claude.agent.ledger.queue == (3, 4)
    assert work_of(claude.agent, 2).unfinished.id == "t3"
    with pytest.raises(SwarmError, match="t3 of a continues an earlier turn"):
        await claude.move(3, position=2)


async def test_no_turn_starts_while_the_engine_may_start_a_steer(mock_clock, sim, claude):
    await claude.place("older")
    await claude.place("steer", when="now")
    await claude.finish()
    assert (claude.prompts, claude.statuses) == (["first"], ["done", "queued", "queued"])
    await claude.take("steer")
    assert claude.agent.turn(3).joined is None
    await claude.finish()
    assert claude.prompts == ["first", "steer", "older"]


async def test_a_task_whose_engine_is_starting_counts_as_running(mock_clock, sim):
    (sim.root / "bash").touch(0o755)
    sim.keeper.answers_handshake = False
    agent = await sim.spawn("the task")
    await commands.send(agent, Prompt("next", when="next"))
    assert agent.ledger.queue == (1, 2)
    placed = await commands.place(agent, Prompt("now", when="now"))
    assert (agent.ledger.queue, agent.turn(1).status) == ((3, 2), "cancelled")
    assert "shell engine cannot be steered, so t1 is cancelled" in placed.warnings[0]


async def test_if_done_follows_the_turn_just_ahead_and_hides_no_failure(mock_clock, sim, claude):
    for text, if_done in (("a", True), ("b", True), ("c", True), ("d", False), ("e", True)):
        await claude.place(text, if_done=if_done)
    await claude.finish()
    await claude.fail()
    assert claude.statuses == ["done", "failed", "cancelled", "cancelled", "working", "queued"]
    await claude.fail()
    await claude.place("late", if_done=True)
    assert claude.prompts == ["first", "a", "d"]
    assert {claude.agent.turn(n).error.code for n in (3, 4, 6, 7)} == {"DEPENDENCY_FAILED"}
    record = claude.agent.describe()
    assert (record.phase, record.attention.code) == ("failed", "ENGINE_ERROR")


async def test_if_done_goes_with_a_withdrawn_turn_and_waits_out_a_limit(mock_clock, sim, claude):
    for text, if_done in (("a", True), ("b", False), ("c", True)):
        await claude.place(text, if_done=if_done)
    await commands.withdraw(claude.agent, 3)
    await claude.hit_limit()
    assert claude.statuses == ["failed", "queued", "cancelled", "cancelled", "queued"]
    with pytest.raises(SwarmError, match="cannot both"):
        await claude.move(2, now=True)


async def test_if_done_is_not_misled_by_what_is_put_in_between(mock_clock, sim, claude):
    await claude.place("deploy", if_done=True)
    await claude.place("oops", when="next")
    await commands.withdraw(claude.agent, 3)
    await claude.finish()
    assert claude.prompts == ["first", "deploy"]

    await claude.place("announce", if_done=True)
    await claude.place("steer", when="now")
    await claude.fail()
    await claude.take("steer")
    await claude.finish()
    assert claude.agent.turn(4).status == "cancelled"

    await claude.place("build")
    await claude.place("ship", if_done=True)
    await claude.place("in between", when="next")
    await claude.finish()
    await claude.fail()
    assert claude.prompts[-2:] == ["build", "in between"]


async def test_a_spend_cap_holds_if_done_and_stops_a_steer_that_starts_itself(mock_clock, sim):
    claude = await SteeredClaude.spawn(sim, "a", "first", max_usd=1)
    await claude.place("deploy", if_done=True)
    await claude.place("other")
    await claude.finish(usd=2.0)
    await commands.withdraw(claude.agent, 3)
    await claude.place("more", if_done=True)
    assert claude.statuses == ["done", "queued", "cancelled", "queued"]

    other = await SteeredClaude.spawn(sim, "b", "first", max_usd=1)
    await other.place("steer", when="now")
    await other.finish(usd=2.0)
    await other.take("steer")
    await sim.run_for(1)
    assert (other.statuses, other.agent.turn(2).error.code) == (["done", "failed"], "SPEND_CAP")


async def test_a_steer_that_meets_the_same_limit_shares_the_continuation(mock_clock, sim, claude):
    await claude.place("steer", when="now")
    await claude.hit_limit()
    await claude.take("steer")
    await claude.hit_limit()
    assert [claude.agent.turn(number).continued_by for number in (1, 2)] == ["t3", "t3"]
    assert claude.agent.ledger.queue == (3,)


@pytest.mark.parametrize("seed", range(4))
async def test_in_any_order_each_prompt_runs_once_and_its_time_is_known(mock_clock, sim, seed):
    claude, chance = await SteeredClaude.spawn(sim, "a", "t1"), random.Random(seed)
    unfinished = {}
    for _ in range(60):
        ledger = claude.agent.ledger
        movable = [number for number in ledger.queue if number not in queue.immovable(ledger)]
        match chance.choice(["now", "next", "last", "move", "take", "take", "finish", "finish"]):
            case "move" if movable:
                await claude.move(chance.choice(movable), chance.randint(1, 4))
            case "take" if claude.held:
                await claude.take(next(iter(claude.held)))
            case "finish" if ledger.running:
                await claude.finish()
            case "now" | "next" | "last" as when:
                await claude.place(f"t{ledger.turns + 1}", when=when)
        await sim.pass_time(1)
        unfinished[sim.now()] = claude.agent.ledger.turns, set(claude.agent.ledger.unfinished)
        await sim.pass_time(1)
    while (ledger := claude.agent.ledger).unfinished:
        await (claude.take(next(iter(claude.held))) if claude.held else claude.finish())
    assert sorted(claude.prompts) == sorted(f"t{n + 1}" for n in range(ledger.turns))
    for moment, (latest, numbers) in unfinished.items():
        found = queue.unfinished_at(ledger, claude.agent.store, moment)
        assert {number for number in found if number <= latest} == numbers
