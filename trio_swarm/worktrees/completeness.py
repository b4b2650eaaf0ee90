"""Whether an agent's worktree may hold half a change. Pure."""

from trio_swarm.agents.core.change import Change, History
from trio_swarm.agents.core.ledger import Ledger, turn_number
from trio_swarm.protocol import events

_WORDS = {"failed": "failed", "interrupted": "was interrupted", "cancelled": "was cancelled"}


def unfinished_work(
    history: History | Change, ledger: Ledger, *, for_merge: bool = False
) -> events.TurnEnded | None:
    """Find the turn that kept the agent's latest work from its end, if one did.

    A job's prompt that could not start fails a goal, so that a person hears of it. But it holds up
    no merge, which is the cure if a conflict was the cause.
    """
    for ended in history.newest_first():
        if not isinstance(ended, events.TurnEnded) or ended.joined:
            continue
        if turn_number(ended.turn) in ledger.undone:
            continue
        is_engines_own = _source(history, ended) == "engine"
        if ended.status == "done":
            if is_engines_own:  # It may only remark on background work that was just cancelled.
                continue
            return None
        if ended.status == "cancelled" and ended.started_at is None and not is_engines_own:
            continue  # A prompt that was withdrawn before it ran says nothing of the files.
        if for_merge and ended.started_at is None and _source(history, ended).startswith("job:"):
            continue
        return ended
    return None


def why_incomplete(history: History, ledger: Ledger) -> str | None:
    """Say what kept the agent's latest work from its end, or None if nothing did."""
    if (ended := unfinished_work(history, ledger, for_merge=True)) is None:
        return None
    # Background work that is ended is recorded as a turn of the engine's that never started.
    is_background = _source(history, ended) == "engine" and ended.started_at is None
    what = "Its background work" if is_background else f"Its turn {ended.turn}"
    cause = ended.error.detail.partition("\n")[0] if ended.error else ""
    return f"{what} {_WORDS[ended.status]}. {cause}".rstrip()


def _source(history: History | Change, ended: events.TurnEnded) -> str:
    return history.queued(turn_number(ended.turn)).source
