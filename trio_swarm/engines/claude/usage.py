"""Count what Claude Code uses after each call of the model, and settle up at each result.

A call shows its tokens but no price. A result has the price, and the tokens of calls that never
show, such as those that judge a goal.
"""

from msgspec import Struct

from trio_swarm.engines.base import Json, Report, as_amount, as_object
from trio_swarm.protocol.records import Usage

Tokens = tuple[int, int, int]
"""Input, output and cached, as in `Usage`."""

_NONE: Tokens = (0, 0, 0)
# A call shows once for each block of its reply, between those of the subagents that run beside it.
_REMEMBERED_CALLS = 32


class Meter(Struct, omit_defaults=True):
    calls: dict[str, Tokens] = {}
    """What has been reported of the latest calls, by their message's id."""
    unsettled: Tokens = _NONE
    """What has been reported that no result has included yet."""

    def count(self, message: Json, report: Report) -> None:
        """Report what a message from the model adds to earlier sightings of the same message."""
        call, tokens = str(message.get("id")), _tokens(as_object(message.get("usage")))
        known = self.calls.get(call, _NONE)
        if (added := _beyond(tokens, known)) == _NONE:
            return
        self.calls[call] = _plus(known, added)
        self.calls = dict(list(self.calls.items())[-_REMEMBERED_CALLS:])
        self.unsettled = _plus(self.unsettled, added)
        report.usage(Usage(*added), model=message.get("model"))

    def settle(self, result: Json, cost_before: float | None, report: Report) -> None:
        """Report the rest of a result's tokens, and then its whole cost."""
        models = as_object(result.get("model_usage_since_last_result"))
        if models:
            total = sum(map(_model_usage, map(as_object, models.values())), Usage())
            tokens = (total.input_tokens or 0, total.output_tokens or 0, total.cached_tokens or 0)
            cost = total.cost_usd
        else:  # Here the tokens leave out subagents, and the cost is a running total.
            tokens = _tokens(as_object(result.get("usage")))
            cost = _increase(cost_before, as_amount(result.get("total_cost_usd")))
        rest = _beyond(tokens, self.unsettled)
        if rest != _NONE or self.unsettled == _NONE:
            report.usage(Usage(*rest), model=next(iter(models)) if len(models) == 1 else None)
        # A background subagent's call can show before one result and count in the next.
        self.unsettled = _beyond(self.unsettled, tokens) if models else _NONE
        if cost is not None:
            report.usage(Usage(cost_usd=cost))


def _tokens(usage: Json) -> Tokens:
    return (
        _count(usage, "input_tokens") + _count(usage, "cache_creation_input_tokens"),
        _count(usage, "output_tokens"),
        _count(usage, "cache_read_input_tokens"),
    )


def _model_usage(used: Json) -> Usage:
    return Usage(
        _count(used, "inputTokens") + _count(used, "cacheCreationInputTokens"),
        _count(used, "outputTokens"),
        _count(used, "cacheReadInputTokens"),
        as_amount(used.get("costUSD")),
    )


def _count(usage: Json, name: str) -> int:
    return int(as_amount(usage.get(name)) or 0)


def _increase(before: float | None, now: float | None) -> float | None:
    if before is None or now is None:
        return None
    return now - before if now >= before else now  # /clear starts it again.


def _plus(one: Tokens, other: Tokens) -> Tokens:
    return one[0] + other[0], one[1] + other[1], one[2] + other[2]


def _beyond(one: Tokens, other: Tokens) -> Tokens:
    return max(one[0] - other[0], 0), max(one[1] - other[1], 0), max(one[2] - other[2], 0)
