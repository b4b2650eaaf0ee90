"""A run of chunks of one reply or thought, as one message. As structs they decode much faster."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from trio_swarm.engines.base import Json


class _Content(Struct, gc=False):
    type: Literal["text"]
    text: str


class _Update(Struct, gc=False, rename="camel"):
    session_update: Literal["agent_message_chunk", "agent_thought_chunk"]
    content: _Content
    message_id: str | None = None


class _AcpParams(Struct, gc=False, rename="camel"):
    session_id: str
    update: _Update


class _AcpChunk(Struct, gc=False):
    method: Literal["session/update"]
    params: _AcpParams


_decode = msgspec.json.Decoder(_AcpChunk).decode


def joined(lines: Sequence[Any]) -> Json | None:
    chunks = [_decode(line).params for line in lines]
    kinds = {(it.session_id, it.update.session_update, it.update.message_id) for it in chunks}
    if len(kinds) > 1:
        return None
    message: Json = msgspec.json.decode(lines[0])
    message["params"]["update"]["content"]["text"] = "".join(
        [it.update.content.text for it in chunks]
    )
    return message
