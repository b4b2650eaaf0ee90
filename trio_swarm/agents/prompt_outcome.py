"""All that came of one prompt: its turn, what that left running, and the turns that follow from it.

A turn's reply may be only an interim one. It can be continued after a usage limit or a shutdown,
and a coding engine can leave a subagent at work, whose end begins a turn with the real answer.
"""

from typing import NamedTuple

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core import goal_coverage
from trio_swarm.agents.core.description import awaited
from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.protocol.records import Turn

_WORST_FIRST = ("failed", "interrupted", "cancelled", "done")


class Work(NamedTuple):
    turns: list[Turn]
    background: list[str]

    @property
    def unfinished(self) -> Turn | None:
        return next((turn for turn in self.turns if turn.ended_at is None), None)

    @property
    def outcome(self) -> Turn | None:
        """Once all is over, the turn that says how it went: the latest of the worst."""
        if self.unfinished or self.background:
            return None
        counted = [turn for turn in reversed(self.turns) if not turn.continued_by]
        return min(counted or self.turns, key=lambda turn: _WORST_FIRST.index(turn.status))


def work_of(agent: Agent, number: int) -> Work:
    first = agent.turn(number)
    turns, continuations = {first.id: first}, {turn_number(first.continued_by)}
    if first.joined:  # What the two left running is counted to that one.
        turns = {first.joined: agent.turn(turn_number(first.joined)), **turns}
    while number < max(agent.ledger.last_caused, *continuations):
        number += 1
        if number in continuations or agent.store.queued(number).caused_by in turns:
            turn = agent.turn(number)
            turns[turn.id] = turn
            continuations.add(turn_number(turn.continued_by))
    left = awaited(agent.spec, agent.ledger)
    return Work(list(turns.values()), [task for turn in turns for task in left.get(turn, ())])


def own_ending(agent: Agent, number: int) -> Turn | None:
    """Return the turn that says how a prompt went, if a goal would have been met without it.

    The present goal is not looked at. A caller may have seen it met before a prompt reopened it.
    """
    return goal_coverage.own_ending(map(agent.turn, range(number, agent.ledger.turns + 1)))
