"""Turn a client's line into the requests that it holds, within a bound on memory."""

import codecs
import itertools
import re
from typing import Any

from trio_swarm.protocol import codec, limits
from trio_swarm.protocol.errors import Code, SwarmError, line_too_long

# A string, a comma or an opening bracket. A string that is never closed runs to the end, so that
# no quote inside it starts a second pass over the line.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)


def parse(line: bytes | None) -> tuple[list[Any], bool]:
    """Returns the requests, and whether they are a batch. None stands for a line too long."""
    if line is None:
        raise line_too_long()
    line = line.removeprefix(codecs.BOM_UTF8)
    if not line.strip():
        return [], False
    if _has_too_many_parts(line):
        raise SwarmError(
            Code.TOO_LARGE,
            f"A line may have {limits.LINE_PARTS:,} strings, commas and opening brackets, "
            f"{limits.NESTING} levels and {limits.BATCH_REQUESTS} requests.",
        )
    # An environment may hold bytes that are not UTF-8, and must reach the engine unchanged.
    message = codec.decode(line, verbatim="env")
    if not isinstance(message, list):
        return [message], False
    if not message:
        raise SwarmError(Code.INVALID_REQUEST, "A batch needs at least one request.")
    if len(message) > limits.BATCH_REQUESTS:
        raise SwarmError(Code.TOO_LARGE, f"A batch may have {limits.BATCH_REQUESTS} requests.")
    return message, True


def _has_too_many_parts(line: bytes) -> bool:
    """Count before parsing, since the three bytes `{},` take 90 once they are parsed."""
    if len(line) <= limits.LINE_PARTS:
        return False
    return any(itertools.islice(_TOKEN.finditer(line), limits.LINE_PARTS, None))
