"""What follows a turn that a usage limit ended. Pure."""

from datetime import timedelta

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.stored import CONTINUATIONS, UsageLimit
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock

_FIRST_PAUSE, _LONGEST_PAUSE = 60, 3600
_CONTINUE = (
    "Your last turn was cut short by a usage limit. Check what was already done, "
    "then continue where you left off."
)


def limit_reached(change: Change, error: Reason) -> UsageLimit:
    times = change.ledger.limit.times + 1 if change.ledger.limit else 1
    if error.resets_at is not None and error.resets_at > change.now:
        return UsageLimit(error.detail, error.resets_at, is_guess=False, times=times)
    pause = timedelta(seconds=clock.backoff(times, _FIRST_PAUSE, _LONGEST_PAUSE))
    return UsageLimit(error.detail, change.now + pause, is_guess=True, times=times)


def continuation(change: Change, number: int) -> str | None:
    """The prompt that picks that turn up again, unless a person at its terminal would rather."""
    queued, kind = change.queued(number), DIALOGUES.get(change.launch.protocol)
    if queued.source == "terminal" or change.is_plain_terminal:
        return None
    if queued.source in CONTINUATIONS:
        return queued.prompt
    if not queued.prompt or (kind and kind.keeps_failed_prompts and change.ledger.conversation):
        return _CONTINUE
    return f"{_CONTINUE} In case you no longer have it, the request was:\n\n{queued.prompt}"
