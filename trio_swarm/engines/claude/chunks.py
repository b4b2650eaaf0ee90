"""A run of chunks of the reply, as one message. As structs they decode much faster."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from trio_swarm.engines.base import Json


class _Delta(msgspec.Struct, gc=False):
    type: Literal["text_delta"]
    text: str


class _Event(msgspec.Struct, gc=False):
    type: Literal["content_block_delta"]
    delta: _Delta


class _Chunk(msgspec.Struct, gc=False):
    type: Literal["stream_event"]
    event: _Event
    parent_tool_use_id: None = None


_decode = msgspec.json.Decoder(_Chunk).decode


def joined(lines: Sequence[Any]) -> Json:
    text = "".join([_decode(line).event.delta.text for line in lines])
    message: Json = msgspec.json.decode(lines[0])
    message["event"]["delta"]["text"] = text
    return message
