"""Queue what is to be written to one client, so that a slow client holds up nobody else.

Data goes straight to the socket if it can, and otherwise to the connection's writer task. The queue
is bounded in two ways. A reply is made only when there is room for it. An event cannot wait, so a
client that leaves too many unread is dropped.
"""

import trio

from trio_swarm.protocol import limits
from trio_swarm.system import sockets


class Outbox:
    def __init__(self, stream: trio.SocketStream) -> None:
        self.closed = trio.Event()
        self._stream = stream
        self._chunks: list[bytes] = []
        self._size = 0
        self._event_bytes = 0
        self._is_writing = False
        self._filled = trio.Event()
        self._emptied = trio.Event()
        self._writer = trio.CancelScope()

    def put(self, data: bytes) -> None:
        if self.closed.is_set():
            return
        if not (self._chunks or self._is_writing):
            data, self._event_bytes = sockets.send_now(self._stream, data), 0
        if data:
            self._chunks.append(data)
            self._size += len(data)
            self._filled.set()

    def put_events(self, data: bytes) -> None:
        if self._event_bytes > limits.UNREAD_BYTES:
            self.close()
        size = self._size
        self.put(data)
        self._event_bytes += self._size - size

    async def wait_for_room(self) -> None:
        while self._size > limits.PAGE_BYTES:
            await self._emptied.wait()

    async def flush(self) -> None:
        while (self._chunks or self._is_writing) and not self.closed.is_set():
            await self._emptied.wait()

    async def wait_until_writable(self) -> None:
        """Wait until the kernel has room, so that what is put next need not be kept here."""
        if not self.closed.is_set():
            self._chunks.append(b"")  # Only the writer's task may wait on the socket.
            self._filled.set()
            await self.flush()

    def close(self) -> None:
        self._chunks, self._size = [], 0
        self.closed.set()
        self._emptied.set()
        self._writer.cancel()

    async def run(self) -> None:
        with self._writer:
            while True:
                await self._filled.wait()
                data, self._filled = b"".join(self._chunks), trio.Event()
                self._chunks, self._size, self._event_bytes = [], 0, 0
                self._is_writing = True
                try:
                    if data:
                        await self._stream.send_all(data)
                    else:
                        await self._stream.wait_send_all_might_not_block()
                except (trio.BrokenResourceError, trio.ClosedResourceError):
                    return self.close()
                data, self._is_writing = b"", False
                self._emptied.set()
                self._emptied = trio.Event()
