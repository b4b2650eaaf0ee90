"""What the relay sends, and when, on MockClock."""

import errno
import json
import math
from datetime import UTC, datetime, timedelta

import pytest
import pytest_trio
import trio
from msgspec.structs import replace

from tests.support import relay_rig as acts
from tests.support.damage import make_unreadable
from tests.support.relay_rig import URL, Rig
from trio_swarm.agents.attachments import Attachments
from trio_swarm.agents.core import conversations, states, turns
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.stored import UsageLimit
from trio_swarm.protocol import codec, events, news
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.relay import activities, activity, editing
from trio_swarm.system import files

NTFY = "https://ntfy.invalid/topic"


@pytest_trio.trio_fixture
async def bare(sim, nursery, monkeypatch):
    return Rig(sim, nursery, monkeypatch)


@pytest_trio.trio_fixture
async def rig(bare):
    await bare.add()
    return bare


def count_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


def has_no_timer():
    return trio.lowlevel.current_statistics().seconds_to_next_deadline == math.inf


# What is news.


async def test_text_and_tool_output_cause_no_read(mock_clock, rig, monkeypatch):
    await rig.work()
    reads = (
        count_calls(monkeypatch, activities.Activities, "read"),
        count_calls(monkeypatch, files, "read"),
    )
    await rig.change(lambda change: change.say(events.Text, "t1", "words"))
    await rig.change(
        lambda change: change.add(
            events.ToolEnded(*change.head("t1"), call="c", ok=True, output="")
        )
    )
    assert reads == ([], [])
    await rig.block()
    assert all(reads)


async def test_an_idle_agent_and_a_conversation_taken_over_are_not_news(mock_clock, sim, rig):
    await rig.spawn()
    await rig.change(lambda change: conversations.switch(change, "old", has_history=True))
    await rig.remove()
    await sim.run_for(6)
    assert rig.end.attempts == []
    assert has_no_timer()


async def test_each_phase_is_published_with_no_private_text(mock_clock, rig):
    for status in ("done", "failed", "interrupted"):
        await rig.work()
        await rig.finish(status)
    await rig.work()
    await rig.block()
    await rig.block(kind="question")
    told = [got.activity for got in rig.end.taken]
    assert [(one.phase, one.headline, one.turn, one.request) for one in told] == [
        ("working", "Working", "t1", None),
        ("done", "Done", "t1", None),
        ("working", "Working", "t2", None),
        ("failed", "Failed", "t2", None),
        ("working", "Working", "t3", None),
        ("interrupted", "Interrupted", "t3", None),
        ("working", "Working", "t4", None),
        ("blocked", "Needs approval", "t4", "r1"),
        ("blocked", "Has a question", "t4", "r2"),
    ]
    assert {one.project for one in told} == {rig.sim.root.name}
    assert b"private" not in codec.encode(told)


async def test_a_question_is_sent_though_a_client_is_attached(mock_clock, sim, rig):
    await rig.work()
    await Attachments(sim.context).attach(rig.roster.names["a"])
    await rig.block(kind="question")
    assert alerts(rig) == ["Has a question"]


async def test_the_project_of_an_agent_in_a_worktree_is_the_persons_checkout(mock_clock, bare):
    await bare.spawn()
    record = bare.roster.names["a"].describe()
    assert activity.project_of(replace(record, repository="/home/me/shop")) == "shop"


async def test_a_hold_and_a_failed_launch_are_published_with_only_their_code(mock_clock, rig):
    await rig.state("held", "USAGE_LIMIT")
    await rig.state("held", "SPEND_CAP")
    await rig.state("failed", "ENGINE_DID_NOT_START")
    told = [got.activity for got in rig.end.taken]
    assert [(one.state, one.reason, one.headline) for one in told] == [
        ("held", "USAGE_LIMIT", "Held: usage limit reached"),
        ("held", "SPEND_CAP", "Held: spend cap reached"),
        ("failed", "ENGINE_DID_NOT_START", "Could not start"),
    ]


async def test_done_waits_until_background_work_ends(mock_clock, sim, rig):
    await rig.work()
    await rig.change(lambda change: turns.set_background(change, ["build"]))
    await rig.finish()
    await sim.pass_time(900)
    assert rig.end.gists() == ["a working"]
    await rig.change(lambda change: turns.set_background(change, []))
    assert rig.end.gists() == ["a working", "a done"]


