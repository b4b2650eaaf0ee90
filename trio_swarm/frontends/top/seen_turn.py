"""Which turn a row stood for. An agent's record names only its latest, and time has passed."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from trio_swarm.client.blocking import Json


async def find(agent: Json, list_turns: Callable[..., Awaitable[Json]]) -> Json | None:
    """The turn that ran when `agent` was true, or else was next. It is given as it is now."""
    turns: list[Json] = []
    while True:
        after = turns[-1]["id"] if turns else None
        page = await list_turns(unfinished_at=agent["active_at"], after=after)
        turns += page["turns"]
        if not page["more"]:
            return _foremost(turns, datetime.fromisoformat(agent["active_at"]))


def _foremost(turns: list[Json], moment: datetime) -> Json | None:
    def had(turn: Json, step: str) -> bool:
        return turn[step] is not None and datetime.fromisoformat(turn[step]) <= moment

    unfinished = [turn for turn in turns if had(turn, "queued_at") and not had(turn, "ended_at")]
    running = [turn for turn in unfinished if had(turn, "started_at")]
    continuations = [turn for turn in reversed(unfinished) if turn.get("continues")]
    return next(iter(running or continuations or unfinished), None)
