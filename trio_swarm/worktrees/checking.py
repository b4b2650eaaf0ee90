"""Running a check on the result of a merge, before any branch has moved.

The check gets a temporary checkout of its own, filled and set up as the agent's worktree was. So it
tests exactly what would land, and a failure leaves no trace in anybody's files.
"""

import contextlib
import logging
import os
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

import trio

from trio_swarm import config
from trio_swarm.agents import Agent
from trio_swarm.agents.core import steps
from trio_swarm.agents.core.change import Change
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system import files
from trio_swarm.worktrees import making, sandboxing, scripts, setup_output
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.worktree import AgentWorktree

logger = logging.getLogger(__name__)


class Checked(NamedTuple):
    result: scripts.ScriptResult
    is_setup: bool = False
    """Whether that is the result of a setup which failed, so that the check was not run."""

    @property
    def failure(self) -> Reason | None:
        if self.result.has_passed:
            return None
        code, what = (Code.SETUP_FAILED, "setup") if self.is_setup else (Code.CHECK_FAILED, "check")
        return Reason(code, f"On the merged result, the {what} {self.result}")


async def check(
    worktree: AgentWorktree,
    commit: str,
    command: str,
    subfolder: str,
    settings: config.Settings,
    agents: Sequence[Agent],
) -> Checked:
    """Run the setup and then `command` in a checkout of `commit`, and log it for the `agents`."""
    together = f" with {len(agents) - 1} more" if len(agents) > 1 else ""
    async with logged(agents, f"Check of the merged result{together}: {command}") as end:
        await clear(worktree)
        try:
            checked = await _in_checkout(worktree, commit, command, subfolder, settings)
        finally:
            with trio.CancelScope(shield=True):
                try:
                    await clear(worktree)
                except SwarmError as error:
                    logger.warning("%s was left: %s", worktree.check_place, error)
        end(checked.result)
    return checked


async def _in_checkout(
    worktree: AgentWorktree, commit: str, command: str, subfolder: str, settings: config.Settings
) -> Checked:
    checkout = worktree.check_place
    await worktree.administer(
        "worktree", "add", "-q", "--no-checkout", "--detach", checkout, commit
    )
    await making.fill(worktree, checkout)
    if setup := scripts.setup_for(worktree, settings.worktrees):
        script = await scripts.in_checkout(worktree, settings, setup, checkout)
        if not (result := await scripts.run(script, settings.worktrees.setup_timeout)).has_passed:
            return Checked(result, is_setup=True)
        await setup_output.unshare(worktree, checkout)
    script = await scripts.in_checkout(worktree, settings, command, checkout, subfolder)
    return Checked(await scripts.run(script, settings.limits.check_timeout))


@contextlib.asynccontextmanager
async def logged(
    agents: Sequence[Agent], title: str
) -> AsyncIterator[Callable[[scripts.ScriptResult], None]]:
    """Show a check in the agents' transcripts while it runs. Its result is given to the value."""
    results: list[scripts.ScriptResult] = []

    async def for_each(add: Callable[[Change], None]) -> None:
        for agent in agents:
            with contextlib.suppress(SwarmError, OSError):  # A result must not be lost for this.
                async with agent.change() as change:
                    add(change)

    def end(change: Change) -> None:
        if not results:
            return steps.cut_short(change)
        result = results[0]
        how = "" if result.has_passed else f"\n[`{result.command}` {result.how}.]"
        return steps.end(change, f"{result.output.rstrip()}{how}".strip(), ok=result.has_passed)

    try:
        await for_each(lambda change: steps.begin(change, "check", title))
        yield results.append
    finally:
        with trio.CancelScope(shield=True):
            await for_each(end)


async def clear(worktree: AgentWorktree) -> None:
    """Remove the temporary checkout, and end any command that still runs in it."""
    if os.path.lexists(worktree.check_place):
        await scripts.end_strays(worktree.folder)
    # The checkout is ours alone, so a lock on it protects nothing.
    await worktree.discard_unused(worktree.check_place, even_if_locked=True)
    stand_ins = survey.stand_ins_of(worktree, worktree.check_place)
    await trio.to_thread.run_sync(shutil.rmtree, stand_ins, True)
    private = sandboxing.private_folder_of(worktree, worktree.check_place)
    await trio.to_thread.run_sync(files.remove_tree, private)
