"""A request as a line, for both clients."""

import json
from typing import Any

from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import line_too_long


def request_line(number: int, method: str, params: dict[str, Any]) -> bytes:
    request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    # A lone surrogate stands for a byte that is not UTF-8, and travels as its JSON escape.
    line = json.dumps(request, ensure_ascii=False, allow_nan=False).encode(
        errors="backslashreplace"
    )
    if len(line) > limits.CLIENT_LINE:
        raise line_too_long()
    return line + b"\n"
