"""A run of chunks of one reply or thought, as one message. As structs they decode much faster."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from trio_swarm.engines.base import Json


class _CodexParams(Struct, gc=False, rename="camel"):
    thread_id: str
    item_id: str
    delta: str


class _CodexChunk(Struct, gc=False):
    method: Literal[
        "item/agentMessage/delta", "item/reasoning/textDelta", "item/reasoning/summaryTextDelta"
    ]
    params: _CodexParams


_decode = msgspec.json.Decoder(_CodexChunk).decode


def joined(lines: Sequence[Any]) -> Json | None:
    chunks = [_decode(line).params for line in lines]
    if len({(it.thread_id, it.item_id) for it in chunks}) > 1:
        return None
    message: Json = msgspec.json.decode(lines[0])
    message["params"]["delta"] = "".join([it.delta for it in chunks])
    return message
