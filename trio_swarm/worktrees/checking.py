"""Trying a merge's result in a checkout of its own, so that a failure leaves no trace."""

import logging
import math
import os

import trio

from trio_swarm import config
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees import making, scripts
from trio_swarm.worktrees.worktree import AgentWorktree

logger = logging.getLogger(__name__)


def place(site: AgentWorktree) -> str:
    return f"{site.worktree.path}.check"


async def check(site: AgentWorktree, commit: str, command: str, settings: config.Worktrees) -> None:
    await clear(site)
    checkout = place(site)
    try:
        await site.administer(
            "worktree", "add", "-q", "--no-checkout", "--detach", checkout, commit
        )
        await making.fill(site, checkout)
        setup = scripts.setup_for(site, settings)
        if setup and (failure := await scripts.run(site, setup, checkout, settings.setup_timeout)):
            raise SwarmError(Code.SETUP_FAILED, f"On the merged result, the setup {failure}")
        if failure := await scripts.run(site, command, checkout, math.inf):
            raise SwarmError(Code.CHECK_FAILED, f"On the merged result, the check {failure}")
    finally:
        with trio.CancelScope(shield=True):
            try:
                await clear(site)
            except SwarmError as error:
                logger.warning("%s was left: %s", checkout, error)


async def clear(site: AgentWorktree) -> None:
    if os.path.lexists(place(site)):
        await scripts.end_strays(site.folder)
    await site.discard(place(site), even_if_locked=True)  # As a git that was killed leaves it.