async def test_a_child_is_published_only_while_it_needs_a_person(mock_clock, sim, rig):
    await rig.spawn()
    rig.roster.names["a"].spec = replace(rig.roster.names["a"].spec, parent="p")
    await rig.work()
    await rig.finish("cancelled")
    await sim.pass_time(5)
    await rig.work()
    await rig.block()
    await rig.unblock()
    await sim.pass_time(5)
    await rig.finish("failed")
    await rig.state("held", "USAGE_LIMIT", resets_at=sim.now())
    await sim.pass_time(5)
    assert rig.end.gists() == ["a blocked", "tombstone"]
    await rig.state("held", "CREDENTIAL_REQUIRED")
    assert alerts(rig) == ["Needs approval", "Held: needs a login"]


async def test_a_queue_that_was_not_restored_is_an_alert(mock_clock, rig):
    await rig.change(lambda change: turns.queue(change, Prompt("next")))
    await rig.state("detached")
    assert alerts(rig) == ["Not restored: its prompts wait"]
    assert rig.end.taken[-1].activity.attention == "NOT_RESTORED"


async def test_sleeping_waking_and_queueing_behind_a_turn_are_no_change(mock_clock, rig):
    await rig.work()
    await rig.finish()
    for state in ("asleep", "starting", "live"):
        await rig.state(state)
    await rig.work()
    await rig.change(lambda change: turns.queue(change, Prompt("next")))
    assert rig.end.gists() == ["a working", "a done", "a working"]


async def test_a_new_name_model_turn_or_request_is_sent_in_the_same_phase(mock_clock, rig):
    await rig.work()
    await rig.rename("b")
    await rig.change(lambda change: change.update(model="m"))
    await rig.change(lambda change: (acts.end_turn(change), acts.start_turn(change)))
    await rig.block()
    await rig.change(lambda change: (acts.close_requests(change), acts.open_request(change)))
    told = [got.activity for got in rig.end.taken]
    assert [(one.name, one.model, one.turn, one.request) for one in told] == [
        ("a", None, "t1", None),
        ("b", None, "t1", None),
        ("b", "m", "t1", None),
        ("b", "m", "t2", None),
        ("b", "m", "t2", "r1"),
        ("b", "m", "t2", "r2"),
    ]


async def test_a_state_equal_to_the_one_acknowledged_is_not_sent(mock_clock, sim, rig):
    await rig.work()
    rig.end.takes = 1
    await rig.work("slow")
    await sim.pass_time(0.5)  # So that `updated_at` differs.
    await rig.block()
    await rig.unblock()
    await sim.run_for(3)
    assert rig.end.gists() == ["a working", "slow working"]


async def test_but_it_is_when_a_message_since_may_have_arrived(mock_clock, sim, rig):
    await rig.work()
    rig.end.takes = 99
    await rig.block()
    await sim.pass_time(10)
    rig.end.takes = 0
    await rig.unblock()
    assert rig.end.gists() == ["a working", "a working"]


async def test_a_phone_is_alerted_once_to_each_matter(mock_clock, sim, bare):
    await bare.add(url=NTFY, kind="ntfy")
    await bare.work()
    await bare.block()
    await bare.rename("b")
    await bare.restart()
    await bare.finish()
    await bare.state("stopped")
    for _ in range(2):  # A hold that is retried, and lasts.
        await bare.state("held", "CREDENTIAL_REQUIRED")
        await bare.state("starting")
    await bare.remove()
    await sim.pass_time(5)
    headlines = [got.activity.headline for got in bare.ends[NTFY].attempts]
    assert headlines == ["Needs approval", "Done", "Held: needs a login"]
    assert bare.relay().backlog == 0


def alerts(rig):
    return [got.activity.headline for got in rig.end.taken if got.is_alert]


def queue(change, source="client"):
    turns.queue(change, Prompt("private prompt", source))


async def run_next(rig, status="done"):
    """The first queued turn."""
    await rig.change(acts.start_next)
    await rig.finish(status)


async def test_a_failure_with_a_turn_queued_behind_it_is_told_even_after_an_outage(mock_clock, rig):
    await rig.change(lambda change: [queue(change) for _ in range(4)])
    await run_next(rig, "failed")
    await run_next(rig)
    assert alerts(rig) == ["Working; an earlier turn failed"]
    rig.end.is_down = True
    await run_next(rig, "interrupted")
    await run_next(rig)
    rig.end.is_down = False
    await rig.restart()
    sent = json.loads(codec.encode(rig.end.taken[-1].activity))
    assert sent["earlier_failure"] == {"turn": "t3", "status": "interrupted"}
    await rig.work()
    await rig.finish()
    assert alerts(rig)[1:] == ["Done; an earlier turn was interrupted", "Done"]


