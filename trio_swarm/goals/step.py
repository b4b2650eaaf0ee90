"""One step of one agent's goal, as the task that takes it sees it."""

from collections.abc import Callable
from dataclasses import dataclass

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import GoalState, MergeOrder
from trio_swarm.config import Settings
from trio_swarm.goals import results, stages
from trio_swarm.worktrees import sizes
from trio_swarm.worktrees.branch_merge import BranchMerge
from trio_swarm.worktrees.worktree import AgentWorktree

# Trio's clock stops during a suspend, and a deadline is a time of day.
LOOK_SECONDS = 30


@dataclass(frozen=True, eq=False)
class GoalStep:
    roster: Roster
    agent: Agent
    goal: GoalState
    """As it was when the step began."""

    @property
    def settings(self) -> Settings:
        return self.roster.context.settings.current()

    @property
    def is_current(self) -> bool:
        return not self.agent.is_removed and stages.is_at(self.agent.ledger.goal, self.goal.step)

    async def report(
        self, result: results.Result, first: Callable[[Change], None] = lambda change: None
    ) -> bool:
        """Commit a result, after whatever `first` adds. Returns False if it came too late."""
        if self.agent.is_removed:
            return False
        async with self.agent.change() as change:
            if is_in_time := stages.is_at(change.ledger.goal, self.goal.step):
                first(change)
                stages.on(change, self.goal.step, result)
        return is_in_time

    async def report_landing(self, commit: str, notice: str) -> None:
        def record(change: Change) -> None:
            change.notice(notice)
            if change.ledger.work:
                sizes.record(change, "landed", change.ledger.work)

        await self.report(results.Landed(commit), record)

    async def branch_merge(self, worktree: AgentWorktree) -> BranchMerge:
        order = self.goal.order or MergeOrder(land=self.goal.land or "merge")
        return await BranchMerge.of(worktree, self.agent, order)
