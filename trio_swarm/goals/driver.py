"""The daemon's part for goals: a task for each open one, which takes whatever step is stored.

A step's work is cancelled as soon as the goal has moved on, for whatever reason. So a cancel, a
timeout, a new prompt and a new daemon all need no handling of their own here.
"""

import contextlib
import errno
from collections.abc import Awaitable, Callable

import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core import steps
from trio_swarm.goals import (
    attempts,
    checking,
    handing_back,
    proposing,
    results,
    reviewing,
    stages,
    waiting,
)
from trio_swarm.goals.landing import LandingQueue
from trio_swarm.goals.step import LOOK_SECONDS, GoalStep
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock, files, troubles
from trio_swarm.worktrees import scripts

# A git can fail because another holds a lock, or because a shutdown has signalled it.
_GIT_ATTEMPTS = 3
# No wait mends these, unlike a full disk or a shortage of processes.
_LASTING = (errno.E2BIG, errno.EACCES, errno.EEXIST, errno.ELOOP, errno.ENOTDIR, errno.EPERM)
_JUDGED = Reason(Code.AGENT_BUSY, "Its work is being checked, reviewed or landed.")
_POSTPONED = Reason(Code.AGENT_BUSY, "It waits for other tasks, or for its time.")


class GoalGate:
    def why_wait(self, agent: Agent, turn: int) -> Reason | None:
        if agent.ledger.is_postponed:
            return _POSTPONED
        return _JUDGED if agent.ledger.is_judged else None


class Goals:
    def __init__(self, roster: Roster, nursery: trio.Nursery) -> None:
        self._roster, self._nursery = roster, nursery
        self._driven: set[Agent] = set()
        self._queues: dict[str, LandingQueue] = {}

    def hear(self, agent: Agent, *_: object) -> None:
        self._start(agent)
        if agent.ledger.goal and agent.ledger.goal.has_won:
            for other in attempts.others(self._roster, agent):
                self._start(other)
                other.poke()

    def _start(self, agent: Agent) -> None:
        if agent not in self._driven and self._needs_task(agent):
            self._driven.add(agent)
            self._nursery.start_soon(self._drive, agent, name=f"goal {agent.id}")

    def _needs_task(self, agent: Agent) -> bool:
        goal = agent.ledger.goal
        is_under_way = goal is not None and goal.is_open and bool(agent.ledger.turns or goal.order)
        is_needed = is_under_way or agent.spec.reviews_step is not None
        return not agent.is_removed and bool(is_needed or attempts.beaten_by(self._roster, agent))

    async def _drive(self, agent: Agent) -> None:
        """No error leaves it. One that no step can answer for, such as a full disk, is shown."""
        failures, trouble = 0, None
        while self._needs_task(agent):
            try:
                if agent.spec.reviews_step is not None:
                    await reviewing.remove_when_done(self._roster, agent)
                else:
                    await self._take_step(agent)
                failures, agent.trouble = 0, None if agent.trouble is trouble else agent.trouble
            except Exception as error:
                if not agent.is_removed:
                    log, failures = self._roster.context.places.log, failures + 1
                    trouble = troubles.diagnose(error, agent.store.folder, log, trouble)
                    agent.trouble = trouble
                    await trio.sleep(clock.backoff(failures, 0.5, 10))
        self._driven.remove(agent)

    async def _take_step(self, agent: Agent) -> None:
        await agent.wait_until(lambda: agent.survey.is_done and not agent.ledger.restoring)
        if winner := attempts.beaten_by(self._roster, agent):
            await attempts.give_way(agent, winner)
        async with agent.change() as change:
            stages.expire(change)
        if (goal := agent.ledger.goal) is None or not goal.is_open:
            return
        step = GoalStep(self._roster, agent, goal)

        async def work() -> None:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_keep_time, step)
                await agent.wait_until(lambda: agent.ledger.state != "detached")
                await self._with_answer(step)
                await trio.sleep_forever()

        def is_off() -> bool:
            return not step.is_current or attempts.beaten_by(self._roster, agent) is not None

        try:
            await scripts.unless(agent, is_off, work)
        finally:
            if goal.stage == "reviewing" and is_off():
                await _close_leftover_step(agent)

    async def _with_answer(self, step: GoalStep) -> None:
        """Take the step, and make an error in it the goal's end."""
        takers: dict[str, Callable[[GoalStep], Awaitable[None]]] = {
            "waiting": waiting.take,
            "checking": checking.take,
            "reviewing": reviewing.take,
            "landing": self._land,
        }
        for attempt in range(1, _GIT_ATTEMPTS + 1) if step.goal.stage in takers else ():
            try:
                return await takers[step.goal.stage](step)
            except SwarmError as error:
                if error.code != Code.GIT_FAILED or attempt == _GIT_ATTEMPTS:
                    await step.report(results.GaveUp(Reason(error.code, error.message)))
                    return None
            except OSError as error:
                if error.errno not in _LASTING:
                    raise
                cause = files.explain(error, step.agent.spec.cwd)
                await step.report(results.GaveUp(Reason(cause.code, cause.message)))
                return None
            await trio.sleep(2 * attempt)
        return None

    async def _land(self, step: GoalStep) -> None:
        if step.goal.is_handing_back:
            await handing_back.take(step)
        elif step.goal.land == "pr":
            await proposing.take(step)
        else:
            await self._wait_in_queue(step)

    async def _wait_in_queue(self, step: GoalStep) -> None:
        assert step.agent.spec.worktree is not None
        git_dir = step.agent.spec.worktree.git_dir
        if (queue := self._queues.get(git_dir)) is None:
            queue = self._queues[git_dir] = LandingQueue(self._roster, git_dir)
            self._nursery.start_soon(self._run_queue, git_dir, name=f"landing {git_dir}")
        queue.join(step)
        try:
            await trio.sleep_forever()
        finally:
            queue.leave(step)

    async def _run_queue(self, git_dir: str) -> None:
        await self._queues[git_dir].run()
        del self._queues[git_dir]


async def run(roster: Roster) -> None:
    async with trio.open_nursery() as nursery:
        goals = Goals(roster, nursery)
        # A daemon that was killed may have left a check running.
        for agent in [it for it in roster.agents.values() if it.ledger.own_call]:
            if not (agent.ledger.goal and agent.ledger.goal.stage == "reviewing"):
                await scripts.end_strays(agent.store.folder)
                await _close_leftover_step(agent)
        for agent in roster.agents.values():
            goals.hear(agent)
        roster.listen(None, goals.hear)
        await trio.sleep_forever()


async def _close_leftover_step(agent: Agent) -> None:
    with contextlib.suppress(SwarmError, OSError):  # The next step closes it too.
        async with agent.change() as change:
            steps.cut_short(change)


async def _keep_time(step: GoalStep) -> None:
    while (deadline := step.goal.deadline) is not None:
        left = (deadline - clock.now()).total_seconds()
        await trio.sleep(min(left, LOOK_SECONDS) if left > 0 else 0.5)
        async with step.agent.change() as change:
            stages.expire(change)
