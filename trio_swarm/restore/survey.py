"""The survey at start, which gives a watcher to each agent that was not left at rest.

Agents at rest cost it no more than one listing of the machine's processes. What it finds goes into
a summary, which `swarm daemon status` shows.
"""

import logging

import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core import states
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import TMUX, Spec
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, RestoreSummary, Unrestored
from trio_swarm.restore import watcher
from trio_swarm.system import census

logger = logging.getLogger(__name__)


class Survey:
    def __init__(self, may_launch: bool) -> None:
        self.summary = RestoreSummary()
        self._may_launch = may_launch
        self._nursery: trio.Nursery | None = None

    async def run(self, roster: Roster) -> None:
        """Survey the agents, and then go on to follow any whose tmux server dies."""
        summary = self.summary
        for name, problem in roster.unreadable.items():
            summary.failed.append(Unrestored(name, Reason(problem.code, problem.detail)))
        async with trio.open_nursery() as self._nursery:
            try:
                resting = [agent for agent in roster.agents.values() if agent.ledger.is_at_rest]
                self._nursery.start_soon(_find_strays, roster, resting)
                await self._watch_all(roster)
                summary.done = True
                counts = len(summary.restored), len(summary.skipped), len(summary.failed)
                logger.info("survey: %d restored, %d skipped, %d failed", *counts)
                await trio.sleep_forever()
            finally:
                self._nursery = None

    def follow(self, agent: Agent) -> None:
        """Keep the summary true of an agent that is starting."""
        if self._nursery is not None:
            self._nursery.start_soon(watcher.report_once_started, agent, self.summary)

    async def _watch_all(self, roster: Roster) -> None:
        async def watch(agent: Agent) -> None:
            if await watcher.watch(roster, agent, self.summary, self._may_launch):
                self.follow(agent)

        async with trio.open_nursery() as watchers:
            for agent in roster.agents.values():
                if agent.survey.is_done:
                    continue
                if why := _why_skipped(agent.spec, agent.ledger):
                    agent.survey.mark_done()
                    self.summary.skipped.append(Unrestored(agent.id, why))
                else:
                    watchers.start_soon(watch, agent)


def _why_skipped(spec: Spec, ledger: Ledger) -> Reason | None:
    """Why a terminal agent's pane is not even looked for."""
    if ledger.seat.backend != TMUX:
        unknown = f"It runs in {ledger.seat.backend}, which this version does not know."
        return Reason(Code.NOT_RESTORED, unknown)
    if ledger.state == "stopped":
        return Reason(Code.AGENT_STOPPED, "It was stopped.")
    if ledger.state == "failed" and not states.is_retried_at_start(spec, ledger):
        return ledger.reason
    return None


async def _find_strays(roster: Roster, resting: list[Agent]) -> None:
    """Wake each agent that is at rest by its log, and yet has a keeper or a pane."""
    if not resting:
        return
    try:
        everyone = await census.take()
    except Exception:  # Each is still looked into before its next launch.
        logger.exception("the processes could not be listed")
        return
    for agent in resting:
        if agent.survey.loaded_turns is not None and everyone.is_held(agent.store.folder):
            agent.survey.has_stray = True
            roster.wake(agent)
