"""The parameters and results of the methods about agents' memory."""

from typing import Annotated

from msgspec import Meta, Struct

from trio_swarm.protocol import limits
from trio_swarm.protocol.methods.base import AgentName, Method


class Footprint(Struct):
    """The memory of an engine and all that it started. Shared pages are split among their users."""

    agent: str
    bytes: int
    processes: int


class Footprints(Struct):
    agents: list[Footprint]


class MeasureMemory(Method[Footprints]):
    """Measure the memory that some agents' processes use now."""

    method = "agent.memory"
    agents: Annotated[tuple[AgentName, ...], Meta(max_length=limits.PAGE_COUNT)]
