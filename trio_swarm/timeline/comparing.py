"""Which two trees a diff is between, when it is about a turn, an archive or two agents."""

from trio_swarm.agents import Agent
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.timeline import past
from trio_swarm.worktrees import history, kept_snapshots
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree


async def ends(agent: Agent, turn: str | None, other: Agent | None) -> tuple[str, str]:
    worktree = AgentWorktree.of(agent)
    number = past.number_of(agent, turn) if turn else None
    own = (
        past.after_turn(agent, number).point.snapshot
        if number
        else await past.present_snapshot(agent)
    )
    state = await kept_snapshots.read(worktree.repository, own or "")
    if other:
        if AgentWorktree.of(other).spec.git_dir != worktree.spec.git_dir:
            apart = f"{agent.spec.name} and {other.spec.name} work in different repositories."
            raise SwarmError(Code.INVALID_PARAMS, apart)
        return own or "", await past.present_snapshot(other)
    if number:
        return past.before_turn(agent, number).point.snapshot or "", state.tree
    return await history.fork_point(worktree, Snapshot(state.head, state.tree)), state.tree
