"""Running a check on the result of a merge, before any branch has moved.

The check gets a temporary checkout of its own, filled and set up as the agent's worktree was. So it
tests exactly what would land, and a failure leaves no trace in anybody's files.
"""

import logging
import math
import os
import shutil

import trio

from trio_swarm import config
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees import making, scripts, setup_output
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.worktree import AgentWorktree

logger = logging.getLogger(__name__)


def place(worktree: AgentWorktree) -> str:
    """Return the path of the temporary checkout."""
    return f"{worktree.spec.path}.check"


async def check(
    worktree: AgentWorktree, commit: str, command: str, settings: config.Worktrees
) -> None:
    """Run the setup and then `command` in a checkout of `commit`. Raises if either fails."""
    await clear(worktree)
    checkout = place(worktree)
    try:
        await worktree.administer(
            "worktree", "add", "-q", "--no-checkout", "--detach", checkout, commit
        )
        await making.fill(worktree, checkout)
        if setup := scripts.setup_for(worktree, settings):
            if failure := await scripts.run(worktree, setup, checkout, settings.setup_timeout):
                raise SwarmError(Code.SETUP_FAILED, f"On the merged result, the setup {failure}")
            await setup_output.unshare(worktree, checkout)
        if failure := await scripts.run(worktree, command, checkout, math.inf):
            raise SwarmError(Code.CHECK_FAILED, f"On the merged result, the check {failure}")
    finally:
        with trio.CancelScope(shield=True):
            try:
                await clear(worktree)
            except SwarmError as error:
                logger.warning("%s was left: %s", checkout, error)


async def clear(worktree: AgentWorktree) -> None:
    """Remove the temporary checkout, and end any command that still runs in it."""
    if os.path.lexists(place(worktree)):
        await scripts.end_strays(worktree.folder)
    # A git that is killed while it adds a worktree leaves that locked.
    await worktree.discard(place(worktree), even_if_locked=True)
    stand_ins = survey.stand_ins_of(worktree, place(worktree))
    await trio.to_thread.run_sync(shutil.rmtree, stand_ins, True)
