"""Measure the memory of agents' processes."""

from collections.abc import Mapping

import trio

from trio_swarm.system import census
from trio_swarm.system.platforms import this_system


async def by_owner(engines: Mapping[str, int]) -> dict[str, list[int]]:
    """The bytes that each process of an owner uses. `engines` has each owner's engine's pid."""
    if not engines:
        return {}
    everyone = await census.take()
    families = {
        owner: everyone.family(owner, [pid]) - everyone.keepers[owner]
        for owner, pid in engines.items()
    }
    return await trio.to_thread.run_sync(
        lambda: {owner: _sizes(pids) for owner, pids in families.items()}
    )


def _sizes(pids: set[int]) -> list[int]:
    return [size for pid in pids if (size := this_system.memory(pid))]
