"""The stage machine: its timers on MockClock, and every order of events under Hypothesis."""

from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.agents.core.drafts import READY, draft
from trio_swarm.agents import commands
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import BranchMove, Candidate, Check, MergeOrder, Setback, Terms
from trio_swarm.agents.core.queue import CONTINUATIONS, Prompt
from trio_swarm.goals import checking, results, stages, trust
from trio_swarm.goals.bisection import Bisection
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.records import Reason

WHY = Reason("CHECK_FAILED", "It failed.")


class History:
    def __init__(self):
        self.events = []

    def queued(self, number):
        is_it = lambda it: isinstance(it, events.TurnQueued) and it.turn == f"t{number}"  # noqa: E731
        return next(filter(is_it, self.events))

    def newest_first(self):
        return reversed(self.events)


class GoalMachine(RuleBasedStateMachine):
    """`edits` stands for the agent's files, which change with each turn."""

    @initialize(
        has_review=st.booleans(),
        lands=st.booleans(),
        tries=st.integers(1, 4),
        timeout=st.booleans(),
    )
    def spawn(self, has_review, lands, tries, timeout):
        first = draft(launch=READY, state="live", conversation="c", has_history=True)
        self.spec, self.ledger, self.now, self.history = (
            first.spec,
            first.ledger,
            first.now,
            History(),
        )
        self.edits, self.passed, self.approved, self.sent_by_goal = 0, None, None, 0
        terms = Terms(
            Check("make"),
            "codex" if has_review else None,
            "merge" if lands else None,
            tries,
            60 if timeout else None,
        )
        self.commit(lambda it: (turns.queue(it, Prompt("task")), stages.set_terms(it, terms)))

    @property
    def goal(self):
        return self.ledger.goal

    def commit(self, act, by_person=False):
        change = Change(self.spec, self.ledger, self.history, self.now)
        try:
            act(change)
        except SwarmError:
            return
        stages.follow(change)
        logged, _ = change.finish()
        self.history.events += logged
        self.spec, self.ledger = change.spec, change.ledger
        own = [
            it for it in logged if isinstance(it, events.TurnQueued) and it.source in CONTINUATIONS
        ]
        self.sent_by_goal = 0 if by_person else self.sent_by_goal + len(own)

    def report(self, result):
        step = self.goal.step
        self.commit(lambda change: stages.on(change, step, result))

    @precondition(lambda self: self.ledger.unfinished and not self.is_gated())
    @rule(status=st.sampled_from(["done", "done", "done", "failed", "interrupted", "cancelled"]))
    def run_a_turn(self, status):
        if not self.ledger.running:
            self.commit(lambda change: turns.start(change, change.ledger.queue[0]))
        self.edits += 1
        self.commit(lambda change: turns.end_running(change, status, None, "reply"))

    def is_gated(self):
        return self.ledger.is_judged and not self.ledger.running

    @precondition(lambda self: self.ledger.is_judged)
    @rule(goes_well=st.booleans(), is_unchanged=st.sampled_from([False, False, False, True]))
    def take_the_step(self, goes_well, is_unchanged=False):
        goal, setback = self.goal, Setback("check", WHY)
        if goal.move:
            self.report(results.Landed("new") if goes_well else results.Moving(None))
        elif goal.is_handing_back:
            self.report(results.SetBack(goal.setback))
        elif not goes_well:
            is_landing = goal.stage == "landing"
            self.report(
                results.LandingRefused(setback)
                if is_landing
                else results.SetBack(setback, is_unchanged)
            )
        elif goal.stage == "checking":
            self.passed = str(self.edits)
            self.report(results.CheckPassed(Candidate(self.passed, "", None)))
        elif goal.stage == "reviewing":
            self.approved = goal.candidate.tip
            self.report(results.Approved())
        else:
            assert goal.candidate.tip == str(self.edits)
            assert goal.order or goal.candidate.tip == self.passed
            assert not goal.review or goal.candidate.tip == self.approved
            self.report(results.Moving(BranchMove("main", "new", "new", 0)))

    @precondition(lambda self: self.ledger.is_judged and not self.goal.move)
    @rule(result=st.sampled_from([results.Obstructed(WHY), results.Retake(), results.GaveUp(WHY)]))
    def meet_trouble(self, result):
        self.report(result)

    @precondition(lambda self: self.goal is not None)
    @rule()
    def report_too_late(self):
        before = self.goal
        self.commit(lambda change: stages.on(change, before.step - 1, results.Landed("old")))
        assert self.goal == before

    @rule()
    def send(self):
        self.commit(lambda change: turns.queue(change, Prompt("more")), by_person=True)

    @rule()
    def retry(self):
        self.commit(stages.retry, by_person=True)

    @precondition(lambda self: not self.ledger.is_busy)
    @rule()
    def queue_a_merge(self):
        candidate = Candidate(str(self.edits), "", None)
        self.commit(lambda it: stages.order_merge(it, MergeOrder(), candidate), by_person=True)

    @rule()
    def stop_the_queue(self):
        def stop(change):
            turns.end_queued(change, change.ledger.queue, "cancelled")
            change.calls_off_goal = True

        self.commit(stop)

    @rule()
    def pass_time(self):
        self.now += timedelta(seconds=40)
        self.commit(stages.expire)

    @invariant()
    def keeps_to_its_tries_and_is_never_done_unchecked(self):
        assert self.goal.attempt <= self.goal.asked.tries
        assert self.sent_by_goal < self.goal.asked.tries
        assert self.goal.is_open or not self.ledger.unfinished
        assert self.ledger.is_busy or not self.goal.is_open
        if self.goal.stage == "passed":
            assert self.passed == str(self.edits)

    def teardown(self):
        """With no more from the person, it ends even if every step goes badly."""
        if not hasattr(self, "ledger"):
            return
        for _ in range(3 * (self.goal.asked.tries + len(self.ledger.queue)) + 3):
            if self.is_gated():
                self.take_the_step(goes_well=False)
            elif self.ledger.unfinished:
                self.run_a_turn("done")
        assert not self.goal.is_open


