"""The libraries that schedules need, which a daemon without jobs does not hold."""

from trio_swarm.system import imports


async def load() -> None:
    """Call it before working out a schedule, which cannot wait for an upgrade to end."""
    for name in ("croniter", "tzlocal"):
        await imports.load(name)
