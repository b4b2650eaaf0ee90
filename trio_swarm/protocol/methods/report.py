"""The parameters and results of the methods about the digest and the search."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from trio_swarm.protocol import limits
from trio_swarm.protocol.methods.base import AgentName, Count, Method, Moment, Word
from trio_swarm.protocol.methods.worktree import Unmerged
from trio_swarm.protocol.records import Agent, AgentMove, Outcome, Problem, Reason, Run, Usage


class Brief(Struct, kw_only=True):
    """An ended turn, with the first line of its prompt, its result and its error."""

    agent: str
    name: str
    turn: str
    source: str
    status: Outcome
    prompt: str
    result: str | None
    error: Reason | None
    usage: Usage
    started_at: datetime | None
    ended_at: datetime
    unanswered: int
    continued_by: str | None
    undone: bool = False


class Digest(Struct, kw_only=True):
    since: datetime
    turns: list[Brief]
    more: bool
    counts: dict[str, int]
    usage: Usage
    unpriced: int
    removed: int = 0
    runs: list[Run]
    agents: list[Agent]
    unmerged: list[Unmerged] = []
    moves: list[AgentMove] = []
    problems: list[Problem]


class Match(Struct, kw_only=True):
    """A message that has the text, and the line where it first does."""

    agent: str
    name: str
    turn: str | None
    seq: int
    time: datetime
    type: str
    line: str


class Matches(Struct):
    matches: list[Match]
    more: bool
    problems: list[Problem]


class ReadDigest(Method[Digest]):
    """Sum up what has ended since a time, by default a day ago, and what has not."""

    method = "digest.read"
    since: Moment | None = None
    scope: Word | None = None


class Search(Method[Matches]):
    """Find text in transcripts, in any case. The agents that were active last come first."""

    method = "events.search"
    text: Word
    agent: AgentName | None = None
    scope: Word | None = None
    limit: Annotated[Count, Meta(le=limits.PAGE_COUNT)] = 100
