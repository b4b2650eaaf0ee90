"""One agent's events for as long as it exists, whatever becomes of the daemon."""

import math
from collections.abc import Awaitable, Callable

import trio

from trio_swarm.client import Client, SwarmError
from trio_swarm.client.retry import Retry
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code
from trio_swarm.system import clock
from trio_swarm.system.places import Places

# A stop and a start, which is how a service manager restarts it, are not worth a word.
QUIET_SECONDS = 3


async def follow(
    agent: str,
    after: int,
    take: Callable[[events.Event], Awaitable[None]],
    report: Callable[[SwarmError], None],
) -> None:
    """The last event is always `Removed`. A daemon that was stopped is awaited, not started."""
    client, report_at = Client(Places.find(), may_start=True), None
    retry = Retry()
    while True:
        try:
            async with client.subscribe(agent, after=after) as subscription:
                report_at = None
                async for event in subscription:
                    if isinstance(event, events.BaseEvent):
                        after, retry = event.seq, Retry()
                        await take(event)
            return
        except SwarmError as error:
            if error.code == Code.AGENT_NOT_FOUND:
                await take(events.Removed(agent, after + 1, clock.now()))
                return
            if report_at is None:
                report_at = trio.current_time() + QUIET_SECONDS
            elif trio.current_time() >= report_at:
                report(error)
                report_at = math.inf
            next_try = trio.current_time() + retry.after_failure(error.code)
            await trio.sleep_until(min(next_try, report_at))
