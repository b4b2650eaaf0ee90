"""Keep the machine awake for each agent that is at work, through `system/keep_awake.py`."""

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.roster import Roster


def is_at_work(ledger: Ledger) -> bool:
    """Whether sleep would delay it. It would not delay one that waits for a person or a limit."""
    if ledger.goal and ledger.goal.is_judging and ledger.goal.reason:
        return False
    return ledger.phase == "working" or (ledger.phase == "queued" and ledger.state == "starting")


async def run(roster: Roster) -> None:
    keep_awake = roster.context.keep_awake

    def note(agent: Agent, *_: object) -> None:
        keep_awake.set_hold(agent.id, is_at_work(agent.ledger) and not agent.is_removed)

    for agent in roster.agents.values():
        note(agent)
    roster.listen(None, note)
    await keep_awake.run()
