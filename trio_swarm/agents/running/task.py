"""The task of an awake agent: launch an engine, follow it, account for its end.

It keeps nothing that the log does not. So it begins the same way after a launch, after an error
and in a new daemon: by looking for the keeper or the pane that the ledger speaks of.
"""

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core.stored import TMUX
from trio_swarm.agents.running import launch_environment
from trio_swarm.agents.running.headless.backend import HeadlessBackend
from trio_swarm.agents.running.pane.backend import PaneBackend
from trio_swarm.system import clock, troubles


def needs_task(agent: Agent, context: Context) -> bool:
    if agent.is_removed or agent.ledger.seat.backend != TMUX:
        return False
    return agent.survey.has_stray or agent.ledger.launch is not None or context.wants_launch(agent)


class AgentTask:
    def __init__(self, agent: Agent, context: Context) -> None:
        self._agent = agent
        self._context = context
        self._headless, self._pane = HeadlessBackend(agent, context), PaneBackend(agent, context)

    async def run(self) -> None:
        """Returns when the agent is at rest. No error leaves it."""
        agent, errors = self._agent, 0
        while not agent.is_removed:
            try:
                if not await self._step():
                    return
                agent.trouble, errors = None, 0
            except Exception as error:
                errors += 1
                log = self._context.places.log
                agent.trouble = troubles.diagnose(error, agent.store.folder, log, agent.trouble)
                with trio.move_on_after(clock.backoff(errors, 0.25, 5)):
                    await agent.next_news().wait()

    async def _step(self) -> bool:
        agent, launch = self._agent, self._agent.ledger.launch
        in_pane = launch.token is not None if launch else agent.spec.terminal
        backend = self._pane if in_pane else self._headless
        if launch is not None:
            await backend.follow()
        elif agent.survey.loaded_turns is not None:
            await backend.check_log(await backend.is_anything_held())
        elif not self._context.wants_launch(agent):
            if agent.survey.is_done:
                await backend.tidy()
            if agent.store.checkpointed < agent.store.log.size:
                await agent.checkpoint()
            return needs_task(agent, self._context)
        elif trio.current_time() < agent.launch_at:
            with trio.move_on_at(agent.launch_at):
                await agent.next_news().wait()
        elif await self._prepare():
            if not in_pane:
                await self._pane.tidy()
            await backend.launch()
        elif agent.ledger.state == "held":
            backend.back_off("held")
        return True

    async def _prepare(self) -> bool:
        """Returns whether the launch can follow. The environment is first, as a setup uses it."""
        await launch_environment.renew(self._agent, self._context)
        for prepare in self._context.prepare_launch:
            if not await prepare(self._agent):
                return False
        return True
