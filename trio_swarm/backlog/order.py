"""The order of a backlog's tasks, by what each waits for. Pure."""

import graphlib
from collections.abc import Mapping, Sequence

from trio_swarm.protocol.errors import Code, SwarmError

_MOST_NAMED = 20


def levels(after: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Number each task one above the last that it waits for. Names from outside are ignored."""
    inside = {name: [it for it in awaited if it in after] for name, awaited in after.items()}
    found: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(inside).static_order():
            found[name] = 1 + max((found[it] for it in inside[name]), default=0)
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        way = " waits for ".join(circle[:_MOST_NAMED])
        raise SwarmError(
            Code.INVALID_PARAMS, f"tasks.{circle[0]}.after: There is a cycle: {way}."
        ) from None
    return {name: found[name] for name in sorted(after, key=found.__getitem__)}
