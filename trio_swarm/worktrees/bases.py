"""Where a base is now, for a worktree that is made or used long after it was asked for."""

import contextlib

from msgspec.structs import replace

from trio_swarm.agents import Agent
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees import remotes
from trio_swarm.worktrees.worktree import AgentWorktree, read_record


async def latest(worktree: AgentWorktree, ref: str, *, may_be_stale: bool = False) -> str:
    """A remote's branch is fetched first, and only if it `may_be_stale` is a failure ignored."""
    git = worktree.repository
    if ref.startswith(remotes.TRACKING):
        remote, _, branch = ref.removeprefix(remotes.TRACKING).partition("/")
        with contextlib.suppress(*([SwarmError] if may_be_stale else [])):
            await remotes.fetch(git, worktree.spec.git_dir, remote, branch)
    if (commit := await git.resolve(ref)) is None:
        gone = f"{worktree.spec.repository} no longer has {ref.split('/', 2)[-1]} to start from."
        raise SwarmError(Code.BASE_NOT_FOUND, gone)
    return commit


async def move_start(agent: Agent, ref: str | None) -> None:
    """Have a worktree of which nothing has been made yet start where that ref is now."""
    worktree = AgentWorktree.of(agent)
    own = worktree.spec
    if ref is None or own.has_earlier_work or own.snapshot or worktree.record.stage != "planned":
        return
    if (start := await latest(worktree, ref)) != own.start:
        own = replace(own, start=start)
        async with agent.change() as change:
            change.spec, change.needs_sync = replace(change.spec, worktree=own), True
    if (record := read_record(worktree.folder)) and record.worktree != own:
        await worktree.note(worktree=own)
