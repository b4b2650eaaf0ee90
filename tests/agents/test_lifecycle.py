"""Demand, activity, holds and graces: the agent task on MockClock, and the pure machine."""

import math
import socket
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support.fake_claude import FakeClaude
from trio_swarm import config
from trio_swarm.agents import commands, spawning
from trio_swarm.agents.attachments import Attachments
from trio_swarm.agents.core.lifecycle import Generation, Lifecycle, RetiringError
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.engines.shell import Shell
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.server.call import Call, Services
from trio_swarm.server.handlers import HANDLERS
from trio_swarm.system import clock

INITIAL, ORPHAN, LINGER = 10, 30, 300
SLEEPS = ("live", "asleep")


async def test_an_idle_engine_retires_once_after_the_linger_with_its_phase_unchanged(
    sim, mock_clock
):
    agent = await sim.spawn("task")
    assert await sim.changes_at(LINGER, sim.state) == SLEEPS
    seq = agent.ledger.seq
    await sim.pass_time(10 * LINGER)
    assert (agent.ledger.phase, agent.ledger.seq, len(sim.keeper.launches)) == ("done", seq, 1)
    assert not any(task.name.startswith("agent") for task in sim.roster._nursery.child_tasks)


async def test_with_no_linger_it_retires_at_once_and_wakes_in_its_conversation(sim, mock_clock):
    (sim.root / "config.toml").write_text("[lifecycle]\nidle_linger = 0")
    agent = await sim.spawn("task")
    assert sim.state() == "asleep"
    await commands.send(agent, Prompt("again"))
    await sim.pass_time(0)
    assert sim.keeper.frames[-2] == {"type": "open", "conversation": "c"}
    assert sim.status(2) == "done"


async def test_the_initial_grace_counts_from_when_the_engine_is_ready(sim, mock_clock):
    sim.keeper.answers_handshake = False
    await sim.spawn()
    await sim.pass_time(40)
    sim.keeper.say(type="ready", conversation="c")
    assert await sim.changes_at(INITIAL, sim.state) == SLEEPS


@pytest.mark.parametrize("how", ["detach", "drop"])
async def test_an_engine_that_was_woken_by_attaching_gets_the_linger(sim, mock_clock, how):
    agent, client = await sim.spawn(), Attachments(sim.context)
    await sim.pass_time(INITIAL)
    attachment = await client.attach(agent)
    if how == "detach":
        await sim.pass_time(0)
        client.detach(agent, attachment)
    else:
        client.drop()  # Before the engine is ready.
    assert await sim.changes_at(LINGER + ORPHAN * (how == "drop"), sim.state) == SLEEPS


async def test_background_work_keeps_the_engine_and_repeated_updates_change_nothing(
    sim, mock_clock
):
    agent = await sim.spawn("task")
    sim.keeper.say(type="background", tasks=["build"])
    await sim.pass_time(15 * 60)
    assert (sim.state(), agent.ledger.phase) == ("live", "working")
    sim.keeper.say(type="background", tasks=[])
    await sim.pass_time(100)
    sim.keeper.say(type="background", tasks=[])
    sim.keeper.say(type="notice", text="not work")
    assert await sim.changes_at(LINGER - 100, sim.state) == SLEEPS


async def test_an_open_request_keeps_the_engine_though_no_turn_runs(sim, mock_clock):
    claude = await FakeClaude.spawn(sim, "a")
    await claude.ask()
    await sim.pass_time(10 * LINGER)
    assert (sim.state(), sim.agent.ledger.running) == ("live", None)
    await commands.answer(sim.agent, methods.Answer("a", allow=True))
    assert await sim.changes_at(LINGER, sim.state) == SLEEPS


async def test_even_with_no_linger_an_engine_may_react_to_the_end_of_its_background_work(
    sim, mock_clock
):
    (sim.root / "config.toml").write_text("[lifecycle]\nidle_linger = 0")
    await sim.spawn()
    for tasks in (["build"], []):
        await sim.pass_time(0)
        sim.keeper.say(type="background", tasks=tasks)
    assert await sim.changes_at(2, sim.state) == SLEEPS


async def test_each_attachment_counts_until_it_is_released(sim, mock_clock):
    agent, client = await sim.spawn(), Attachments(sim.context)
    first, second = await client.attach(agent), await client.attach(agent)
    client.detach(agent, first)
    await sim.pass_time(10 * LINGER)
    client.detach(agent, second)
    assert await sim.changes_at(LINGER, sim.state) == SLEEPS


async def test_a_hold_defers_retirement_and_releasing_it_twice_is_harmless(sim, mock_clock):
    agent, client = await sim.spawn(), Attachments(sim.context)
    attachment = await client.attach(agent)
    first, second = await client.hold(agent, attachment), await client.hold(agent, attachment)
    client.detach(agent, attachment)
    first()
    first()
    await sim.pass_time(10 * LINGER)
    second()
    assert await sim.changes_at(LINGER, sim.state) == SLEEPS


