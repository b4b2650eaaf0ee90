"""The parameters and results of the methods about turns and threads."""

from typing import Annotated

from msgspec import Meta, Struct

from trio_swarm.protocol import limits
from trio_swarm.protocol.methods.base import AgentName, Count, Method, Moment, Word
from trio_swarm.protocol.records import Thread, Turn


class TurnPage(Struct):
    turns: list[Turn]
    more: bool


class PlacedTurn(Turn, frozen=True, kw_only=True):
    """A turn that was just queued or moved, with what whoever did that should be told."""

    warnings: tuple[str, ...] = ()


class ThreadPage(Struct):
    threads: list[Thread]
    more: bool


class ListTurns(Method[TurnPage]):
    """Read a page of turns, oldest first: all, or those that had not ended by a time."""

    method = "turn.list"
    agent: AgentName
    after: Word | None = None
    limit: Count = limits.PAGE_COUNT
    unfinished_at: Moment | None = None


class GetTurn(Method[Turn]):
    """Describe one turn, by default the latest."""

    method = "turn.get"
    agent: AgentName
    turn: Word | None = None


class WaitTurn(Method[Turn]):
    """Wait until a turn, by default the latest, has ended."""

    method = "turn.wait"
    agent: AgentName
    turn: Word | None = None
    timeout: Annotated[float, Meta(ge=0)] | None = None
    or_blocked: bool = False
    background: bool = False


class MoveTurn(Method[PlacedTurn]):
    """Give a queued turn another place, by default the first, or with `now` steer with it."""

    method = "turn.move"
    agent: AgentName
    turn: Word
    position: Count = 1
    now: bool = False


class ListThreads(Method[ThreadPage]):
    """Read a page of threads, oldest first. `after` is the `first_turn` of one."""

    method = "thread.list"
    agent: AgentName
    after: Word | None = None
    limit: Count = limits.PAGE_COUNT
