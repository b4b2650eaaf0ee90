"""What the parts above `agents/` can do to an agent's task, and what they cannot."""

import dataclasses

from trio_swarm.agents import Roster, commands
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.protocol.records import Reason


class Door:
    is_open = False

    def why_wait(self, agent, turn):
        return None if self.is_open else Reason("CLOSED", f"t{turn} must wait.")


async def test_a_turn_starts_only_when_every_gate_is_open(sim, mock_clock, nursery):
    doors = Door(), Door()
    sim.roster = Roster(dataclasses.replace(sim.context, gates=doors), nursery)
    sim.roster.load()
    agent = await sim.spawn("task")
    for door in doors:
        assert (sim.status(), sim.keeper.launches) == ("queued", [])
        door.is_open = True
        sim.roster.wake(agent)
        await sim.pass_time(0)
    assert sim.status() == "done"


async def test_a_listener_that_raises_fails_no_send_and_silences_no_other(sim, mock_clock, caplog):
    agent, heard = await sim.spawn(), []
    sim.roster.listen(agent.id, lambda *_: 1 / 0)
    sim.roster.listen(None, lambda agent, logged, lines: heard.extend(logged))
    assert await commands.send(agent, Prompt("task")) == 1
    await sim.pass_time(0)
    assert sim.status() == "done"
    assert "TurnQueued" in [type(event).__name__ for event in heard]
    assert "ZeroDivisionError" in caplog.text


async def test_a_queued_turn_tells_its_position(sim, mock_clock):
    sim.keeper.finishes_turns = False
    agent = await sim.spawn("first")
    for text in ("second", "third", "fourth"):
        await commands.send(agent, Prompt(text))
    await commands.cancel(agent, only=2)
    assert [agent.turn(number).position for number in (1, 2, 3, 4)] == [None, None, 1, 2]
