"""The daemon's connection to a living keeper."""

from collections.abc import Callable
from typing import Annotated

import msgspec
import trio

from trio_swarm.keeper import program
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import sockets

_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]

_SEND_SECONDS = 1


class _Version(msgspec.Struct):
    protocol: int


class Greeting(_Version):
    accepted: _Number = 0
    keeper: _Number = 0
    engine: _Number = 0
    ending: bool = False
    spooled: Annotated[int, msgspec.Meta(ge=0, lt=2**50)] | None = None
    cut: bool = False
    time: float | None = None


class Link:
    """A connection whose sends never wait for long, so that a stuck keeper stalls no timer."""

    def __init__(self, stream: trio.SocketStream, greeting: Greeting) -> None:
        self.greeting = greeting
        self.delivered = greeting.accepted
        self.ending = greeting.ending
        self.closed = self.is_stalled = False
        self._stream = stream
        self._unsent = bytearray()
        self._to_send, self._sent = trio.Event(), trio.Event()

    def send_input(self, frame: str) -> None:
        self.delivered += 1
        self._send(program.INPUT, self.delivered, frame.encode() + b"\n")

    def seen(self, offset: int) -> None:
        self._send(program.SEEN, offset)

    def release(self, offset: int) -> None:
        self._send(program.RELEASE, offset)

    def idle(self, offset: int, orphan_grace: float) -> None:
        self._send(program.IDLE, offset, str(orphan_grace).encode())

    async def call_off_idle(self, offset: int) -> None:
        """Take back `idle`. Returns when the keeper will hear that even if the daemon dies."""
        self._sent = trio.Event()
        self._send(program.IDLE, offset, b"never")
        with trio.move_on_after(_SEND_SECONDS):
            await self._sent.wait()

    def end(self) -> None:
        self.ending = True
        self._send(program.END, 0)

    async def close(self) -> None:
        """Close a link on which `run` is not going to be called."""
        await self._stream.aclose()

    async def run(self, on_news: Callable[[], None]) -> None:
        """Carry traffic until the keeper closes. `on_news` hears of output, and of the close."""
        try:
            async with self._stream, trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                while news := await sockets.receive(self._stream):
                    self.ending |= program.ENDING in news
                    self.is_stalled = news.endswith(program.STALLED)
                    on_news()
                nursery.cancel_scope.cancel()
        finally:
            self.closed = self.ending = True
            on_news()

    def _send(self, kind: bytes, number: int, payload: bytes = b"") -> None:
        self._unsent += program.HEADER.pack(kind, number, len(payload)) + payload
        self._to_send.set()

    async def _write(self) -> None:
        while True:
            await self._to_send.wait()
            data, self._unsent, self._to_send = self._unsent, bytearray(), trio.Event()
            try:
                await self._stream.send_all(data)
            except trio.BrokenResourceError:
                return
            if not self._unsent:
                self._sent.set()


async def greet(stream: trio.SocketStream) -> Link | None:
    """Read the greeting. None if the keeper closed first or is garbled: both are no answer."""
    received = b""
    while b"\n" not in received:
        if not (data := await sockets.receive(stream)):
            return None
        received += data
    line, _, news = received.partition(b"\n")
    try:
        if msgspec.json.decode(line, type=_Version).protocol > program.PROTOCOL:
            newer = "Its keeper was started by a newer trio-swarm. Upgrade, and restart the daemon."
            raise SwarmError(Code.NEWER_FORMAT, newer)
        greeting = msgspec.json.decode(line, type=Greeting)
    except (ValueError, RecursionError):
        return None
    greeting.ending |= program.ENDING in news
    return Link(stream, greeting)
