"""The prompts that the daemon sends by itself, to retry a turn that was cut short. Pure.

A prompt is never sent twice, so the retry is a new turn that asks the engine to go on:

    a usage limit ended the turn    always, and it runs when the limit has ended
    a shutdown ended the turn       with `restore.continue_interrupted`, or a goal with a try left

When a usage limit ends is the engine's word or, without that, a guess that doubles each time.
"""

from datetime import timedelta

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import turn_id, turn_number
from trio_swarm.agents.core.queue import LIMIT, RESTORE, Prompt
from trio_swarm.agents.core.stored import UsageLimit
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Outcome, Reason
from trio_swarm.system import clock

_FIRST_PAUSE, _LONGEST_PAUSE = 60, 3600
_GO_ON = "Check what was already done, then continue where you left off."
_AFTER_LIMIT = f"Your last turn was cut short by a usage limit. {_GO_ON}"
_AFTER_ANY_CUT = f"Your last work did not come to its end. {_GO_ON}"
_REQUEST_WAS = "In case you no longer have it, the request was:"
_AFTER_SHUTDOWN = f"Your last turn was cut short by a shutdown. {_GO_ON}"


def note_usage_limit(change: Change, status: Outcome, error: Reason | None) -> None:
    """Record what the end of a turn shows of the account's quota."""
    ledger = change.ledger
    if status == "done":
        ledger.limit = None
    elif error and error.code == Code.USAGE_LIMIT and ledger.handover.left is None:
        times = ledger.limit.times + 1 if ledger.limit else 1
        if error.resets_at is not None and error.resets_at > change.now:
            ledger.limit = UsageLimit(error.detail, error.resets_at, is_guess=False, times=times)
        else:
            pause = timedelta(seconds=clock.backoff(times, _FIRST_PAUSE, _LONGEST_PAUSE))
            ledger.limit = UsageLimit(error.detail, change.now + pause, is_guess=True, times=times)


def continuation(
    change: Change, number: int, status: Outcome, error: Reason | None, continue_interrupted: bool
) -> Prompt | None:
    """The prompt that picks up a turn that is ending in this way, if any does."""
    if status != "done" and error and error.code == Code.USAGE_LIMIT:
        text, source = _after_limit(change, change.queued(number)), LIMIT
    elif status == "interrupted" and (continue_interrupted or _goal_goes_on(change)):
        text, source = _after_shutdown(change), RESTORE
    else:
        return None
    queued = change.queued(number)
    images = queued.images if text and queued.prompt and queued.prompt in text else ()
    first = queued.continues or turn_id(number)
    return Prompt(text, source, continues=first, images=images) if text else None


def after_any_cut(change: Change, ended: events.TurnEnded) -> Prompt:
    """The prompt with which a goal picks up work that ended badly, and has no continuation."""
    ledger, queued = change.ledger, change.queued(turn_number(ended.turn))
    first = change.queued(turn_number(queued.continues or queued.caused_by or queued.turn))
    is_known = ledger.conversation is not None and ledger.has_history
    if is_known and (ended.status == "interrupted" or queued.turn != first.turn):
        return Prompt(_AFTER_ANY_CUT, RESTORE, continues=first.turn)
    text = f"{_AFTER_ANY_CUT} {_REQUEST_WAS}\n\n{first.prompt}"
    return Prompt(text, RESTORE, continues=first.turn, images=first.images)


def _goal_goes_on(change: Change) -> bool:
    """In a pane, or with no history to go on from, the goal sends `after_any_cut` instead."""
    goal, launch = change.ledger.goal, change.launch
    has_try = goal is not None and goal.is_open and goal.attempt < goal.asked.tries
    return has_try and launch.token is None and change.ledger.has_history


def _after_limit(change: Change, queued: events.TurnQueued) -> str | None:
    if queued.source == "terminal" or change.is_plain_terminal:
        return None  # The person who typed it would rather go on themselves.
    if queued.source in (RESTORE, LIMIT):
        return queued.prompt
    kind = DIALOGUES.get(change.launch.protocol)
    if not queued.prompt or (kind and kind.keeps_failed_prompts and change.ledger.conversation):
        return _AFTER_LIMIT
    return f"{_AFTER_LIMIT} {_REQUEST_WAS}\n\n{queued.prompt}"


def _after_shutdown(change: Change) -> str | None:
    """A shell would run the words, and a fresh conversation would not know what they mean."""
    takes_prose = DIALOGUES[change.launch.protocol].takes_prose
    return _AFTER_SHUTDOWN if takes_prose and change.ledger.conversation is not None else None
