"""A model's price, and what a call costs at it."""

from msgspec import Struct

from trio_swarm.protocol.records import Usage


class Tier(Struct, frozen=True):
    """Dollars for a million tokens, in a call that has more input than `above`."""

    above: int
    input: float
    cached: float
    output: float


Price = tuple[Tier, ...]
"""The lowest tier first. Empty if the price is unknown."""


def cost_of(usage: Usage, price: Price) -> float | None:
    if not price:
        return None
    fresh, cached = usage.input_tokens or 0, usage.cached_tokens or 0
    tier = next((tier for tier in reversed(price) if fresh + cached > tier.above), price[0])
    millionths = (
        fresh * tier.input + cached * tier.cached + (usage.output_tokens or 0) * tier.output
    )
    return round(millionths / 1e6, 10)
