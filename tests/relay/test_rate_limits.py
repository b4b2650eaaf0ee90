"""A destination that limits us or is down is not hammered, and requests always find room."""

import time

import pytest
import pytest_trio
import trio

from tests.relay.test_real_receivers import relays
from tests.support import puppet as puppets
from tests.support import relay_rig as acts
from tests.support.ntfy import Ntfy
from tests.support.waiting import until
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.relay.transports import failures

PHONE = "https://ntfy.invalid/topic"
THIRTEEN = [f"agent-{number}" for number in range(13)]


@pytest_trio.trio_fixture
async def rig(sim, nursery, monkeypatch):
    return acts.Rig(sim, nursery, monkeypatch)


class Refuser:
    """Makes a far end answer with an HTTP status and no Retry-After, while `status` is set."""

    def __init__(self, end, status):
        self.status, self.times, receive = status, [], end.receive

        async def refuse(route, parcel):
            if self.status:
                self.times.append(trio.current_time())
                raise failures.refusal(self.status, None)
            await receive(route, parcel)

        end.receive = refuse

    def count(self):
        return len(self.times)


async def run_turn(rig, name, source, status="done"):
    def start(change):
        turns.queue(change, Prompt("private prompt", source))
        acts.start_next(change)

    await rig.change(start, name)
    await rig.finish(status, name)


def headlines(rig, name):
    return [got.activity.headline for got in rig.ends[PHONE].taken if got.activity.name == name]


@pytest.mark.parametrize("kind", ["ntfy", "webhook"])
async def test_a_429_pauses_the_whole_destination_from_15_s_to_10_minutes(
    mock_clock, sim, rig, kind
):
    await rig.add(url=PHONE, kind=kind)
    refuser = Refuser(rig.ends[PHONE], 429)
    for name in THIRTEEN:
        await rig.block(name)
    for count, pause in enumerate((15, 30, 60, 120, 240, 480, 600, 600), 1):
        assert await sim.changes_at(pause, refuser.count) == (count, count + 1)
    refuser.status = None
    await sim.pass_time(600)
    assert (len(rig.ends[PHONE].taken), rig.relay().backlog) == (13, 0)
    refuser.status = 429
    await rig.block("later")
    assert await sim.changes_at(15, refuser.count) == (10, 11)


async def test_after_a_pause_a_request_goes_first(mock_clock, sim, rig):
    await rig.add()
    refuser = Refuser(rig.end, 429)
    for name in THIRTEEN:
        await rig.work(name)
    await rig.block("asking")
    refuser.status = None
    await sim.pass_time(15)
    assert rig.end.gists()[0] == "asking blocked"


@pytest.mark.parametrize("status", [401, 503])
async def test_a_destination_that_fails_for_three_agents_is_tried_as_one(
    mock_clock, sim, rig, status
):
    await rig.add()
    refuser = Refuser(rig.end, status)
    for name in THIRTEEN:
        await rig.work(name)
    for count, pause in enumerate((1, 2, 4, 8, 16, 32, 60, 60), 3):
        assert await sim.changes_at(pause, refuser.count) == (count, count + 1)
    refuser.status = None
    await rig.update(paused=False)
    assert len(rig.end.taken) == 13


@pytest.mark.slow
async def test_a_job_that_runs_every_minute_leaves_room_for_all_else(mock_clock, sim, rig):
    await rig.add(url=PHONE, kind="ntfy")
    for _ in range(4 * 60):
        await run_turn(rig, "often", "job:tick")
        await sim.pass_time(60)
    assert headlines(rig, "often") == ["Done"] * (25 + 3)
    await run_turn(rig, "often", "job:tick", "failed")
    await run_turn(rig, "nightly", "job:nightly")
    for _ in range(3):
        await run_turn(rig, "mine", "client")
    assert headlines(rig, "often")[-1] == "Failed"
    assert (headlines(rig, "nightly"), headlines(rig, "mine")) == (["Done"], ["Done"] * 3)


@pytest.mark.slow
async def test_outcomes_stop_short_of_the_days_limit_and_the_last_is_told_next_day(
    mock_clock, sim, rig
):
    await rig.add(url=PHONE, kind="ntfy")
    for _ in range(210):
        await run_turn(rig, "script", "client")
    await rig.block("asking")
    await rig.state("held", "CREDENTIAL_REQUIRED", "held")
    assert len(headlines(rig, "script")) == 200
    assert headlines(rig, "asking") + headlines(rig, "held") == [
        "Needs approval",
        "Held: needs a login",
    ]
    assert rig.relay().backlog == 1
    await sim.pass_time(24 * 3600)
    assert (rig.ends[PHONE].taken[-1].activity.turn, rig.relay().backlog) == ("t210", 0)


def start_ntfy(machine, *flags):
    """Returns a function that lists the titles which it has taken, and one for its 429s."""
    log = machine.root / "ntfy.log"
    ntfy = Ntfy(machine, "--log-level", "debug", "--log-format", "json", "--log-file", log, *flags)
    machine.swarm("relay", "add", "phone", ntfy.topic, "--kind", "ntfy")

    def titles():
        return [title for (title,) in ntfy.alerts(["title"])]

    return titles, lambda: log.read_text().count('"http_status":429')


@pytest.mark.slow
def test_a_real_ntfy_that_answers_429_gets_one_post_for_all_agents(machine):
    limits = ("--visitor-request-limit-burst", "1", "--visitor-request-limit-replenish", "1h")
    _, refusals = start_ntfy(machine, *limits, "--visitor-message-daily-limit", "250")
    machine.swarm("relay", "test", "phone")
    began = time.monotonic()
    for name in THIRTEEN[:5]:
        machine.spawn("false", name=name)
    for name in THIRTEEN[:5]:
        machine.wait(name=name)
    until(lambda: relays(machine)["phone"]["status"] == "failing")
    machine.ask("sleep 3", THIRTEEN[0])  # Longer than the first two retries of each agent.
    assert "429" in relays(machine)["phone"]["last_error"]["detail"]
    assert 1 <= refusals() <= 1 + (time.monotonic() - began) // 15


@pytest.mark.slow
def test_a_real_ntfys_daily_limit_is_not_used_up_by_a_job(machine):
    titles, refusals = start_ntfy(machine, "--visitor-message-daily-limit", "10")
    puppets.install(machine)
    machine.spawn(name="often")
    machine.call("job.add", name="tick", agent="often", cron="@yearly", prompt="sleep 0.2")
    for _ in range(12):
        machine.wait(machine.call("job.run", job="tick")["turn"], name="often")
        until(lambda: machine.call("job.history", job="tick")["runs"][-1]["ended_at"])
    machine.spawn("ask('1', 'ls'); hear(); done()", engine="claude")
    machine.reaches(phase="blocked")
    until(lambda: refusals() or "a: Needs approval" in titles())
    assert titles() == ["often: Done", "a: Needs approval"]