async def test_a_failure_does_not_wait_for_background_work_and_alerts_once(mock_clock, rig):
    await rig.work()
    await rig.change(lambda change: turns.set_background(change, ["server"]))
    await rig.finish("failed")
    await rig.change(lambda change: turns.set_background(change, []))
    assert rig.end.taken[-1].activity.headline == "Failed"
    assert alerts(rig) == ["Working; an earlier turn failed"]


def fail_to_start(change):
    change.ledger.was_live = False
    states.on(change, states.CannotLaunch(Reason("X", "")))


async def test_the_end_of_a_hold_or_a_failed_launch_alerts_no_old_outcome(mock_clock, sim, bare):
    await bare.work()
    await bare.finish("failed")
    await sim.pass_time(1)
    await bare.add()
    await bare.state("held", "CWD_NOT_FOUND")
    await bare.state("live")
    await bare.change(lambda change: (queue(change), fail_to_start(change)))
    await bare.state("starting")
    assert alerts(bare) == ["Held: its folder is missing", "Could not start"]
    assert bare.end.taken[-1].activity.headline == "Failed"


async def test_a_hold_alerts_anew_once_a_turn_has_run_and_not_for_each_prompt(mock_clock, rig):
    await rig.state("held", "SPEND_CAP")
    for _ in range(3):
        await rig.change(queue)
    assert len(alerts(rig)) == 1
    for _ in range(2):
        rig.end.is_down = True  # So that the hold is all that it hears of.
        await rig.state("live")
        await run_next(rig)
        rig.end.is_down = False
        await rig.state("held", "SPEND_CAP")
    assert alerts(rig) == ["Held: spend cap reached"] * 3


@pytest.mark.parametrize(("is_guess", "count"), [(True, 1), (False, 3)])
async def test_a_usage_limit_that_is_only_tried_again_alerts_once(mock_clock, rig, is_guess, count):
    def hit_limit(change):
        acts.end_turn(change, "failed", Code.USAGE_LIMIT)
        change.ledger.limit = UsageLimit("", change.now, is_guess, times=change.ledger.started)
        queue(change, "limit")

    await rig.change(queue)
    for _ in range(3):
        await rig.state("live")
        await rig.change(acts.start_next)
        await rig.change(hit_limit)
        await rig.state("held", "USAGE_LIMIT")
    await rig.state("live")
    await run_next(rig)
    assert alerts(rig) == ["Held: usage limit reached"] * count + ["Done"]


async def test_answering_one_of_the_requests_that_an_alert_covered_is_silent(mock_clock, rig):
    await rig.change(lambda change: [acts.open_request(change) for _ in range(40)])
    await rig.change(lambda change: acts.close_requests(change, change.ledger.requests[-1:]))
    assert (rig.end.taken[-1].activity.request, alerts(rig)) == ("r39", ["Needs approval"])


# The queue.


async def test_agents_go_once_each_in_order_and_one_that_changes_in_flight_goes_last(
    mock_clock, sim, rig, nursery
):
    rig.end.takes = 1
    for name in "abc":
        await rig.work(name)
    await rig.block("a")
    await rig.block("b")
    assert rig.relay().backlog == 3
    drained = []

    async def drain():
        await rig.hub.workers["hook"].drain()
        drained.append(trio.current_time())

    nursery.start_soon(drain)
    await sim.run_for(6)
    assert rig.end.gists() == ["a working", "b blocked", "c working", "a blocked"]
    assert (drained, rig.relay().backlog) == ([4], 0)


async def test_a_daemon_that_stops_waits_a_second_at_most_for_its_queue(
    mock_clock, sim, rig, nursery
):
    rig.end.takes = math.inf
    await rig.work()
    drained = trio.Event()

    async def drain():
        await rig.hub.drain()
        drained.set()

    nursery.start_soon(drain)
    assert await sim.changes_at(1, drained.is_set) == (False, True)


async def test_an_attempt_has_ten_seconds_and_delays_no_other_destination(mock_clock, sim, rig):
    await rig.add("other", "http://other.invalid/")
    rig.end.takes = math.inf
    await rig.work("a")
    await rig.work("b")
    assert rig.ends["http://other.invalid/"].gists() == ["a working", "b working"]
    assert await sim.changes_at(10, rig.end.tries) == (1, 2)
    assert rig.end.attempts[1].gist == "b working"
    assert (rig.relay().status, rig.relay().last_error.code) == ("failing", "TIMEOUT")


