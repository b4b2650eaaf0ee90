"""The life of a turn, as additions to a commit. Pure.

queued ──> working <──> blocked
   │          └────────────┴──> done, failed, cancelled, interrupted
   └──> failed, cancelled
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from trio_swarm.agents.core import follow_ups, requests
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import turn_id
from trio_swarm.agents.core.queue import CONTINUATIONS, Prompt, position_for
from trio_swarm.protocol import events, limits
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Outcome, Reason, Usage

_TASK_CHARACTERS = 120
_UNREADABLE = "unknown"
_DAMAGED_PROMPT = Reason(
    Code.DAMAGED_RECORD,
    "The line of events.jsonl that holds this prompt is damaged, so it was not run. Send it again.",
)


def queue(change: Change, prompt: Prompt) -> int:
    """Accept a prompt. Returns the number of its turn."""
    number, caused_by = change.ledger.turns + 1, prompt.caused_by
    if prompt.source == "engine" and caused_by is None:
        caused_by = change.ledger.likely_cause
    if number == 1:
        change.update(task=task_of(prompt.text))
    change.add(
        events.TurnQueued(
            *change.head(turn_id(number)),
            prompt=prompt.text,
            source=prompt.source,
            key=prompt.key,
            continues=prompt.continues,
            caused_by=caused_by,
            position=position_for(change.ledger.queue, prompt.source),
        )
    )
    return number


def task_of(prompt: str) -> str:
    return " ".join(prompt[: _TASK_CHARACTERS * 10].split())[:_TASK_CHARACTERS]


def start(change: Change, number: int) -> None:
    change.add(events.TurnStarted(*change.head(turn_id(number))))
    change.revise_launch(is_fresh=False)
    if (queued := change.queued(number)).source not in CONTINUATIONS:  # They begin no new task.
        change.ledger.prompt = task_of(queued.prompt) or change.ledger.prompt


def start_queued(
    change: Change, number: int, why_refuse: Callable[[str], Reason | None] = lambda text: None
) -> str | None:
    """Start a queued turn and return its prompt. One that cannot be given is failed instead."""
    queued = change.queued(number)
    if why := _DAMAGED_PROMPT if queued.source == _UNREADABLE else why_refuse(queued.prompt):
        end_queued(change, [number], "failed", why)
        return None
    start(change, number)
    return queued.prompt


def end_running(
    change: Change,
    status: Outcome,
    error: Reason | None = None,
    result: str | None = None,
    *,
    continue_interrupted: bool = False,
) -> None:
    """Record the end that the engine or its exit gave, in the light of what was asked of it."""
    running, launch = change.ledger.running, change.launch
    if running is None:
        return
    if launch.failure is not None:
        status, error = "failed", launch.failure
    elif status != "done" and (launch.cancelling or launch.ending == "stop"):
        status, error = outcome_of_cancel(launch.cancelled_for), launch.cancelled_for
    requests.withdraw_at_end_of_turn(change)
    result = reply_so_far(change) if result is None else result
    follow_ups.note_usage_limit(change, status, error)
    go_on = follow_ups.continuation(change, running.number, status, error, continue_interrupted)
    change.add(
        events.TurnEnded(
            *change.head(turn_id(running.number)),
            status=status,
            result=result and result[-limits.RESULT_CHARACTERS :],
            result_truncated=len(result or "") > limits.RESULT_CHARACTERS,
            error=change.with_advice(error),
            usage=running.usage,
            conversation=change.ledger.conversation,
            started_at=running.started_at,
            unanswered=running.unanswered,
            continued_by=turn_id(change.ledger.turns + 1) if go_on else None,
        )
    )
    if go_on:
        queue(change, go_on)
    change.revise_launch(cancelling=False, cancelled_for=None, failure=None, is_unconfirmed=False)


def outcome_of_cancel(why: Reason | None) -> Outcome:
    """Work that a cap has stopped is `failed`, since nobody chose to call it off."""
    return "failed" if why and why.code == Code.SPEND_CAP else "cancelled"


def end_queued(
    change: Change, numbers: Sequence[int], status: Outcome, error: Reason | None = None
) -> None:
    change.ledger.leave_queue(map(turn_id, numbers))
    for number in numbers:
        change.add(
            events.TurnEnded(
                *change.head(turn_id(number)),
                status=status,
                result=None,
                error=error,
                usage=Usage(),
                conversation=None,
                started_at=None,
            )
        )


def unreadable_prompt(agent: str, seq: int, time: datetime, turn: str) -> events.TurnQueued:
    """What stands for a `turn.queued` whose line in the log is damaged."""
    return events.TurnQueued(agent, seq, time, turn, prompt="", source=_UNREADABLE)


def unreadable_end(agent: str, seq: int, time: datetime, turn: str) -> events.TurnEnded:
    """What stands for a `turn.ended` whose line in the log is damaged."""
    unknown = "The line of events.jsonl that says how this turn ended is damaged."
    return events.TurnEnded(
        agent,
        seq,
        time,
        turn,
        status="failed",
        result=None,
        error=Reason(Code.DAMAGED_RECORD, unknown),
        usage=Usage(),
        conversation=None,
        started_at=None,
    )


def set_background(change: Change, tasks: Sequence[str]) -> None:
    if tuple(tasks) != change.ledger.background:
        change.add(events.Background(*change.head(change.running_turn), tasks=tuple(tasks)))


def set_wakeups(change: Change, titles: Sequence[str]) -> None:
    if tuple(titles) != change.ledger.wakeups:
        change.add(events.Wakeups(*change.head(change.running_turn), wakeups=tuple(titles)))


def lose_wakeups(change: Change) -> None:
    """The engine has ended, and only its process kept time for them."""
    if lost := change.ledger.wakeups:
        change.notice(f"The engine ended before these wake-ups: {'; '.join(lost)}")
        set_wakeups(change, ())


def reply_so_far(change: Change) -> str | None:
    """The running turn's text since its last tool call, read back only as far as a result holds."""
    if change.ledger.running is None:
        return None
    parts: list[str] = []
    length, after = 0, change.ledger.running.reply_after
    for event in change.newest_first():
        if event.seq <= after or length > limits.RESULT_CHARACTERS:
            break
        if isinstance(event, events.Text) and event.turn == change.running_turn:
            parts.append(event.text)
            length += len(event.text)
    return "".join(reversed(parts)) or None
