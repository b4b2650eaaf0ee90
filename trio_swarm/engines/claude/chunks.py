"""Most of what Claude Code prints is chunks of its reply. As structs they decode much faster."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec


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


def text_of(lines: Sequence[Any]) -> str | None:
    """The text of lines that are all chunks of the reply, or None if any is something else."""
    try:
        return "".join([_decode(line).event.delta.text for line in lines])
    except (TypeError, ValueError, RecursionError):
        return None
