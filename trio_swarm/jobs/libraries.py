"""The libraries that schedules need, which a daemon without jobs does not hold."""

from trio_swarm.system import imports


async def load() -> None:
    """Import them, waiting out an upgrade if need be. Call this before using a `Schedule`."""
    for name in ("croniter", "tzlocal"):
        await imports.load(name)
