"""List agents with only some of their fields, which is several times as fast."""

from collections.abc import Sequence

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.protocol.errors import Code, SwarmError


def listed(client: BlockingClient, fields: Sequence[str], **params: object) -> list[Json]:
    """A host's daemon may be too old to know `fields`, and is then asked for whole records."""
    try:
        return list(client.call_until_answered("agent.list", fields=fields, **params)["agents"])
    except SwarmError as error:
        if error.code != Code.INVALID_PARAMS:
            raise
    return list(client.call_until_answered("agent.list", **params)["agents"])
