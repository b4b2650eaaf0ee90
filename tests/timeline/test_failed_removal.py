"""A removal that cannot go through leaves the agent as it was, on MockClock."""

import pytest
from msgspec.structs import replace

from trio_swarm.agents import commands, spawning
from trio_swarm.agents.core.goal import BranchMove
from trio_swarm.goals import stepping
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.timeline import archiving


async def test_an_archive_gives_up_on_a_landing_that_does_not_end(mock_clock, sim, nursery):
    agent, refusals = await sim.spawn(), []
    async with agent.change() as change:
        change.ledger.goal = replace(
            stepping.new_goal(change), move=BranchMove("main", "b", "a", 0)
        )

    async def archive():
        with pytest.raises(SwarmError, match="is landing just now") as refused:
            await archiving.archive(sim.roster, agent, force=True)
        refusals.append(refused.value.code)

    nursery.start_soon(archive)
    told = await sim.changes_at(commands.STOP_SECONDS, refusals.copy)
    assert told == ([], ["AGENT_BUSY"])
    assert sim.roster.find(agent.id).ledger.goal.move


async def test_an_agent_whose_folder_cannot_be_read_can_be_removed_later(
    mock_clock, sim, monkeypatch
):
    def deny(_):
        raise PermissionError

    agent = await sim.spawn()
    with monkeypatch.context() as patch:
        patch.setattr(type(agent.store), "delete", deny)
        patch.setattr(type(agent.store), "exists", deny)
        with pytest.raises(PermissionError):
            await spawning.remove(sim.roster, agent, force=False)
    assert sim.roster.find(agent.id) is agent
    await spawning.remove(sim.roster, agent, force=False)
    assert (sim.roster.agents, agent.store.exists()) == ({}, False)
