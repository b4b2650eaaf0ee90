"""An agent's queue, as the command line and the dashboard read it and word it."""

from collections.abc import Iterable

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import wording

END_OF_TIME = "9999-01-01T00:00:00Z"
"""As `unfinished_at`, it selects the turns that are unfinished now, by any host's clock."""


def in_order(turns: Iterable[Json]) -> list[Json]:
    """The queued ones, the next first. Release 0.1.0 has no positions, and one order."""
    queued = (turn for turn in turns if turn["status"] == "queued")
    return sorted(queued, key=lambda turn: turn.get("position") or 0)


def particulars(turn: Json) -> str:
    """What a queued turn has beside its words."""
    images = turn.get("images")
    return wording.joined(
        "if done" if turn.get("if_done") else None,
        wording.counted(len(images), "image") if images else None,
        None if turn["source"] == "client" else turn["source"],
    )
