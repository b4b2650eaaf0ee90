"""The message as a text frame, on a connection that is kept open.

A receiver that chooses the subprotocol `trio-swarm.ack` answers each with `{"ack": ID}`. For any
other, a ping follows the frame, and the pong shows that the frame was read.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn
from urllib.parse import urlsplit

import msgspec
import trio
from trio_websocket import ConnectionRejected, WebSocketConnection, wrap_client_stream

from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.relay.route import Endpoint
from trio_swarm.relay.transports import base, failures
from trio_swarm.system import clock
from trio_swarm.system.places import Places

# Some servers choose the first on offer whatever it is, so that one promises nothing.
PLAIN, ACKNOWLEDGING = "trio-swarm", "trio-swarm.ack"
KEEPALIVE_SECONDS = 30
_LONGEST_PAUSE = 30


class _Ack(msgspec.Struct):
    ack: str


@dataclass
class _Job:
    parcel: base.Parcel
    is_over: trio.Event = field(default_factory=trio.Event)
    error: base.DeliveryError | None = None


class WebSocket(base.Transport):
    def __init__(self, route: Endpoint, places: Places) -> None:
        super().__init__(route, places)
        self._job: _Job | None = None
        self._news = trio.Event()
        self._connection = trio.CancelScope()
        self._outage: base.DeliveryError | None = None
        """Set between one connection and the next try."""
        self._failures = 0

    async def send(self, parcel: base.Parcel) -> None:
        # Only a person cuts the pause short. Replays follow each reconnection, and would spin.
        if self._outage and not parcel.message.test:
            raise base.DeliveryError(self._outage.code, self._outage.message)
        job = self._job = _Job(parcel)
        self._news.set()
        try:
            await job.is_over.wait()
        finally:
            self._job = None
            if not job.is_over.is_set():
                self._connection.cancel()
        if job.error:
            raise job.error

    async def keep(
        self, on_lost: Callable[[SwarmError], None], on_back: Callable[[], None]
    ) -> None:
        on_open = None
        while True:
            self._outage, self._connection = None, trio.CancelScope()
            error = base.too_slow()
            try:
                with self._connection:
                    await self._converse(on_open)
            except Exception as caught:  # The library lets many kinds through.
                error = _explain(caught)
            self._outage, self._news, on_open = error, trio.Event(), on_back
            self._failures += 1
            if self._job and not self._job.is_over.is_set():
                self._job.error = error
                self._job.is_over.set()
            on_lost(error)
            pause = max(clock.backoff(self._failures, 1, _LONGEST_PAUSE), error.retry_after)
            with trio.move_on_after(pause):
                await self._news.wait()

    async def _converse(self, on_open: Callable[[], None] | None) -> None:
        url, token = urlsplit(self.route.url), self.route.token
        resource = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._connection.relative_deadline = base.ATTEMPT_SECONDS
        stream = await open_stream(url.hostname or "", url.port, is_secure=url.scheme == "wss")
        try:
            async with trio.open_nursery() as nursery:
                socket = await wrap_client_stream(
                    nursery,
                    stream,
                    url.netloc,
                    resource,
                    subprotocols=[PLAIN, ACKNOWLEDGING],
                    extra_headers=[(b"Authorization", f"Bearer {token}".encode())] if token else [],
                )
                self._connection.relative_deadline = float("inf")
                nursery.start_soon(self._listen, socket)
                nursery.start_soon(self._keep_alive, socket)
                if on_open:
                    on_open()
                await self._speak(socket)
        finally:
            await trio.aclose_forcefully(stream)

    async def _speak(self, socket: WebSocketConnection) -> NoReturn:
        while True:
            self._news = trio.Event()
            if (job := self._job) and not job.is_over.is_set():
                frame = msgspec.to_builtins(job.parcel.message) | {"id": job.parcel.id}
                await socket.send_message(codec.encode(frame).decode())
                if socket.subprotocol != ACKNOWLEDGING:
                    await socket.ping()
                    job.is_over.set()
            await self._news.wait()

    async def _listen(self, socket: WebSocketConnection) -> NoReturn:
        while True:
            frame = await socket.get_message()
            with contextlib.suppress(ValueError, RecursionError):
                id_ = msgspec.json.decode(frame, type=_Ack).ack
                if self._job and self._job.parcel.id == id_:
                    self._job.is_over.set()

    async def _keep_alive(self, socket: WebSocketConnection) -> NoReturn:
        while True:
            await trio.sleep(KEEPALIVE_SECONDS)
            with trio.fail_after(base.ATTEMPT_SECONDS):
                await socket.ping()
            self._failures = 0


async def open_stream(
    host: str, port: int | None, *, is_secure: bool
) -> trio.SocketStream | trio.SSLStream[trio.SocketStream]:
    if not is_secure:
        return await trio.open_tcp_stream(host, port or 80)
    stream = await trio.open_ssl_over_tcp_stream(host, port or 443, https_compatible=True)
    try:
        await stream.do_handshake()  # trio-websocket would hide why it failed.
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    return stream


def _explain(error: Exception) -> base.DeliveryError:
    for inner in failures.causes(error):
        if isinstance(inner, ConnectionRejected) and inner.status_code < 300:
            return base.DeliveryError(Code.RELAY_FAILED, "That URL is not a WebSocket's.")
        if isinstance(inner, ConnectionRejected):
            retry_after = dict(inner.headers).get(b"retry-after", b"").decode("latin-1")
            return failures.refusal(inner.status_code, retry_after)
        if isinstance(inner, trio.TooSlowError):
            return base.too_slow()
    return failures.breakdown(error)