# Retries.


async def test_a_failure_is_retried_five_times_and_then_every_five_minutes(mock_clock, sim, rig):
    rig.end.is_down = True
    await rig.work()
    for tries, pause in enumerate((1, 2, 4, 8, 16, 300, 300), 1):
        assert await sim.changes_at(pause, rig.end.tries) == (tries, tries + 1)
    assert len({got.id for got in rig.end.attempts}) == 1
    assert (rig.relay().status, rig.relay().backlog) == ("failing", 1)
    rig.end.is_down = False
    await sim.pass_time(300)
    assert (rig.end.gists(), rig.relay().status, rig.relay().backlog) == (["a working"], "ok", 0)
    assert has_no_timer()


async def test_a_newer_update_resets_the_retries_and_a_newer_success_ends_them(
    mock_clock, sim, rig
):
    rig.end.is_down = True
    await rig.work()
    await sim.run_for(7.5)
    await rig.block()
    for tries, pause in enumerate((1, 2, 4, 8), 5):  # The old timer would come within these.
        assert await sim.changes_at(pause, rig.end.tries) == (tries, tries + 1)
    assert len({got.id for got in rig.end.attempts}) == 2
    rig.end.is_down = False
    await rig.finish("failed")
    assert rig.end.gists() == ["a failed"]
    assert has_no_timer()


async def test_an_older_attempt_that_fails_spends_none_of_the_newer_retries(mock_clock, sim, rig):
    rig.end.takes, rig.end.is_down = 1, True
    await rig.work()
    await rig.block()
    rig.end.takes = 0
    await sim.pass_time(1)
    assert await sim.changes_at(1, rig.end.tries) == (2, 3)


async def test_falling_asleep_does_not_reset_the_retries(mock_clock, rig):
    await rig.work()
    rig.end.is_down = True
    await rig.finish()
    await rig.state("asleep")
    assert rig.end.tries() == 2


async def test_retry_after_holds_back_every_agent(mock_clock, sim, rig):
    rig.end.is_down, rig.end.retry_after = True, 40
    await rig.work("a")
    await rig.work("b")
    rig.end.is_down = False
    assert await sim.changes_at(40, rig.end.tries) == (1, 3)


async def test_settings_that_cannot_be_read_are_retried_with_no_event(mock_clock, sim, rig):
    good = rig.file.read_text()
    rig.file.write_text(good + "tokn_file = 1\n")
    await rig.work()
    assert "Did you mean token_file?" in rig.relay().last_error.detail
    await sim.run_for(3)
    rig.file.write_text(good)
    assert await sim.changes_at(4, rig.end.tries) == (0, 1)
    assert rig.relay().status == "ok"

    await rig.restart(lambda: rig.file.write_text("["))
    assert [problem.code for problem in rig.hub.problems()] == ["INVALID_SETTINGS"]
    rig.file.write_text(good)
    assert await sim.changes_at(1, rig.end.tries) == (1, 2)


async def test_each_attempt_reads_the_token_and_the_agent_afresh(mock_clock, sim, bare):
    (token := sim.root / "token").write_text("one\n")
    await bare.add(token_file=str(token))
    bare.end.is_down = True
    await bare.work()
    await bare.finish("failed")
    await bare.state("asleep")
    token.write_text("two\n")
    await sim.pass_time(1)
    last_two = [(got.token, got.activity.state) for got in bare.end.attempts[-2:]]
    assert last_two == [("one", "live"), ("two", "asleep")]


@pytest.mark.parametrize("edit", [lambda text: text + "paused = true\n", lambda text: ""])
async def test_paused_or_removed_by_hand_it_stops_before_reading_the_agent(
    mock_clock, sim, rig, monkeypatch, edit
):
    await rig.work("confirming")
    await rig.finish("cancelled", "confirming")
    rig.end.is_down = True
    await rig.work("retrying")
    rig.file.write_text(edit(rig.file.read_text()))
    reads = count_calls(monkeypatch, activities.Activities, "read")
    await sim.run_for(6)
    assert (rig.end.tries(), reads) == (2, [])