TestGoalMachine = GoalMachine.TestCase
TestGoalMachine.settings = settings(max_examples=80, stateful_step_count=30)


@pytest.mark.parametrize(("has_moved", "stage"), [(True, "landed"), (False, "cancelled")])
def test_a_cancel_during_the_move_of_the_base_holds_if_that_is_not_made(has_moved, stage):
    machine = GoalMachine()
    machine.spawn(has_review=False, lands=True, tries=1, timeout=False)
    machine.run_a_turn("done")
    while not machine.goal.move:
        machine.take_the_step(goes_well=True)
    machine.stop_the_queue()
    machine.take_the_step(goes_well=has_moved)
    assert machine.goal.stage == stage


async def with_goal(sim, terms, prompt="script"):
    agent = await sim.spawn()
    async with agent.change() as change:
        stages.set_terms(change, terms)
    await commands.send(agent, Prompt(prompt))
    await sim.pass_time(0)
    return lambda: sim.agent.ledger.goal.stage


async def test_the_timeout_ends_the_turn_and_the_queue_also_across_a_restart(sim, mock_clock):
    sim.keeper.finishes_turns = False
    stage = await with_goal(sim, Terms(timeout=50))
    await commands.send(sim.agent, Prompt("next"))
    await sim.run_for(25)
    await sim.restart_daemon()
    assert await sim.changes_at(25, stage) == ("working", "failed")
    assert (sim.agent.ledger.goal.reason.code, sim.status(2)) == ("TIMEOUT", "cancelled")
    assert sim.keeper.frames[-1]["type"] == "cancel"


async def test_the_time_counts_from_the_first_prompt(sim, mock_clock):
    sim.keeper.finishes_turns = False
    agent = await sim.spawn()
    async with agent.change() as change:
        stages.set_terms(change, Terms(timeout=50))
    await sim.run_for(60)
    await commands.send(agent, Prompt("script"))
    assert await sim.changes_at(50, lambda: agent.ledger.goal.stage) == ("working", "failed")


async def test_a_retry_before_any_prompt_waits_for_one(sim, mock_clock):
    agent = await sim.spawn()
    async with agent.change() as change:
        stages.set_terms(change, Terms(timeout=50))
    await commands.cancel(agent)
    async with agent.change() as change:
        stages.retry(change)
    assert (agent.ledger.goal.stage, agent.ledger.is_busy) == ("working", False)


@pytest.mark.parametrize("has_subagent", [False, True])
async def test_a_background_command_is_waited_for_ten_minutes_and_a_subagent_to_its_end(
    sim, mock_clock, monkeypatch, has_subagent
):
    # The simulated engine is a shell, whose background work is otherwise never waited for.
    monkeypatch.setattr(checking, "awaited", lambda spec, ledger: ledger.background)
    sim.keeper.finishes_turns = False
    stage = await with_goal(sim, Terms(timeout=9000))
    async with sim.agent.change() as change:
        change.revise_launch(has_subagent=has_subagent)
    sim.keeper.say(type="background", tasks=["server"])
    sim.keeper.say(type="done")
    assert await sim.changes_at(600, stage) == (
        "checking",
        "checking" if has_subagent else "passed",
    )
    if has_subagent:
        sim.keeper.say(type="background", tasks=[])
        assert await sim.changes_at(2, stage) == ("checking", "passed")


@pytest.mark.parametrize("bad", range(21))
def test_bisection_finds_the_branch_to_blame_within_six_runs(bad):
    search, runs = Bisection(20), 0
    while (count := search.next) is not None:
        search, runs = search.after(count, passed=count <= bad), runs + 1
    assert (search.passes, runs <= 6) == (bad, True)


@pytest.mark.parametrize(
    ("command", "protected"),
    [
        ("pytest tests/test_a.py::test_b -q", ("tests/test_a.py",)),
        ("cd tests && sh -c './run.sh --config=../setup.cfg'", ("setup.cfg", "tests/run.sh")),
        ('"$PWD/my script"', ("my script",)),
        ("pytest tests", ()),
    ],
)
def test_the_files_that_a_command_names_are_found(command, protected):
    changed = ["tests/test_a.py", "tests/run.sh", "setup.cfg", "my script", "src/a.py"]
    assert trust.protected(changed, command, ()) == protected


def test_a_turn_that_fails_with_no_words_ends_the_goal():
    machine, why = GoalMachine(), Reason("ENGINE_ERROR", "")
    machine.spawn(has_review=False, lands=True, tries=1, timeout=False)
    machine.commit(lambda change: turns.start(change, 1))
    machine.commit(lambda change: turns.end_running(change, "failed", why))
    assert (machine.goal.stage, machine.goal.reason) == ("failed", why)
