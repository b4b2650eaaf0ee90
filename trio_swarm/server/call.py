"""What a handler is given, and the table of handlers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.presence import Presence
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol.methods import Method
from trio_swarm.protocol.records import RestoreSummary
from trio_swarm.server.bulletin import Bulletin
from trio_swarm.server.subscriptions import Subscriptions

# The command that started the daemon usually wants an agent that is being surveyed just then.
SURVEY_SECONDS = 2


@dataclass
class Services:
    roster: Roster
    bulletin: Bulletin = field(default_factory=Bulletin)
    restore: RestoreSummary = field(default_factory=RestoreSummary)
    stop_requested: trio.Event = field(default_factory=trio.Event)
    checking_engines: trio.Lock = field(default_factory=trio.Lock)
    expects_successor: bool = False


@dataclass
class Call:
    services: Services
    presence: Presence
    subscriptions: Subscriptions
    step_aside: Callable[[], None]
    """A connection's requests take effect in order. Call this before a wait, to let the next go."""
    after_reply: list[Callable[[], None]]
    wait_for_room: Callable[[], Awaitable[None]]

    @property
    def roster(self) -> Roster:
        return self.services.roster

    async def agent(self, word: str) -> Agent:
        agent = self.roster.find(word)
        if not agent.is_surveyed:
            with trio.move_on_after(SURVEY_SECONDS):
                await agent.wait_until(lambda: agent.is_surveyed)
        return agent


Handler = Callable[[Call, Any], Awaitable[Any]]
HANDLERS: dict[type[Method[Any]], Handler] = {}
_H = TypeVar("_H", bound=Handler)


def handler(function: _H) -> _H:
    """Register a function for the method whose struct its parameter `asked` is."""
    hints = get_type_hints(function)
    assert hints["return"] == hints["asked"].result_type(), function
    HANDLERS[hints["asked"]] = function
    return function
