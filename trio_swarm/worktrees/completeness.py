"""Whether an agent's worktree may hold half a change. Pure."""

from collections.abc import Iterable

from trio_swarm.agents.stored import Failure
from trio_swarm.protocol import events

_WORDS = {"failed": "failed", "interrupted": "was interrupted", "cancelled": "was cancelled"}


def why_incomplete(newest_first: Iterable[events.Event], failure: Failure | None) -> str | None:
    """Say what kept the agent's latest work from its end, or None if nothing did."""
    last = next(filter(None, map(_counted_end, newest_first)), None)
    if last and last.status != "done":
        cause = last.error.detail.partition("\n")[0] if last.error else ""
        return f"Its last turn, {last.turn}, {_WORDS[last.status]}. {cause}".rstrip()
    # No turn's end shows this failure, since the turn that began the work had ended well.
    if failure and (last is None or failure.turn == last.turn or failure.time > last.time):
        return f"Its background work {_WORDS[failure.status]}."
    return None


def _counted_end(event: events.Event) -> events.TurnEnded | None:
    """A prompt that was withdrawn before it ran says nothing of the files."""
    if not isinstance(event, events.TurnEnded):
        return None
    return None if event.status == "cancelled" and event.started_at is None else event
