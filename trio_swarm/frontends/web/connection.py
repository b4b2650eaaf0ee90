"""One TCP connection: a single HTTP request, which may become a WebSocket."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from http import HTTPStatus

import h11
import trio
from trio_websocket import ConnectionClosed, WebSocketConnection, wrap_server_stream

from trio_swarm.frontends.web.routes import SUBPROTOCOL, Response, Routes, Upgrade, say
from trio_swarm.protocol import limits

HANDSHAKE_SECONDS = 15

# Cookies that other servers on localhost have set come here too.
_LONGEST_HEAD = 64 * 1024
_READ_BYTES = 64 * 1024

SocketHandler = Callable[[WebSocketConnection, str], Awaitable[None]]


async def serve_connection(
    stream: trio.abc.Stream, own_ip: str, routes: Routes, serve_socket: SocketHandler
) -> None:
    hung_up = contextlib.suppress(trio.BrokenResourceError)
    with trio.move_on_after(HANDSHAKE_SECONDS) as patience, hung_up:
        try:
            request, received = await _read_head(stream)
        except h11.RemoteProtocolError as error:  # Its text may quote the token.
            return await _send(stream, say(error.error_status_hint, "The request is malformed."))
        if request is None:
            return None
        answer = routes.answer(request, own_ip)
        if not isinstance(answer, Upgrade):
            return await _send(stream, answer, with_body=request.method != b"HEAD")
        async with trio.open_nursery() as nursery:
            with contextlib.suppress(ConnectionClosed):
                socket = await _accept(nursery, _Rewound(stream, received))
                patience.deadline = math.inf
                await serve_socket(socket, answer.token)
            nursery.cancel_scope.cancel()
    return None


async def _read_head(stream: trio.abc.Stream) -> tuple[h11.Request | None, bytes]:
    parser, received = h11.Connection(h11.SERVER, _LONGEST_HEAD), bytearray()
    while (event := parser.next_event()) is h11.NEED_DATA:
        data = bytes(await stream.receive_some(_READ_BYTES))
        parser.receive_data(data)
        received += data
    return event if isinstance(event, h11.Request) else None, bytes(received)


async def _send(stream: trio.abc.Stream, response: Response, *, with_body: bool = True) -> None:
    writer = h11.Connection(h11.SERVER)
    phrase = HTTPStatus(response.status).phrase
    head = h11.Response(status_code=response.status, headers=[*response.headers], reason=phrase)
    await stream.send_all(writer.send(head) + (response.body if with_body else b""))


async def _accept(nursery: trio.Nursery, stream: trio.abc.Stream) -> WebSocketConnection:
    request = await wrap_server_stream(
        nursery, stream, max_message_size=limits.CLIENT_LINE, receive_buffer_size=_READ_BYTES
    )
    is_offered = SUBPROTOCOL in request.proposed_subprotocols
    return await request.accept(subprotocol=SUBPROTOCOL if is_offered else None)


class _Rewound(trio.abc.Stream):
    """A stream from its start again, since trio-websocket reads the handshake for itself."""

    def __init__(self, stream: trio.abc.Stream, received: bytes) -> None:
        self._stream = stream
        self._unread = received

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        if not self._unread:
            return await self._stream.receive_some(max_bytes)
        await trio.lowlevel.checkpoint()
        data = self._unread[:max_bytes]
        self._unread = self._unread[len(data) :]
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()
