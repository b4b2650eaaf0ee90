"""The step after a landing was refused: merge the base into the worktree, and tell the agent."""

from msgspec.structs import replace

from trio_swarm.agents.core.goal import Setback
from trio_swarm.goals import results
from trio_swarm.goals.step import GoalStep
from trio_swarm.protocol.errors import Code, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.worktrees import own_branch
from trio_swarm.worktrees.worktree import AgentWorktree


async def take(step: GoalStep) -> None:
    setback, candidate = step.goal.setback, step.goal.candidate
    assert candidate is not None
    async with (worktree := AgentWorktree.of(step.agent)).locked():
        await own_branch.adopt(worktree, candidate.head, candidate.tip)
        ref = worktree.set_aside_ref
        before = await worktree.repository.resolve(ref)
        try:
            work = await own_branch.merge_base_in(await step.branch_merge(worktree), candidate.tip)
        finally:
            if (kept := await worktree.repository.resolve(ref)) and kept != before:
                aside = "Uncommitted changes were in the way of merging the base in."
                async with step.agent.change() as change:
                    change.notice(f"{aside} They are saved as {ref}: git show {kept[:10]}")
        if not work.unresolved and (setback is None or setback.conflicts):  # The base now fits.
            await step.report(results.Recheck())
            return
        clash = Reason(Code.MERGE_CONFLICT, f"These files conflict:{listing(work.unresolved)}")
        setback = setback or Setback("merge", clash)
        setback = replace(setback, files=work.digest, conflicts=work.unresolved)
        await step.report(results.SetBack(setback))
