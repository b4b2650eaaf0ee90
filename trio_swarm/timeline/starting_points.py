"""Planning a worktree that begins with another agent's work: for a fork, `from` or `base`."""

import dataclasses
import os
from collections.abc import Mapping

from msgspec import Struct

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core.stored import Worktree
from trio_swarm.system.git import Git
from trio_swarm.timeline import past
from trio_swarm.worktrees import history, kept_snapshots, messages, origin, snapshot
from trio_swarm.worktrees.kept_snapshots import CheckoutState
from trio_swarm.worktrees.origin import Origin
from trio_swarm.worktrees.worktree import AgentWorktree


class WorkToCopy(Struct, frozen=True):
    """An agent's work, in terms that hold in any clone of its repository."""

    start: str
    snapshot: str
    base_branch: str | None
    is_from_upstream: bool
    subfolder: str


def repository_of(agent: Agent) -> str:
    return AgentWorktree.of(agent).repository.folder if agent.spec.worktree else agent.spec.cwd


async def work_of(agent: Agent, commit: str | None, env: Mapping[str, str]) -> WorkToCopy:
    """With no worktree it has no snapshots either, so its checkout is taken as it is now."""
    if own := agent.spec.worktree:
        inside = os.path.relpath(agent.spec.cwd, own.path)
        return WorkToCopy(
            own.start, commit or own.start, own.base_branch, own.is_from_upstream, inside
        )
    found = await origin.find(agent.spec.cwd, None, env)
    commit = found.start
    if not agent.spec.sandbox:  # git would obey the settings of a repository that it has made.
        commit = await _of_checkout(agent, found, env)
    return WorkToCopy(found.start, commit, found.base_branch, False, found.subfolder)


async def _of_checkout(agent: Agent, found: Origin, env: Mapping[str, str]) -> str:
    top = found.repository
    like = Worktree(
        repository=top,
        git_dir=found.git_dir,
        path=top,
        branch="",
        start=found.start,
        base_branch=None,
    )
    checkout = AgentWorktree(agent.store.folder, like, env, agent.spec.umask)
    git_dir = await checkout.inside.text("rev-parse", "--absolute-git-dir")
    work = await snapshot.of_checkout(checkout, git_dir, largest=kept_snapshots.LARGEST_FILE)
    return await kept_snapshots.write(
        checkout.inside, CheckoutState(work.tree, work.head, work.staged)
    )


async def origin_for(
    work: WorkToCopy, repository: str, env: Mapping[str, str], *, is_other_clone: bool = False
) -> Origin:
    found = await origin.find(repository, work.start, env)
    await kept_snapshots.read(git := Git(found.git_dir, env), work.snapshot)
    branch = work.base_branch if work.base_branch in found.branches else None
    lacks_start = is_other_clone and not await git.is_ancestor(work.start, f"refs/heads/{branch}")
    return dataclasses.replace(
        found,
        subfolder=work.subfolder,
        ref=None,
        base_branch=branch if is_other_clone else work.base_branch,
        is_from_upstream=work.is_from_upstream or lacks_start,
        snapshot=None if work.snapshot == work.start else work.snapshot,
    )


async def from_agent(roster: Roster, source: Agent, env: Mapping[str, str]) -> Origin:
    """Begin with its latest work, committed, and with its base."""
    work = await work_of(source, await _committed_work(roster, source), env)
    return await origin_for(work, repository_of(source), env)


def owner_of_base(roster: Roster, found: Origin) -> Agent | None:
    """The agent whose branch a new worktree is to start from, if it is an agent's."""
    for agent in roster.agents.values():
        own = agent.spec.worktree
        if own and (own.git_dir, own.branch) == (found.git_dir, found.base_branch):
            return agent
    return None


async def with_work_of(roster: Roster, owner: Agent, found: Origin) -> Origin:
    """Add to the start what the owner of the base has not committed."""
    start = await _committed_work(roster, owner)
    return dataclasses.replace(found, start=start, ref=None, is_from_upstream=start != found.start)


async def _committed_work(roster: Roster, agent: Agent) -> str:
    git = (worktree := AgentWorktree.of(agent)).repository
    latest = await past.latest(agent, roster.context.settings.current())
    state = await kept_snapshots.read(git, latest.point.snapshot or "")
    work = snapshot.Snapshot(state.head, state.tree)
    return await history.tip_of(git, work, await messages.for_work(agent, worktree, work))
