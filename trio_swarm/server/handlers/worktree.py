"""The methods about an agent's worktree."""

import functools

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, authority, launch_environment, launch_plan, spawning
from trio_swarm.protocol import methods, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler
from trio_swarm.system import files, git
from trio_swarm.worktrees import diffing, launching, merging, origin, preparing
from trio_swarm.worktrees.worktree import AgentWorktree

# A script may go to the agent's folder next. Only a large repository takes longer.
_CHECKOUT_SECONDS = 10
MEASURE_SECONDS = 20
QUICK_SECONDS = 5


async def is_wanted(call: Call, asked: methods.Spawn) -> bool:
    """Whether a new agent gets a worktree: as it was asked, or else by `defaults.worktree`."""
    if asked.base is not None and asked.worktree is False:
        raise SwarmError(Code.INVALID_PARAMS, "`base` is only for an agent with a `worktree`.")
    if asked.worktree is not None or asked.base is not None:
        return asked.worktree is not False
    context = call.roster.context
    if not context.settings.current().defaults.worktree:
        return False
    # Each of these is meant to work on the files that are in that very folder.
    is_a_persons_shell = asked.engine == "shell" and asked.terminal
    if is_a_persons_shell or asked.conversation or call.caller():
        return False
    is_in_git = await origin.is_in_repository(asked.cwd, _env_of(asked))
    return is_in_git and launching.owner_of(context.places, asked.cwd) is None


def _env_of(asked: methods.Spawn) -> dict[str, str]:
    return git.undirected(launch_plan.capture(asked.env))


async def spawn(call: Call, asked: methods.Spawn) -> records.Agent:
    """`agent.spawn` with `worktree`. The agent is stored first, so no worktree is without one."""
    env = _env_of(asked)
    place = functools.partial((await origin.find(asked.cwd, asked.base, env)).place, call.roster)
    agent = await spawning.spawn(call.roster, replace(asked, env=env), call.caller(), place)
    accepted = agent.describe()
    call.step_aside()
    with trio.move_on_after(_CHECKOUT_SECONDS):
        await preparing.wait_for_checkout(agent)
    return accepted


async def unmerged(agents: list[Agent], problems: list[records.Problem]) -> list[methods.Unmerged]:
    """For a summary, which a broken or huge worktree must not spoil. That joins `problems`."""
    found = []
    for agent in (agent for agent in agents if agent.spec.worktree):
        try:
            size = await _estimate(agent, MEASURE_SECONDS)
        except SwarmError as error:
            unknown = f"Its changes could not be measured. {error}"
            problems += [] if agent.is_removed else [records.Problem(error.code, unknown, agent.id)]
            continue
        if size.files_changed:
            counts = size.files_changed, size.insertions, size.deletions, size.unread
            found.append(methods.Unmerged(agent.id, agent.spec.name, *counts))
    return found


async def _estimate(agent: Agent, seconds: int) -> methods.Changes:
    try:
        with trio.move_on_after(seconds):
            return await diffing.estimate(AgentWorktree.of(agent))
    except OSError as error:
        raise files.explain(error, agent.spec.cwd) from None
    slow = f"git took over {seconds} s. `swarm diff --stat {agent.spec.name}` waits for it."
    raise SwarmError(Code.TIMEOUT, slow)


@handler(authority=authority.any_agent)
async def diff(call: Call, asked: methods.Diff) -> methods.Changes:
    agent = await call.agent(asked.agent)
    call.step_aside()
    if asked.quick:
        return await _estimate(agent, QUICK_SECONDS)
    return await diffing.diff(AgentWorktree.of(agent), stat=asked.stat, after=asked.after)


@handler(authority=authority.to_merge)
async def merge(call: Call, asked: methods.Merge) -> methods.Merged:
    agent = await call.agent(asked.agent, whole=True)
    env = None if asked.env is None else launch_plan.capture(asked.env)
    call.step_aside()
    if env is None and asked.check is not None:
        await launch_environment.renew(agent, call.roster.context)
    return await merging.merge(call.roster, agent, asked, env)
