"""The public Python clients."""

import itertools

import pytest
import trio

from trio_swarm.client import SwarmError, open_client
from trio_swarm.protocol import events, methods, records

HOLD = "echo before; until [ -e go ]; do sleep 0.02; done; echo after"


def spawning(machine, prompt):
    machine.swarm("daemon", "start")
    return methods.Spawn(str(machine.work), "shell", prompt, "a", machine.env)


async def test_the_trio_client_returns_typed_records_and_raises_named_errors(machine):
    spawn = spawning(machine, "echo hi")
    async with open_client(machine.state, start=False) as swarm:
        agent = await swarm.call(spawn)
        turn = await swarm.call(methods.WaitTurn(agent.id))
        page = await swarm.call(methods.ReadEvents("a"))
        with pytest.raises(SwarmError) as refusal:
            await swarm.call(methods.GetAgent("nobody"))
    assert isinstance(turn, records.Turn)
    assert (turn.result, turn.ended_at > agent.created_at) == ("hi\n", True)
    assert [event.text for event in page.events if isinstance(event, events.Text)] == ["hi\n"]
    assert refusal.value.code == "AGENT_NOT_FOUND"


async def test_tasks_share_a_trio_client_and_a_cancelled_call_harms_no_other(machine):
    spawn, results = spawning(machine, HOLD), []
    async with open_client(machine.state, start=False) as swarm, trio.open_nursery() as nursery:

        async def wait():
            results.append((await swarm.call(methods.WaitTurn("a"))).status)

        await swarm.call(spawn)
        with trio.move_on_after(0.05):
            await wait()
        for _ in range(3):
            nursery.start_soon(wait)
        await swarm.call(methods.Ping())
        (machine.work / "go").touch()
    assert results == ["done"] * 3


@pytest.mark.slow
async def test_a_trio_subscription_goes_on_after_a_crash_and_ends_with_the_agent(machine):
    spawn, heard = spawning(machine, HOLD), []
    async with open_client(machine.state, start=False) as swarm:
        await swarm.call(spawn)
        async with swarm.subscribe("a", after=0) as subscription:
            async for event in subscription:
                heard.append(event)
                if isinstance(event, events.Text) and event.text == "before\n":
                    machine.kill_daemon()
                    machine.swarm("daemon", "start")
                    (machine.work / "go").touch()
                elif isinstance(event, events.TurnEnded):
                    assert (await swarm.call_until_answered(methods.GetTurn("a"))).status == "done"
                    await swarm.call(methods.Remove("a"))
    assert [event.seq for event in heard] == list(range(1, len(heard) + 1))
    assert isinstance(heard[-1], events.Removed)


def test_the_blocking_client_follows_through_a_crash(machine):
    machine.spawn(HOLD)
    with machine.client() as client:
        feed = client.follow("a")
        heard = list(itertools.takewhile(lambda event: event["type"] != "text", feed))
        machine.kill_daemon()
        machine.swarm("daemon", "start")
        (machine.work / "go").touch()
        rest = list(itertools.takewhile(lambda event: event["type"] != "turn.ended", feed))
    assert rest[0]["seq"] == heard[-1]["seq"] + 2
    assert [event["text"] for event in rest if event["type"] == "text"] == ["after\n"]


def test_an_oversized_request_is_refused_before_it_is_sent(machine):
    assert machine.refusal("agent.send", agent="a", prompt="x" * 2**24).code == "TOO_LARGE"
