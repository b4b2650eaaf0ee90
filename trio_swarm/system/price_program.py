"""Print the prices of the model that is named on stdin, as JSON: its tiers, or none if unknown.

It is a program of its own because the price list takes tens of megabytes, and the daemon needs a
few numbers. The list is the one that genai-prices ships, so nothing is fetched.
"""

import contextlib
import json
import re
import sys
from decimal import Decimal

import genai_prices
from genai_prices.types import ModelPrice, TieredPrices

_Price = Decimal | TieredPrices | None


def tiers_of(model: str) -> list[dict[str, float]]:
    """Dollars for a million tokens, in calls that have more input than each tier's `above`."""
    if (price := _find(model)) is None:
        return []
    cached = price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok
    kinds = {"input": price.input_mtok, "cached": cached, "output": price.output_mtok}
    tiered = [kind for kind in kinds.values() if isinstance(kind, TieredPrices)]
    starts = sorted({0, *(tier.start for kind in tiered for tier in kind.tiers)})
    return [
        {"above": start, **{name: _rate(kind, start) for name, kind in kinds.items()}}
        for start in starts
    ]


def _find(model: str) -> ModelPrice | None:
    """Find a model, whose name may have a provider before it and options such as `[1m]` after."""
    model = re.sub(r"\[[^]]*]$", "", model)
    provider, _, rest = model.partition("/")
    guesses = [(rest, provider)] if rest else []
    bare = model.rpartition("/")[2]
    for name, provider_id in [*guesses, (bare, None), (bare, "aws")]:
        with contextlib.suppress(LookupError):
            nothing = genai_prices.Usage(input_tokens=0, output_tokens=0)
            return genai_prices.calc_price(nothing, name, provider_id=provider_id).model_price
    return None


def _rate(price: _Price, above: int) -> float:
    if isinstance(price, TieredPrices):
        passed = [tier.price for tier in price.tiers if tier.start <= above]
        return float(passed[-1] if passed else price.base)
    return float(price or 0)


if __name__ == "__main__":
    json.dump(tiers_of(sys.stdin.buffer.read().decode(errors="replace")), sys.stdout)
