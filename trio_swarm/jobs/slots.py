"""A job's record, and what the passing of time does to it. Pure: time is an argument.

The wall clock can be set back, so a next time alone would not keep a slot from firing twice. The
record also keeps the stretches of time whose slots have been dealt with.
"""

from datetime import datetime, timedelta

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from trio_swarm.jobs.schedule import Schedule
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.methods import Spawn
from trio_swarm.protocol.records import Job, OnMiss, Reason, Run

HISTORY = 100
# A slot that is noticed any later than this was missed.
GRACE = timedelta(seconds=60)
_MOST_STRETCHES = 20
_MOST_COUNTED = 200

Stretch = tuple[datetime, datetime]


class JobRecord(Struct, frozen=True, kw_only=True):
    format: int = 1
    id: str
    """Unlike the name, it never changes and is never used again."""
    name: str
    agent: str
    engine: str
    """The engine that the prompt is for. A pane's can change, and a shell must not get prose."""
    cron: str
    prompt: str
    tz: str
    on_miss: OnMiss = "once"
    timeout: float | None = None
    paused: bool = False
    next_at: datetime | None = None
    planned_at: datetime
    covered: tuple[Stretch, ...] = ()
    """The stretches of time whose slots have been dealt with."""
    fires: int = 0
    active_run: Run | None = field(default=None, name="flight")
    """The run that has not ended. It is stored before its prompt is queued."""
    runs: tuple[Run, ...] = ()
    spawn: Spawn | None = None
    """What a new agent is started with for each run, if `agent` is empty. It lacks `env`."""

    @property
    def key(self) -> str:
        """The key of the active run's prompt, so that a retry after a crash queues nothing."""
        assert self.active_run is not None
        return f"job:{self.id}:{self.fires}:{self.active_run.due_at.timestamp()}"

    @property
    def history(self) -> list[Run]:
        """All runs, oldest first. The active one comes before the slots skipped for it."""
        if self.active_run is None:
            return list(self.runs)
        at = len(self.runs)
        while at and _was_skipped_for(self.runs[at - 1], self.active_run):
            at -= 1
        return [*self.runs[:at], self.active_run, *self.runs[at:]]

    def describe(self) -> Job:
        return Job(
            name=self.name,
            agent=self.agent,
            cron=self.cron,
            prompt=self.prompt,
            tz=self.tz,
            on_miss=self.on_miss,
            timeout=self.timeout,
            paused=self.paused,
            next_at=self.next_at,
            last_run=max(reversed(self.history), key=_latest_news, default=None),
            spawn=to_builtins(replace(self.spawn, image=())) if self.spawn else None,
        )


def needs_attention(record: JobRecord, now: datetime) -> bool:
    """Whether the job is due, or its next time must be worked out again."""
    if record.next_at is None or record.paused:  # The file may have been edited by hand.
        return (record.next_at is None) != record.paused
    return not record.planned_at <= now < record.next_at


def planned(record: JobRecord, now: datetime) -> JobRecord:
    """Return the record with its next time counted from now."""
    schedule = Schedule(record.cron, record.tz)
    slot = schedule.next_after(now)
    for start, end in sorted(record.covered):
        if start <= slot <= end:
            slot = schedule.next_after(end)
    return replace(record, next_at=None if record.paused else slot, planned_at=now)


def advanced(record: JobRecord, now: datetime) -> JobRecord:
    """Return the record with one run for all the slots that have come, and its next time."""
    due = record.next_at
    if due is None or now < due or record.paused:
        return planned(record, now) if needs_attention(record, now) else record
    if record.on_miss == "once" or now - due <= GRACE:
        record = fired(record, due, now)
    else:
        missed = Reason(Code.SLOT_MISSED, "The daemon was not running, or the machine was asleep.")
        record = _skipped(record, due, now, missed, _count_slots(record, due, now - GRACE))
        latest = planned(record, now - GRACE).next_at
        if latest is not None and due < latest <= now:
            record = _covering(fired(record, latest, now), latest)
    return planned(_covering(record, due), now)


def fired(record: JobRecord, due: datetime, now: datetime) -> JobRecord:
    """Return the record with a new active run or, if it has one already, a skipped slot."""
    if record.active_run is not None:
        busy = Reason(
            Code.STILL_RUNNING, f"The run before it was still {record.active_run.status}."
        )
        return _skipped(record, due, now, busy)
    active = Run(job=record.name, agent=record.agent, due_at=due, status="queued")
    return replace(record, active_run=active, fires=record.fires + 1)


def followed(record: JobRecord, active: Run) -> JobRecord:
    """Return the record with its active run updated, or moved to the history if it has ended."""
    record = replace(record, active_run=replace(active, job=record.name))
    if active.ended_at is None:
        return record
    return replace(record, active_run=None, runs=_bounded(record.history))


def renamed(record: JobRecord, name: str) -> JobRecord:
    runs = tuple(replace(run, job=name) for run in record.runs)
    active = record.active_run and replace(record.active_run, job=name)
    return replace(record, name=name, runs=runs, active_run=active)


def _skipped(
    record: JobRecord, due: datetime, now: datetime, why: Reason, count: int = 1
) -> JobRecord:
    run = Run(
        job=record.name,
        agent=record.agent,
        due_at=due,
        status="skipped",
        ended_at=now,
        error=why,
        slots=count,
    )
    return replace(record, runs=_bounded([*record.runs, run]))


def _bounded(runs: list[Run]) -> tuple[Run, ...]:
    """Cut the history to size. Skipped slots go first, or one long turn would push out all runs."""
    skips = [at for at, run in enumerate(runs) if run.status == "skipped"]
    if len(runs) > HISTORY and len(skips) > HISTORY // 2:
        oldest, next_ = runs[skips[0]], runs[skips[1]]
        if oldest.error and next_.error and oldest.error.code == next_.error.code:
            runs[skips[1]] = replace(next_, slots=next_.slots + oldest.slots)
        del runs[skips[0]]
    return tuple(runs[-HISTORY:])


def _count_slots(record: JobRecord, first: datetime, until: datetime) -> int:
    schedule, count = Schedule(record.cron, record.tz), 1
    while count < _MOST_COUNTED and (first := schedule.next_after(first)) <= until:
        count += 1
    return count


def _latest_news(run: Run) -> datetime:
    return run.ended_at or run.due_at


def _was_skipped_for(run: Run, active: Run) -> bool:
    is_later = run.ended_at is not None and run.ended_at >= active.due_at
    return run.status == "skipped" and is_later and run.due_at >= active.due_at


def _covering(record: JobRecord, slot: datetime) -> JobRecord:
    """Return the record with that slot marked as dealt with."""
    schedule = Schedule(record.cron, record.tz)
    *earlier, (start, end) = covered = sorted([*record.covered, (slot, slot)])
    if earlier and start == slot == schedule.next_after(earlier[-1][1]):
        covered[-2:] = [(earlier[-1][0], end)]
    if len(covered) > _MOST_STRETCHES:  # Covering a gap can only lose a slot that has passed.
        covered[:2] = [(covered[0][0], max(covered[0][1], covered[1][1]))]
    return replace(record, covered=tuple(covered))
