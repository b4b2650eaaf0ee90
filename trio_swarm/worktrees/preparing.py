"""What happens before the launch of an agent that has a worktree: make it, and set it up.

The agent's task calls `prepare` before each launch. A failure keeps the engine from starting, so no
prompt is spent in a worktree that is not ready.
"""

import contextlib
import functools
import os

import trio

from trio_swarm import config
from trio_swarm.agents import Agent
from trio_swarm.agents.core import states
from trio_swarm.agents.core.change import chunks
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system import files
from trio_swarm.worktrees import bases, hooks, making, scripts, setup_output
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for, read_record

_LOGGED_CHARACTERS = limits.MIB


async def prepare(settings: config.SettingsFile, agent: Agent) -> bool:
    """Make the worktree and run its setup. Returns whether there was nothing to do.

    If there was, time has passed, and the caller must check that the launch is still wanted.
    """
    if agent.spec.worktree is None:
        return True
    try:
        worktree = AgentWorktree.of(agent)
        if worktree.record.stage == "ready" and os.path.isdir(agent.spec.cwd):
            return True
        work = functools.partial(_prepare, agent, settings.current())
        async with lock_for("preparing", worktree.folder):
            await scripts.unless(agent, lambda: agent.ledger.state == "stopped", work)
    except (SwarmError, OSError) as error:
        cause = files.explain(error, agent.spec.cwd)
        async with agent.change() as change:
            states.on(change, states.CannotLaunch(Reason(cause.code, cause.message)))
    return False


async def wait_for_checkout(agent: Agent) -> None:
    """Wait until the worktree's files are there, or the agent is no longer starting."""

    def is_over() -> bool:
        record = read_record(agent.store.folder)
        return agent.ledger.state != "starting" or bool(record and record.was_used)

    with contextlib.suppress(SwarmError):
        await agent.wait_until(is_over)


async def wait_for_stop(agent: Agent) -> None:
    """Wait until a setup that the agent's stop has cancelled has no process left."""
    async with lock_for("preparing", agent.store.folder):
        pass


async def _prepare(agent: Agent, settings: config.Settings) -> None:
    await bases.move_start(agent, AgentWorktree.of(agent).spec.follows)
    async with (worktree := AgentWorktree.of(agent)).locked():
        worktree.check_whole(agent.spec.name)
        setup_ns = 0
        if worktree.record.stage == "made":
            await scripts.end_strays(worktree.folder)
            setup_ns = worktree.file_time()  # The person may have mended something by hand.
        if worktree.record.stage in ("planned", "making") or not worktree.exists:
            was_deleted = worktree.record.was_used
            await making.make(worktree)
            again = "The worktree had been deleted. It was made again from what git had of it."
            os.makedirs(agent.spec.cwd, exist_ok=True)
            agent.poke()
            for remark in [again] if was_deleted else await making.remarks(worktree):
                await _log(agent, remark)
        os.makedirs(agent.spec.cwd, exist_ok=True)  # git does not track an empty folder.
        if worktree.record.stage == "made":
            if command := scripts.setup_for(worktree, settings.worktrees):
                await _set_up(worktree, agent, command, settings, setup_ns)
            for remark in [*await hooks.remarks(worktree), *await survey.remarks(worktree)]:
                await _log(agent, remark)
            await worktree.note(stage="ready", setup_ns=setup_ns, ready_ns=worktree.file_time())


async def _set_up(
    worktree: AgentWorktree, agent: Agent, command: str, settings: config.Settings, since_ns: int
) -> None:
    room, unfinished = _LOGGED_CHARACTERS, ""

    async def hear(text: str) -> None:
        nonlocal room, unfinished
        if room > 0:
            room -= len(text)
            lines, _, unfinished = (unfinished + text).rpartition("\n")
            await _log(agent, lines)
            if room <= 0:
                await _log(agent, "The rest of the setup's output is left out.")

    await _log(agent, f"Setting up: {command}")
    script = await scripts.in_checkout(worktree, settings, command, worktree.spec.path)
    result = await scripts.run(script, settings.worktrees.setup_timeout, hear)
    failure = None if result.has_passed else result
    await _log(agent, unfinished)
    for remark in [] if failure else await setup_output.unshare(worktree, worktree.spec.path):
        await _log(agent, remark)
    for remark in await setup_output.record(worktree, since_ns):
        await _log(agent, remark)
    if failure:
        cure = f"`swarm resume {agent.spec.name}` runs the setup again."
        raise SwarmError(Code.SETUP_FAILED, f"The setup command {failure}\n{cure}")


async def _log(agent: Agent, text: str) -> None:
    with contextlib.suppress(SwarmError, OSError), trio.CancelScope(shield=True):
        async with agent.change() as change:
            for chunk in chunks(text):
                change.notice(chunk)