@pytest.mark.parametrize("method", ["detach", "send"])
async def test_a_request_under_an_attachment_keeps_the_engine_until_its_reply_is_out(
    sim, mock_clock, method
):
    sim.configure("[lifecycle]\nidle_linger = 0")
    agent, client, after_reply = await sim.spawn(name="a"), Attachments(sim.context), []
    attachment = await client.attach(agent)
    services = Services(sim.roster, sim.enforcer, sim.jobs, None, None)
    call = Call(services, client, None, lambda: None, after_reply, None, lambda: None)
    fields = {"prompt": "task"} if method == "send" else {}
    asked = methods.METHODS[f"agent.{method}"]("a", attachment=attachment, **fields)
    await HANDLERS[type(asked)](call, asked)
    client.detach(agent, attachment)
    await sim.pass_time(LINGER)
    assert sim.state() == "live"
    after_reply.pop()()
    await sim.pass_time(0)
    assert sim.state() == "asleep"


async def test_a_survivor_is_not_retired_before_the_survey_has_seen_it(sim, mock_clock):
    await sim.spawn("task")
    sim.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0")
    await sim.restart_daemon()
    assert (sim.state(), sim.summary.done, sim.summary.restored) == ("asleep", True, [])


async def test_a_stale_generation_or_an_inactive_attachment_is_refused(sim, mock_clock):
    agent, client, other = await sim.spawn(), Attachments(sim.context), Attachments(sim.context)
    released, kept = await client.attach(agent), await client.attach(agent)
    client.detach(agent, released)
    for attachments, attachment in ((client, released), (other, kept)):
        with pytest.raises(SwarmError, match="not active"):
            await attachments.hold(agent, attachment)
    client.drop()
    with pytest.raises(SwarmError, match="not active"):
        await client.hold(agent, kept)
    with pytest.raises(SwarmError, match="cannot attach"):
        await client.attach(agent)


@pytest.mark.parametrize("linger", [0, LINGER])
async def test_a_dropped_connections_demand_lasts_the_orphan_grace_and_the_linger_follows(
    sim, mock_clock, linger
):
    (sim.root / "config.toml").write_text(f"[lifecycle]\nidle_linger = {linger}")
    agent, client = await sim.spawn(), Attachments(sim.context)
    await client.attach(agent)
    client.drop()
    assert await sim.changes_at(ORPHAN + linger, sim.state) == SLEEPS


async def test_a_client_that_returns_within_the_orphan_grace_keeps_the_same_process(
    sim, mock_clock
):
    (sim.root / "config.toml").write_text("[lifecycle]\nidle_linger = 0")
    agent, client = await sim.spawn(), Attachments(sim.context)
    await client.attach(agent)
    client.drop()
    await sim.pass_time(ORPHAN - 0.001)
    await Attachments(sim.context).attach(agent)
    await sim.pass_time(10 * LINGER)
    assert (sim.state(), len(sim.keeper.launches)) == ("live", 1)


@pytest.mark.parametrize("how", ["attach", "resume", "send"])
async def test_whoever_comes_during_retirement_gets_a_newly_woken_engine(
    sim, mock_clock, nursery, how
):
    sim.keeper.obeys_end = False
    agent = await sim.spawn()
    await sim.pass_time(INITIAL)
    assert sim.keeper.ending
    if how == "attach":
        nursery.start_soon(Attachments(sim.context).attach, agent)
    elif how == "resume":
        nursery.start_soon(commands.resume, agent, methods.Resume(agent.id), sim.context)
    else:
        await commands.send(agent, Prompt("task"))
    await sim.pass_time(1)
    assert len(sim.keeper.frames) == 1
    sim.keeper.die(0, "asked")
    await sim.pass_time(INITIAL)
    assert (sim.state(), len(sim.keeper.launches)) == ("live", 2)


def test_once_it_is_leaving_even_an_active_attachment_gets_no_hold():
    machine, client = Lifecycle(), Generation()
    machine.attach(client, "x")
    machine.leaving()
    with pytest.raises(RetiringError):
        machine.hold_for_request(client, "x")


@pytest.mark.parametrize("orphan", [0, ORPHAN])
async def test_a_new_daemon_gives_the_last_ones_clients_the_orphan_grace(sim, mock_clock, orphan):
    sim.configure(f"[lifecycle]\norphan_grace = {orphan}")
    agent = await sim.spawn()
    await Attachments(sim.context).attach(agent)
    await sim.restart_daemon()
    assert await sim.changes_at(orphan + LINGER, sim.state) == SLEEPS
    assert len(sim.keeper.launches) == 1


async def test_an_engine_that_cannot_resume_is_never_put_to_sleep(sim, mock_clock, monkeypatch):
    monkeypatch.setattr(Shell, "read", lambda self, message, report: report.ready(resumable=False))
    await sim.spawn()
    await sim.pass_time(100 * LINGER)
    assert sim.state() == "live"
    with pytest.raises(SwarmError, match="cannot resume"):
        await spawning.update(sim.roster, sim.agent, methods.Update("a", permissions="all"))


