"""Several attempts at one task, of which exactly one lands.

Each attempt has its own log, so no one commit can settle the matter. But an attempt stores that it
is about to land, under a lock that they share, and none does so while another has that stored or
has won. The others are then cancelled by their own tasks, which a new daemon starts again.
A landing that a person has asked for is theirs to decide, and takes no notice of all this.
"""

from trio_swarm.agents import Agent, Roster
from trio_swarm.goals import stages


def others(roster: Roster, agent: Agent) -> list[Agent]:
    found = (roster.agents.get(id_) for id_ in agent.spec.attempts if id_ != agent.id)
    return [other for other in found if other]


def beaten_by(roster: Roster, agent: Agent) -> Agent | None:
    """Find the attempt that has won, if this one has yet to give way to it."""
    if not _competes(agent):
        return None
    return next(
        (it for it in others(roster, agent) if it.ledger.goal and it.ledger.goal.has_won), None
    )


def may_land(roster: Roster, agent: Agent) -> bool:
    goals = (it.ledger.goal for it in others(roster, agent)) if _competes(agent) else ()
    return not any(goal and (goal.has_won or goal.move or goal.is_opening) for goal in goals)


async def give_way(agent: Agent, winner: Agent) -> None:
    async with agent.change() as change:
        if _competes(agent):
            stages.give_way(change, winner.spec.name)


def _competes(agent: Agent) -> bool:
    goal = agent.ledger.goal
    if not (agent.spec.attempts and goal and goal.asked.land):
        return False
    return not (goal.has_won or goal.move or (goal.order and goal.is_open))
