"""The life of a turn, as additions to a commit. Pure.

queued ──> working <──> blocked
   │          └────────────┴──> done, failed, cancelled, interrupted
   └──> failed, cancelled

One that joins the running turn is `working` or `blocked` with it, and ends as it does.

One that was sent `if_done` waits for the turn that was just ahead when it took its place, or for
whichever continues that. It is cancelled if that turn ends in any other way than `done`, and if
one that was put in between does.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from trio_swarm.agents.core import conversations, follow_ups, requests
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import UNMET, turn_id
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
_LOST_IMAGE = Reason(
    Code.DAMAGED_RECORD,
    "An image of this prompt is no longer in the agent's folder, so it was not run. Send it again.",
)
_NOT_AFTER_DONE = Reason(
    Code.DEPENDENCY_FAILED, "It was to run only if the turn before it was done, and that was not."
)


def queue(change: Change, prompt: Prompt) -> int:
    """Accept a prompt. Returns the number of its turn."""
    number, caused_by = change.ledger.turns + 1, prompt.caused_by
    if prompt.source == "engine" and caused_by is None:
        caused_by = change.ledger.likely_cause
    if number == 1 and change.spec.forked_from is None:
        change.update(task=task_of(prompt.text))
    change.add(
        events.TurnQueued(
            *change.head(turn_id(number)),
            prompt=prompt.text,
            source=prompt.source,
            key=prompt.key,
            continues=prompt.continues,
            caused_by=caused_by,
            position=position_for(change.ledger, prompt.source, prompt.when),
            when=prompt.when,
            if_done=prompt.if_done,
            images=prompt.images,
        )
    )
    if prompt.if_done:
        cancel_futile(change)
    return number


def cancel_futile(change: Change) -> None:
    """Cancel the turns that were to run only after one that was done, and that was not."""
    ledger = change.ledger
    while True:
        due = ledger.queue[:1] if ledger.has_ended_badly else ()
        futile = [it for it, awaited in ledger.conditions.items() if awaited == UNMET or it in due]
        if not futile:
            return
        _end_unstarted(change, futile, "cancelled", _NOT_AFTER_DONE)


def task_of(prompt: str) -> str:
    return " ".join(prompt[: _TASK_CHARACTERS * 10].split())[:_TASK_CHARACTERS]


def start(change: Change, number: int) -> None:
    change.add(events.TurnStarted(*change.head(turn_id(number))))
    change.revise_launch(is_fresh=False)
    if (queued := change.queued(number)).source not in CONTINUATIONS:  # They begin no new task.
        change.ledger.prompt = task_of(queued.prompt) or change.ledger.prompt


def start_queued(
    change: Change, number: int, why_refuse: Callable[[events.TurnQueued], Reason | None]
) -> events.TurnQueued | None:
    """Start a queued turn and return its prompt. One that cannot be given is failed instead."""
    queued = change.queued(number)
    if why := why_incomplete(change, queued) or why_refuse(queued):
        end_queued(change, [number], "failed", why)
        return None
    start(change, number)
    return queued


def why_incomplete(change: Change, queued: events.TurnQueued) -> Reason | None:
    if queued.source == _UNREADABLE:
        return _DAMAGED_PROMPT
    return None if all(map(change.history.has_image, queued.images)) else _LOST_IMAGE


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
    sequel = go_on and (_queued_already(change, go_on) or change.ledger.turns + 1)
    ended = events.TurnEnded(
        *change.head(turn_id(running.number)),
        status=status,
        result=result and result[-limits.RESULT_CHARACTERS :],
        result_truncated=len(result or "") > limits.RESULT_CHARACTERS,
        error=change.with_advice(error),
        usage=running.usage,
        conversation=change.ledger.conversation,
        started_at=running.started_at,
        unanswered=running.unanswered,
        continued_by=turn_id(sequel) if sequel else None,
        overtook=_overtook(change, running.number),
    )
    change.add(ended)
    _end_joined(change, ended)
    conversations.settle_brief(change, running.number)
    if go_on and sequel not in change.ledger.queue:
        queue(change, go_on)
    cancel_futile(change)
    change.revise_launch(cancelling=False, cancelled_for=None, failure=None, is_unconfirmed=False)


def _queued_already(change: Change, go_on: Prompt) -> int | None:
    """An engine that starts a steer by itself can be cut short twice before either is continued."""
    number = change.ledger.continuation
    is_same = number in change.ledger.queue and change.prompt_of(number) == go_on.text
    return number if is_same else None


def _end_joined(change: Change, ended: events.TurnEnded) -> None:
    shared = replace(ended, joined=ended.turn, usage=Usage(), unanswered=0)
    for number, at in change.ledger.joined.items():
        _, seq, _, turn = change.head(turn_id(number))
        overtook = _overtook(change, number)
        change.add(replace(shared, seq=seq, turn=turn, started_at=at, overtook=overtook))


def _overtook(change: Change, number: int) -> bool:
    return min(change.ledger.queue, default=number) < number


def outcome_of_cancel(why: Reason | None) -> Outcome:
    """Work that a cap has stopped is `failed`, since nobody chose to call it off."""
    return "failed" if why and why.code == Code.SPEND_CAP else "cancelled"


def end_queued(
    change: Change, numbers: Sequence[int], status: Outcome, error: Reason | None = None
) -> None:
    _end_unstarted(change, numbers, status, error)
    cancel_futile(change)


def _end_unstarted(
    change: Change, numbers: Sequence[int], status: Outcome, error: Reason | None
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