async def test_unpausing_or_a_new_url_or_token_publishes_unchanged_states(mock_clock, sim, rig):
    (token := sim.root / "token").write_text("one")
    await rig.work("a")
    await rig.work("b")
    await rig.finish(name="b")
    rig.end.taken.clear()
    await rig.update(paused=True)
    await rig.update(paused=False)
    await rig.update(token_file=str(token))
    await rig.restart(lambda: token.write_text("two"))
    await rig.update(url="http://new.invalid/")
    assert rig.end.gists() == ["a working again", "b done again"] * 3
    assert rig.ends["http://new.invalid/"].gists() == ["a working again", "b done again"]


# Confirmations.


async def test_a_tombstone_waits_five_seconds(mock_clock, sim, rig):
    await rig.work()
    await rig.finish("cancelled")
    assert await sim.changes_at(5, rig.end.gists) == (["a working"], ["a working", "tombstone"])


async def test_a_removed_agent_gets_a_tombstone_and_leaves_no_receipt(mock_clock, sim, rig):
    await rig.work()
    await rig.finish()
    await rig.state("stopped")
    await rig.remove()
    assert await sim.changes_at(5, lambda: rig.end.gists()[-1]) == ("a done", "tombstone")
    assert list((sim.root / "relays/hook/agents").iterdir()) == []


async def test_done_as_a_first_message_waits_five_seconds(mock_clock, sim, rig):
    await rig.change(lambda change: (acts.start_turn(change), acts.end_turn(change)))
    assert await sim.changes_at(5, rig.end.gists) == ([], ["a done"])


async def test_activity_that_comes_back_cancels_the_wait(mock_clock, sim, rig):
    await rig.work()
    await rig.finish("cancelled")
    await sim.pass_time(3)
    rig.end.is_down = True  # So that it is not the acknowledgement that does it.
    await rig.work()
    assert [got.gist for got in rig.end.attempts] == ["a working"] * 2
    await rig.finish("cancelled")
    assert await sim.changes_at(5, rig.end.tries) == (2, 3)


async def test_a_retry_does_not_restart_the_wait(mock_clock, sim, rig):
    await rig.work()
    rig.end.is_down = True
    await rig.finish("cancelled")
    await sim.pass_time(5)
    assert await sim.changes_at(1, rig.end.tries) == (2, 3)


# Starting.


async def test_a_new_daemon_replays_the_active_and_sends_what_was_never_acknowledged(
    mock_clock, sim, rig
):
    await rig.spawn("idle")
    for name in ("active", "told", "untold", "gone"):
        await rig.work(name)
    await rig.finish(name="told")
    rig.end.is_down = True
    await rig.finish("failed", "untold")
    await rig.remove("gone")
    unanswered = rig.end.attempts[-1].id
    rig.end.is_down, rig.end.taken = False, []
    await rig.restart(survey=False)
    assert rig.end.taken == []
    for name in rig.roster.names:
        await rig.survey(name)
    await sim.pass_time(5)
    assert rig.end.gists() == ["active working again", "untold failed", "tombstone"]
    assert rig.end.taken[1].id == unanswered


async def test_a_message_that_a_crash_cuts_short_keeps_its_id(mock_clock, rig):
    rig.end.takes = math.inf
    await rig.block()
    await rig.restart()
    first, second = rig.end.attempts
    assert first.id == second.id


async def test_outcomes_from_before_it_was_added_are_never_sent(mock_clock, sim, bare):
    await bare.work("old")
    await bare.finish(name="old")
    await bare.state("failed", "START_TIMEOUT", name="broken")
    await bare.block("waiting")
    await bare.spawn("idle")
    await sim.pass_time(1)
    await bare.add()
    await bare.restart()
    await bare.state("asleep", name="old")
    await bare.rename("older", "old")
    await bare.update(url=URL, paused=False)
    await bare.state("failed", "START_TIMEOUT", name="idle")
    await sim.run_for(6)
    assert bare.end.gists() == ["waiting blocked", "waiting blocked again", "idle idle"]


async def test_background_work_that_ends_after_it_was_added_is_news(mock_clock, sim, bare):
    await bare.work()
    await bare.change(lambda change: turns.set_background(change, ["build"]))
    await bare.finish()
    await sim.pass_time(1)
    await bare.add(token_file=str(token := sim.root / "token"))
    await bare.change(lambda change: turns.set_background(change, []))
    token.write_text("word")
    await sim.run_for(10)
    assert bare.end.gists() == ["a done"]


