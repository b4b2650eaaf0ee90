"""A queued merge or a pull request that a person asks for: a goal that begins at its landing."""

from msgspec.structs import replace

from trio_swarm.agents import Agent
from trio_swarm.agents.core.goal import Candidate, MergeOrder
from trio_swarm.goals import stages
from trio_swarm.protocol.methods.worktree import Merged
from trio_swarm.worktrees import diffing, history, merging, sizes, snapshot
from trio_swarm.worktrees.branch_merge import BranchMerge
from trio_swarm.worktrees.worktree import AgentWorktree


async def queue_merge(agent: Agent, order: MergeOrder, *, force: bool, seen: str | None) -> Merged:
    """Queue the work as it stands, if there is any, or refuse as a plain merge would."""
    worktree, turns = AgentWorktree.of(agent), agent.ledger.turns
    merging.check_resting(agent, worktree)
    async with worktree.locked():
        parts = await BranchMerge.of(worktree, agent, order)
        old, work = await parts.target(), await snapshot.take(worktree)
        await parts.check_finished(work)
        merging.check_as_seen(agent, work, seen)
        merging.check_complete(agent, force=force)
        tip = await parts.tip_of(work)
        if order.land == "merge":
            await parts.check_start(old, tip)
            if await history.has_content(worktree, old, tip):
                return Merged(parts.branch, None)
        size = await diffing.since_fork(worktree, work)
        async with agent.change() as change:
            merging.check_resting(agent, worktree)
            if change.ledger.turns != turns:
                raise merging.went_on(agent.spec.name)
            sizes.record(change, "unmerged", size)
            candidate = Candidate(tip, work.tree, work.head)
            stages.order_merge(change, replace(order, accepted=tip), candidate)
    return Merged(parts.branch, None, queued=True)
