"""What the relay says of launches that keep failing, and of background work that is lost."""

import sys

import pytest
import pytest_trio

from tests.relay.test_real_receivers import lines_of, relays
from tests.support import relay_rig as acts
from tests.support.waiting import until
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.queue import Prompt


@pytest_trio.trio_fixture
async def rig(sim, nursery, monkeypatch):
    rig = acts.Rig(sim, nursery, monkeypatch)
    await rig.add()
    return rig


@pytest.mark.parametrize(
    ("code", "headline"),
    [
        ("ENGINE_NOT_FOUND", "Held: its engine is missing"),
        ("ENGINE_DID_NOT_START", "Held: its engine does not start"),
        ("START_TIMEOUT", "Held: its engine does not start"),
        ("TMUX_UNAVAILABLE", "Held: tmux is not available"),
    ],
)
async def test_a_launch_that_keeps_failing_is_one_message(mock_clock, sim, rig, code, headline):
    await rig.change(lambda change: turns.queue(change, Prompt("private prompt")))
    for attempt in range(4):
        await rig.state("held", code)
        if attempt == 2:
            await rig.restart()
        await rig.state("starting")
        await sim.run_for(10)  # Long enough for a tombstone to be confirmed.
    await rig.state("live")
    await rig.change(acts.start_next)
    news = [got for got in rig.end.taken if not got.replay]
    assert [got.activity and got.activity.headline for got in news] == [headline, "Working"]
    assert sum(got.is_alert for got in rig.end.taken) == 1


def listen(machine):
    """Add a destination. Returns a function that lists the headlines that were news to it."""
    log = machine.root / "told.jsonl"
    machine.swarm("relay", "add", "log", "--kind", "command", f"sh -c 'cat >> {log}'")

    def headlines():
        until(lambda: relays(machine)["log"]["backlog"] == 0)
        news = [told["activity"] for told in lines_of(log) if not told["replay"]]
        return [activity and activity["headline"] for activity in news]

    return headlines


@pytest.mark.slow
def test_an_engine_that_stops_starting_is_told_once(machine, puppet):
    puppet("done()")
    machine.wait()
    machine.call("agent.stop", agent="a")
    headlines = listen(machine)
    machine.install("claude", f"#!{sys.executable}\nopen('tries', 'a').write('x'); exit(1)")
    machine.call("agent.resume", agent="a")
    machine.reaches(state="held")
    until(lambda: len((machine.work / "tries").read_text()) >= 2)
    machine.reaches(state="held")
    told = headlines()
    assert told[told.index("Held: its engine does not start") + 1 :] == []


@pytest.mark.slow
def test_background_work_that_a_reboot_ends_is_told_once(machine):
    machine.spawn("sleep 300 &")
    until(lambda: machine.wait() and machine.agent()["background"])
    headlines = listen(machine)
    assert headlines() == ["Working"]
    for _ in range(2):
        machine.cut_power()
        machine.reaches(state="asleep")
        assert headlines() == ["Working", "Background work was cut short"]