async def test_a_destination_added_by_hand_gets_the_change_that_reveals_it(mock_clock, sim, bare):
    sim.epoch = datetime.now(UTC) - timedelta(hours=1)  # The file is dated by the real clock.
    await bare.work("old")
    await bare.finish("failed", "old")
    await bare.work()
    bare.file.write_text(f'[relays.hook]\nurl = "{URL}"\n')
    await sim.pass_time(7200)
    assert has_no_timer()
    await bare.finish("failed")
    assert bare.end.gists() == ["a failed"]


async def test_a_damaged_record_is_neither_published_nor_buried(mock_clock, sim, rig):
    await rig.work()
    await rig.restart(lambda: make_unreadable(sim.root / "agents" / rig.ids["a"]))
    await sim.run_for(6)
    assert (rig.end.gists(), rig.relay().backlog) == (["a working"], 0)


async def test_a_missing_token_is_looked_for_after_five_seconds_doubling_to_a_minute(
    mock_clock, sim, bare, monkeypatch
):
    await bare.work()
    await bare.add(token_file=str(token := sim.root / "token"))
    relay = bare.relay()
    assert (relay.status, relay.last_error.code) == ("failing", "CREDENTIAL_REQUIRED")
    looks = count_calls(monkeypatch, files, "opened")
    for count, pause in enumerate((5, 10, 20, 40, 60, 60)):
        assert await sim.changes_at(pause, lambda: len(looks)) == (count, count + 1)
    token.write_text("word")
    assert await sim.changes_at(60, bare.end.gists) == ([], ["a working"])
    assert bare.relay().status == "ok"


async def test_unpausing_in_the_file_is_noticed_within_five_seconds(mock_clock, sim, rig):
    await rig.update(paused=True)
    await rig.block()
    assert (rig.relay().status, rig.relay().backlog) == ("paused", 1)
    await sim.pass_time(5)
    rig.file.write_text(rig.file.read_text().replace("true", "false"))
    assert await sim.changes_at(5, rig.end.gists) == ([], ["a blocked"])


async def test_a_change_through_the_daemon_or_a_good_test_catches_up_at_once(mock_clock, rig):
    rig.end.takes = math.inf
    await rig.work()
    await rig.update(url="http://new.invalid/")
    new = rig.ends["http://new.invalid/"]
    assert (new.gists(), rig.relay().last_error) == (["a working"], None)
    new.is_down = True
    await rig.block()
    await rig.update(paused=False)  # Though it changes nothing in the file.
    assert new.tries() == 3
    new.is_down = False
    await rig.hub.workers["hook"].test()
    await rig.sim.pass_time(0)
    assert new.gists() == ["a working", "test done", "a blocked"]


# Its own files.


async def test_a_full_disk_holds_up_no_message(mock_clock, rig, monkeypatch):
    def refuse(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    await rig.work()
    monkeypatch.setattr(files, "replace", refuse)
    await rig.block()
    assert rig.end.gists() == ["a working", "a blocked"]


async def test_a_damaged_receipt_costs_a_repeat_and_a_newer_format_is_untouched(
    mock_clock, sim, rig
):
    await rig.block()
    folder = sim.root / "relays/hook"
    await rig.restart(lambda: (folder / f"agents/{rig.ids['a']}.json").write_text("{"))
    assert rig.end.gists() == ["a blocked"] * 2
    await rig.restart(lambda: (folder / "relay.json").write_text('{"format": 2}'))
    assert rig.relay().last_error.code == "NEWER_FORMAT"
    assert json.loads((folder / "relay.json").read_text()) == {"format": 2}


async def test_a_file_that_an_editor_empties_for_a_moment_loses_nothing(mock_clock, rig):
    rig.end.is_down = True
    await rig.work()
    await rig.finish("failed")
    saved, rig.end.is_down = rig.file.read_text(), False
    for text in ("", saved):
        rig.file.write_text(text)
        rig.hub.refresh()
        await rig.sim.pass_time(0)
    assert rig.end.gists() == ["a failed"]


async def test_the_news_keeps_a_true_picture_and_removal_leaves_nothing(mock_clock, sim, rig):
    for step in (rig.work, rig.block, lambda: rig.update(paused=True), rig.finish):
        await step()
        assert rig.news[-1].relay == rig.relay()
        rig.end.is_down = True
    with pytest.raises(SwarmError, match="swarm relay resume hook"):
        await rig.hub.workers["hook"].test()
    await editing.remove(rig.hub, "hook")
    await sim.pass_time(0)
    assert rig.news[-1] == news.RelayRemoved(rig.news[-1].time, "hook")
    assert list((sim.root / "relays").iterdir()) == []
    assert has_no_timer()
