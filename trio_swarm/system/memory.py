"""Measure the memory of agents' processes."""

import contextlib
from collections.abc import Mapping

import psutil
import trio

from trio_swarm.system import census


async def by_owner(engines: Mapping[str, int]) -> dict[str, list[int]]:
    """The bytes of each process of these owners, who are given with their engines' pids."""
    if not engines:
        return {}
    everyone = await census.take()
    families = {
        owner: everyone.family(owner, [pid]) - everyone.keepers[owner]
        for owner, pid in engines.items()
    }
    return await trio.to_thread.run_sync(
        lambda: {owner: list(filter(None, map(_size, pids))) for owner, pids in families.items()}
    )


def _size(pid: int) -> int:
    """Proportional where the system says, since a sum of resident sizes counts libraries twice."""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        with contextlib.suppress(psutil.AccessDenied, AttributeError):
            return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0
