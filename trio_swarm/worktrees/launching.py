"""The environment of an engine that is launched in a worktree.

This goes by the agent's folder. An agent that is started inside another's worktree, such as a
child or a reviewer, must keep out of the person's checkout just as that worktree's own agent does.
"""

import contextlib
import os
from collections.abc import Mapping

import trio

from trio_swarm import config
from trio_swarm.agents import Agent, launch_plan
from trio_swarm.engines import catalog
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system.places import Places
from trio_swarm.worktrees import excluding, instructions, mirroring, sandboxing
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.isolation.redirection import redirected
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for, read_record


def owner_of(places: Places, cwd: str) -> str | None:
    """Return the folder of the agent whose worktree `cwd` is in, if there is one."""
    inside = os.path.relpath(os.path.realpath(cwd), os.path.realpath(places.worktrees))
    id_ = inside.partition("/")[0]
    return None if id_.startswith(".") else os.path.join(places.agents, id_)


async def surroundings(
    places: Places, settings: config.SettingsFile, agent: Agent, env: Mapping[str, str]
) -> launch_plan.Surroundings:
    """Keep `env` as it is or, if the agent works in a worktree, redirect it to that."""
    folder = agent.store.folder if agent.spec.worktree else owner_of(places, agent.spec.cwd)
    record = read_record(folder) if folder else None
    if folder is None or record is None:
        return launch_plan.Surroundings(env)
    worktree = AgentWorktree(folder, record.worktree, env, agent.spec.umask)
    top = worktree.spec.path
    command = catalog.engine_named(agent.spec.engine, settings.current()).command
    how = await survey.survey(worktree, top, [word for word in command[:1] if "/" not in word])
    outer = []
    # Claude Code would ask whether to trust a folder that is not in the person's repository.
    if git_dir := worktree.own_git_dir():
        async with lock_for("isolating", copies := f"{git_dir}/instructions"):
            outer = await trio.to_thread.run_sync(instructions.copy_outer, worktree, copies)
            with contextlib.suppress(SwarmError):  # It can work on after its repository has moved.
                how.variables |= await excluding.variables(worktree, git_dir)
    own = None
    if agent.spec.sandbox and agent.spec.worktree:
        with contextlib.suppress(SwarmError), trio.move_on_after(mirroring.SECONDS):
            await mirroring.give(worktree)  # The agent may be the one to mend its repository.
        own = await trio.to_thread.run_sync(sandboxing.own_folder, worktree, top)
    inside = os.path.relpath(os.path.realpath(agent.spec.cwd), os.path.realpath(top))
    original = os.path.normpath(os.path.join(worktree.spec.repository, inside))
    return launch_plan.Surroundings(redirected(worktree.env, how), original, outer, own)
