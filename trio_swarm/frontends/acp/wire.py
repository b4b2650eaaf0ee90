"""JSON-RPC lines to and from the editor, on standard input and output."""

import itertools
import os
from collections.abc import AsyncIterator
from typing import Any

import trio

from trio_swarm.frontends.cli import output
from trio_swarm.frontends.shared import stdin
from trio_swarm.protocol import codec, rpc
from trio_swarm.protocol.errors import Code, SwarmError, line_too_long

Json = dict[str, Any]

_STDOUT = 1
_BACKLOG_BYTES = 256 * 1024
# The daemon's -32000 means "log in" to an editor, so no error of ours goes out as that.
_NUMBERS: dict[str, int] = {
    Code.PARSE_ERROR: -32700,
    Code.INVALID_REQUEST: -32600,
    Code.METHOD_NOT_FOUND: -32601,
    Code.INVALID_PARAMS: -32602,
    Code.AGENT_NOT_FOUND: -32002,
}
_OTHERWISE = -32603


class Wire:
    """Sending never waits, so messages leave in the order in which they were made."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._awaited: dict[rpc.Id, trio.MemorySendChannel[Json]] = {}
        self._unsent = bytearray()
        self._has_more = trio.Event()
        self._is_flushed = trio.Event()
        self._is_flushed.set()

    async def calls(self) -> AsyncIterator[Json]:
        """The editor's requests and notifications, until it leaves."""
        async for line in stdin.lines():
            try:
                if line is None:
                    raise line_too_long()
                if line.strip() and (message := self._take(codec.decode(line))):
                    yield message
            except SwarmError as error:
                self.refuse(None, error)

    def reply(self, request: rpc.Id, result: Json) -> None:
        self._send({"id": request, "result": result})

    def refuse(self, request: rpc.Id, error: SwarmError) -> None:
        if request is None:  # No editor shows an error that belongs to no request.
            output.complain(error.message)
        number = _NUMBERS.get(error.code, _OTHERWISE)
        self._send({"id": request, "error": error.to_json() | {"code": number}})

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    async def ask(self, method: str, params: Json) -> Any:
        """The editor's result, or None if it gave an error. Cancelling withdraws the request."""
        number = next(self._ids)
        self._awaited[number], replies = trio.open_memory_channel[Json](1)
        self._send({"id": number, "method": method, "params": params})
        try:
            return (await replies.receive()).get("result")
        finally:
            if self._awaited.pop(number, None):
                self.notify("$/cancel_request", {"requestId": number})

    async def flushed(self) -> None:
        await self._is_flushed.wait()

    async def keep_pace(self) -> None:
        """Wait for an editor that has fallen behind."""
        if len(self._unsent) > _BACKLOG_BYTES:
            await self.flushed()

    async def write_for_ever(self) -> None:
        while True:
            await self._has_more.wait()
            while self._unsent:
                data, self._unsent = self._unsent, bytearray()
                await trio.to_thread.run_sync(_write, data, abandon_on_cancel=True)
            self._has_more = trio.Event()
            self._is_flushed.set()

    def _take(self, message: Any) -> Json | None:
        """Returns a call. A reply goes to whoever awaits it."""
        if isinstance(message, dict) and isinstance(message.get("method"), str):
            return message
        if isinstance(message, dict) and message.keys() & {"result", "error"}:
            if awaited := self._awaited.pop(rpc.id_of(message), None):
                awaited.send_nowait(message)
            return None
        fault = 'A message must be a JSON object with a "method", a "result" or an "error".'
        self.refuse(rpc.id_of(message), SwarmError(Code.INVALID_REQUEST, fault))
        return None

    def _send(self, message: Json) -> None:
        self._unsent += codec.encode({"jsonrpc": "2.0"} | message) + b"\n"
        self._has_more.set()
        if self._is_flushed.is_set():
            self._is_flushed = trio.Event()


def _write(data: bytearray) -> None:
    try:
        os.set_blocking(_STDOUT, True)
        while data:
            del data[: os.write(_STDOUT, data)]
    except OSError:
        pass  # The editor has gone. The end of its input says so too.
