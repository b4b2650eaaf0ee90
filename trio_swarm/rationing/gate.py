"""Who gets the places under `max_working`. Pure.

Agents take turns: the one that has waited longest goes next, and waits anew after each turn. So a
long queue on one agent starves no other. A turn gives up its place while it waits for a person or
for another agent, and does not wait to get it back.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, order=True)
class Claim:
    since: datetime
    position: int
    agent: str


def admit(waiting: Collection[Claim], admitted: Collection[str], free: int) -> set[str]:
    """Whoever was admitted and still waits is launching an engine, and keeps that place."""
    kept = {claim.agent for claim in waiting if claim.agent in admitted}
    if free <= len(kept):
        return kept
    others = sorted(claim for claim in waiting if claim.agent not in kept)
    return kept | {claim.agent for claim in others[: free - len(kept)]}
