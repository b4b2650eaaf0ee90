"""Cron expressions and zones, and a year of them against cronsim."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from msgspec.json import decode, encode
from msgspec.structs import replace

from trio_swarm.jobs import slots
from trio_swarm.jobs.schedule import Schedule
from trio_swarm.protocol.errors import SwarmError

START, END = datetime(2027, 1, 1, tzinfo=UTC), datetime(2028, 1, 1, tzinfo=UTC)
ZONES = ("Europe/Berlin", "America/New_York", "Australia/Lord_Howe")
CRONS = (
    *("30 2 * * *", "30 1 * * *", "45 1 * * sun", "0,15,30 2 * * 7", "0 1-3 * * 0"),
    *("*/20 1-3 * * 0", "15 * * mar,apr,oct,nov 0", "0 */2 * * 0", "* 2 1-14,25-31 3,4,10,11 */7"),
    *("0 9 13 * FRI", "0 9 */2 * mon", "0 0 31 * *", "5-5 4 * * mon-fri"),
)
# Lord Howe's clocks go back by half an hour, from 02:00 to 01:30. cronsim steps on by a whole
# hour, and so passes over the 02:00 to 02:29 that the clock then does show.
_TWO_O_CLOCK = datetime(2027, 4, 4, 2, tzinfo=ZoneInfo(ZONES[2])).astimezone(UTC)
CRONSIM_MISSES = {
    (ZONES[2], CRONS[7]): [_TWO_O_CLOCK],
    (ZONES[2], CRONS[8]): [_TWO_O_CLOCK + timedelta(minutes=minute) for minute in range(30)],
}


def times(cron, after, count, tz="UTC"):
    schedule, found = Schedule(cron, tz), [datetime.fromisoformat(after)]
    for _ in range(count):
        found.append(schedule.next_after(found[-1]))
    return [f"{slot:%m-%d %H:%M}" for slot in found[1:]]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 0 * * 0", ["01-03 00:00", "01-10 00:00"]),
        ("0 0 * * 7", ["01-03 00:00", "01-10 00:00"]),
        ("@Weekly", ["01-03 00:00", "01-10 00:00"]),
        ("0 0 * * sat-SUN", ["01-02 00:00", "01-03 00:00"]),
        (" 05\t09 1 fEb,Mar * ", ["02-01 09:05", "03-01 09:05"]),
        ("@daily", ["01-02 00:00", "01-03 00:00"]),
        ("@monthly", ["02-01 00:00", "03-01 00:00"]),
        ("5-5 * * * *", ["01-01 00:05", "01-01 01:05"]),
        ("50/5 * * * *", ["01-01 00:50", "01-01 00:55"]),
        ("0 0 29 2 *", ["02-29 00:00", "02-29 00:00"]),
        ("0 0 30 2 mon", ["02-01 00:00", "02-08 00:00"]),
    ],
)
def test_an_expression_means_what_it_does_to_cron(cron, expected):
    assert times(cron, "2027-01-01T00:00Z", 2) == expected


def test_a_fixed_time_runs_once_when_clocks_go_back_and_at_the_jump_when_they_go_forward():
    berlin = {"cron": "30 2 * * *", "count": 2, "tz": "Europe/Berlin"}
    assert times(after="2027-10-30T12:00Z", **berlin) == ["10-31 00:30", "11-01 01:30"]
    assert times(after="2027-10-31T01:10Z", **berlin) == ["11-01 01:30", "11-02 01:30"]
    assert times(after="2027-03-27T12:00Z", **berlin) == ["03-28 01:00", "03-29 00:30"]


@pytest.mark.parametrize(
    ("cron", "tz", "named"),
    [
        ("60 * * * *", "UTC", "minute field"),
        ("R * * * *", "UTC", "minute field"),
        ("*/0 * * * *", "UTC", "minute field"),
        ("*/90 * * * *", "UTC", "minute field"),
        ("0 22-2 * * *", "UTC", "hour field"),
        ("0 1, * * *", "UTC", "hour field"),
        ("0 0 L * *", "UTC", "day of the month field"),
        ("0 0 * 13 *", "UTC", "The month field"),
        ("0 0 * * monday", "UTC", "day of the week field"),
        ("0 0 * * * *", "UTC", "has 6 fields"),
        ("", "UTC", "has 0 fields"),
        ("@reboot", "UTC", "@daily"),
        ("0 0 30 2 *", "UTC", "never fire"),
        ("@daily", "Europe/Berln", "Did you mean Europe/Berlin?"),
        ("@daily", "new york", "Did you mean America/New_York?"),
        *(("@daily", tz, "Use a name such as") for tz in ("CEST", "UTC+2")),
        *(("@daily", tz, "no time zone") for tz in ("", "../x", "Europe", "a\0", "zone.tab")),
    ],
)
def test_a_wrong_schedule_is_refused_by_naming_what_is_wrong(cron, tz, named):
    with pytest.raises(SwarmError) as refusal:
        Schedule(cron, tz).next_after(START)
    assert (refusal.value.code, named in refusal.value.message) == ("INVALID_SCHEDULE", True)


def live_a_year(cron, tz, mishap):
    """The slots that fire. The record goes through its file at each step, as in a restart."""
    new = slots.JobRecord(
        id="j", name="j", agent="a", engine="shell", cron=cron, prompt="p", tz=tz, planned_at=START
    )
    record, now, fired = slots.planned(new, START), START, []
    while (now := mishap(now, record.next_at)) < END:
        record = decode(encode(slots.advanced(record, now)), type=slots.JobRecord)
        assert record.next_at > now
        if record.active_run:
            fired.append(record.active_run.due_at)
            record = replace(record, active_run=None)
    return fired


@pytest.mark.slow
@pytest.mark.parametrize("tz", ZONES)
def test_a_year_with_no_downtime_agrees_with_cronsim(tz):
    for cron in CRONS:
        expected = []
        for slot in CronSim(cron, START.astimezone(ZoneInfo(tz))):
            if slot >= END:
                break
            expected.append(slot.astimezone(UTC))
        expected += CRONSIM_MISSES.get((tz, cron), ())
        assert live_a_year(cron, tz, lambda now, due: due) == sorted(expected), cron


@pytest.mark.slow
@pytest.mark.parametrize("tz", ZONES)
def test_a_year_of_downtime_and_clock_steps_fires_no_slot_twice(tz):
    dice = random.Random(tz)

    def mishap(now, due):
        hours = timedelta(hours=dice.choice([0.01, 1, 30, 200]) * dice.random())
        return dice.choices([due, due + hours, now - hours], [8, 1, 1])[0]

    for cron in CRONS:
        fired = live_a_year(cron, tz, mishap)
        assert len(fired) == len(set(fired)) > 3, cron
