"""JSON in and out, for text that other programs wrote.

msgspec refuses lone surrogates, which JavaScript emits when it cuts an emoji and Python uses for
bytes that are not UTF-8. Such a line takes the slow path, and each becomes U+FFFD.
"""

import json
import re
from typing import Any

import msgspec

from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError

_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_decoder = msgspec.json.Decoder()
_encoder = msgspec.json.Encoder()


def decode(line: bytes, *, verbatim: str | None = None) -> Any:
    """Parse one line. Values under the key `verbatim` keep their lone surrogates."""
    try:
        return _decode(line, verbatim)
    except RecursionError:
        raise _too_deep() from None
    except UnicodeDecodeError:
        raise SwarmError(Code.PARSE_ERROR, "The line is not valid UTF-8.") from None
    except ValueError as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise SwarmError(Code.PARSE_ERROR, f"The line is not valid JSON: {cause}.") from None


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return _encoder.encode(_scrub(msgspec.to_builtins(value), None))


def _decode(line: bytes, verbatim: str | None) -> Any:
    try:
        value = _decoder.decode(line)
    except msgspec.DecodeError:
        text = line.decode()
        if not _SURROGATE_ESCAPE.search(line):
            raise
        value = _scrub(json.loads(text, parse_constant=_refuse_constant), verbatim)
    if len(line) > 2 * limits.NESTING and line.count(b"[") + line.count(b"{") > limits.NESTING:
        _check_nesting(value)
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _scrub(value: Any, verbatim: str | None) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list | tuple):
        return [_scrub(item, verbatim) for item in value]
    if isinstance(value, dict):
        return {
            _scrub(key, None): item if key == verbatim else _scrub(item, verbatim)
            for key, item in value.items()
        }
    return value


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for node in level
            if isinstance(node, list | dict)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if any(isinstance(node, list | dict) for node in level):
        raise _too_deep()


def _too_deep() -> SwarmError:
    return SwarmError(Code.TOO_LARGE, f"The line nests deeper than {limits.NESTING} levels.")
