"""At start: end the commands that a killed daemon left running, and finish its worktrees."""

import logging
import os

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.worktrees import checking, scripts
from trio_swarm.worktrees.site import Site, lock_for

logger = logging.getLogger(__name__)


async def recover(roster: Roster) -> None:
    async with trio.open_nursery() as nursery:
        for agent in roster.agents.values():
            if agent.spec.worktree:
                nursery.start_soon(_recover, agent)


async def _recover(agent: Agent) -> None:
    try:
        site = Site.of(agent)
        if site.record.stage == "made" or os.path.lexists(checking.place(site)):
            async with lock_for("preparing", site.folder), site.locked():
                await scripts.end_strays(site.folder)
                await checking.clear(site)
        if site.record.stage in ("planned", "making", "made"):
            await agent.wait_until(lambda: agent.is_surveyed)
            async with agent.change() as change:
                if change.ledger.state == "asleep" and not change.ledger.queue:
                    change.set_state("starting")
    except (SwarmError, OSError) as error:
        logger.warning("%s: its worktree was not tidied: %s", agent.id, error)