async def test_time_spent_suspended_does_not_count_as_idle(sim, mock_clock, monkeypatch):
    """A suspend moves the wall clock and leaves Trio's where it was."""
    await sim.spawn("task")
    tomorrow = clock.now() + timedelta(days=1)
    monkeypatch.setattr(clock, "now", lambda: tomorrow)
    sim.agent.poke()
    assert await sim.changes_at(LINGER, sim.state) == SLEEPS


def test_listing_and_subscribing_are_not_demand_and_a_half_close_drops_attachments(machine):
    machine.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0\ninitial_grace = 0")
    machine.spawn()
    with machine.client() as client:
        client.call("events.subscribe", agent="a")
        machine.reaches(state="asleep")
        attachment = client.call("agent.attach", agent="a")["attachment"]
        turn = client.call("agent.send", agent="a", prompt="true", attachment=attachment)
        assert machine.wait(turn["id"])["status"] == "done"
        assert machine.agent()["state"] == "live"
        refusal = machine.refusal("agent.send", agent="a", prompt="true", attachment=attachment)
        assert refusal.code == "ATTACHMENT_NOT_ACTIVE"
        refusal = machine.refusal("agent.answer", agent="a", allow=True, attachment=attachment)
        assert refusal.code == "ATTACHMENT_NOT_ACTIVE"
        client.call("agent.detach", agent="a", attachment=attachment)
        machine.reaches(state="asleep")
    with machine.socket() as raw:
        raw.sendall(
            b'{"jsonrpc":"2.0","method":"events.subscribe"}\n'
            b'{"jsonrpc":"2.0","method":"agent.attach","params":{"agent":"a"}}\n'
        )
        machine.reaches(state="live")
        raw.shutdown(socket.SHUT_WR)
        machine.reaches(state="asleep")


class Retirement(RuleBasedStateMachine):
    """It retires at most once, never while wanted, and always in the end."""

    graces = config.Graces(INITIAL, ORPHAN, LINGER)
    clients = st.integers(0, 2)
    attachments = st.sampled_from("xy")

    def __init__(self):
        super().__init__()
        self.machine, self.now = Lifecycle(), 0.0
        self.generations = [Generation() for _ in range(3)]
        self.demand, self.holds, self.is_active = set(), [], False
        self.orphaned_until = -math.inf
        self.is_ready, self.retirements = False, 0

    @rule()
    def ready(self):
        self.machine.ready(self.now, can_sleep=True)
        self.is_ready = True

    @rule(client=clients, attachment=attachments)
    def attach(self, client, attachment):
        if self.retirements:
            with pytest.raises(RetiringError):
                self.machine.attach(self.generations[client], attachment)
        else:
            self.machine.attach(self.generations[client], attachment)
            self.demand.add((client, attachment))

    @rule(client=clients, attachment=attachments)
    def detach(self, client, attachment):
        self.machine.detach(self.generations[client], attachment, self.now)
        self.demand.discard((client, attachment))

    @rule(client=clients)
    def drop(self, client):
        self.generations[client].is_stale = True
        self.machine.drop(self.generations[client], self.now, self.graces)
        self.generations[client] = Generation()
        if dropped := {pair for pair in self.demand if pair[0] == client}:
            self.demand -= dropped
            self.orphaned_until = self.now + ORPHAN

    @rule(client=clients, attachment=attachments)
    def request(self, client, attachment):
        if (client, attachment) in self.demand:
            self.holds.append(self.machine.hold_for_request(self.generations[client], attachment))
        else:
            with pytest.raises(SwarmError):
                self.machine.hold_for_request(self.generations[client], attachment)

    @precondition(lambda self: self.holds)
    @rule()
    def release(self):
        self.machine.release(self.holds.pop(), self.now)

    @rule(is_active=st.booleans())
    def work(self, is_active):
        self.is_active = is_active
        self.machine.set_activity(is_active, self.now)

    @rule()
    def adopt(self):
        self.machine.adopted(self.now, self.graces)
        self.orphaned_until = self.now + ORPHAN

    @rule()
    def end_background_work(self):
        self.machine.background_ended(self.now)

    @precondition(lambda self: self.retirements)
    @rule()
    def exit(self):
        self.machine.gone()
        self.is_ready, self.retirements = False, 0

    @rule(seconds=st.sampled_from([0, 1, INITIAL, ORPHAN - 1, ORPHAN, LINGER, 10 * LINGER]))
    def pass_time(self, seconds):
        self.now += seconds
        if self.machine.retire_if_due(self.now, self.graces):
            self.retirements += 1
            assert self.is_ready
            assert not (self.demand or self.holds or self.is_active)
            assert self.now >= self.orphaned_until

    @invariant()
    def retires_at_most_once(self):
        assert self.retirements <= 1

    def teardown(self):
        self.ready()
        for client in range(3):
            self.drop(client)
        while self.holds:
            self.release()
        self.work(is_active=False)
        self.pass_time(ORPHAN + LINGER)
        assert self.retirements == 1


TestRetirement = Retirement.TestCase
TestRetirement.settings = settings(max_examples=150, stateful_step_count=40)
