"""The parameters and results of the methods about events."""

from msgspec import Struct

from trio_swarm.protocol import limits
from trio_swarm.protocol.events import Event
from trio_swarm.protocol.methods.base import AgentName, Count, Method, Nothing, Seq, Word
from trio_swarm.protocol.records import Agent, Job, Relay


class EventPage(Struct):
    events: list[Event]
    more: bool


class Subscribed(Struct):
    subscription: str
    agents: list[Agent]
    jobs: list[Job] = []
    relays: list[Relay] = []


class ReadEvents(Method[EventPage]):
    """Read a page of events, oldest first. With `before` alone, the page ends there."""

    method = "events.read"
    agent: AgentName
    after: Seq | None = None
    before: Seq | None = None
    limit: Count = limits.PAGE_COUNT


class Subscribe(Method[Subscribed]):
    """Receive `event` notifications, of all agents from now or of one from `after`."""

    method = "events.subscribe"
    agent: AgentName | None = None
    after: Seq | None = None
    types: tuple[str, ...] | None = None


class Unsubscribe(Method[Nothing]):
    """End a subscription of this connection."""

    method = "events.unsubscribe"
    subscription: Word
