"""The agents that one connection is attached to.

An attachment says that a client is using an agent, which keeps its engine from being put to sleep.
`core/lifecycle.py` decides when that happens. This module gives it the time, waits while an engine
is being retired, and drops a connection's attachments when it closes.
"""

import secrets
from collections.abc import Callable
from typing import TypeVar

import trio

from trio_swarm.agents import commands
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core.lifecycle import Generation, RetiringError, Stage

_T = TypeVar("_T")


class Attachments:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._generation = Generation()
        self._agents: set[Agent] = set()

    async def attach(self, agent: Agent) -> str:
        attachment = f"a{secrets.token_hex(6)}"
        await _past_retirement(agent, lambda: agent.lifecycle.attach(self._generation, attachment))
        self._agents.add(agent)
        try:
            async with agent.change() as change:
                commands.wake(change)
        except BaseException:
            self.detach(agent, attachment)
            raise
        return attachment

    def detach(self, agent: Agent, attachment: str) -> None:
        agent.lifecycle.detach(self._generation, attachment, trio.current_time())
        agent.poke()

    async def hold(self, agent: Agent, attachment: str) -> Callable[[], None]:
        """Keep the engine until the function that this returns is called."""
        hold = await _past_retirement(
            agent, lambda: agent.lifecycle.hold_for_request(self._generation, attachment)
        )

        def release() -> None:
            agent.lifecycle.release(hold, trio.current_time())
            agent.poke()

        return release

    def drop(self) -> None:
        self._generation.is_stale = True
        for agent in self._agents:
            graces = self._context.settings.current().lifecycle
            agent.lifecycle.drop(self._generation, trio.current_time(), graces)
            agent.poke()
        self._agents.clear()


async def _past_retirement(agent: Agent, attempt: Callable[[], _T]) -> _T:
    while True:
        try:
            return attempt()
        except RetiringError:
            await agent.wait_until(lambda: agent.lifecycle.stage is not Stage.RETIRING)
