"""A worker's calls to its own daemon, and those that it passes on for other machines."""

import asyncio
import json
from collections.abc import Container
from typing import Any

from trio_swarm.client import BlockingClient
from trio_swarm.frontends.pool.records import DaemonCall, DaemonReply
from trio_swarm.protocol.errors import Code, SwarmError

SCOPE = "swarm-pool"
READS = ("agent.get", "events.read")

# Temporal refuses a payload of 2 MB, and warns at a quarter of that.
_REPLY_BYTES = 400_000
_LONGEST_TEXT = 20_000


async def call(method: str, **params: Any) -> Any:
    """It starts a daemon that has crashed, but not one that the machine's owner has stopped."""

    def in_thread() -> Any:
        with BlockingClient(start="after a crash") as client:
            return client.call_until_answered(method, **params)

    return await asyncio.to_thread(in_thread)


def serve(asked: DaemonCall, allowed: Container[str]) -> DaemonReply:
    """Make another machine's call, if it is about one of the pool's own agents."""
    try:
        with BlockingClient(start=False) as client:
            agent = client.call("agent.get", agent=asked.params["agent"])
            if asked.method not in allowed or agent["scope"] != SCOPE:
                raise SwarmError(Code.NOT_PERMITTED, "That is not one of the pool's agents.")
            result = client.call(asked.method, **asked.params)
    except SwarmError as error:
        return DaemonReply(code=error.code, message=error.message)
    if asked.method == "events.read":
        return DaemonReply(_fitted(result))
    # The reply to an answer goes into a history.
    return DaemonReply(result if asked.method in READS else None)


def _fitted(page: dict[str, Any]) -> dict[str, Any]:
    events, room = list[Any](), _REPLY_BYTES
    for event in page["events"]:
        if (size := len(json.dumps(event))) > _REPLY_BYTES:
            size = len(json.dumps(event := _shortened(event)))
        if events and size > room:
            return {"events": events, "more": True}
        events.append(event)
        room -= size
    return page | {"events": events}


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shortened(inner) for inner in value]
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[:_LONGEST_TEXT]}\n[The rest is only on the worker.]"
    return value
