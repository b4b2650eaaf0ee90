"""Bytes between standard input and output and a socket."""

import contextlib
import os
import select
import socket
import threading

from trio_swarm.client.route import Route
from trio_swarm.client.silence import LOOK_SECONDS

READ_BYTES = 256 * 1024


def join(peer: socket.socket, route: Route, at_end_of_input: int) -> None:
    """Until the peer hangs up, or nobody reads our output. `at_end_of_input` is a SHUT_ value."""
    threading.Thread(target=pass_input, args=(peer, at_end_of_input), daemon=True).start()
    poller = select.poll()
    poller.register(peer, select.POLLIN)
    if not os.isatty(1):
        poller.register(1, 0)  # An empty mask reports only that the reader has gone.
    with (
        contextlib.suppress(ConnectionError),
        contextlib.closing(route.silence_on(peer)) as silence,
    ):
        while 1 not in (ready := dict(poller.poll(LOOK_SECONDS * 1000))):
            if not ready:
                route.check(silence, has_asked=True)
            elif data := peer.recv(READ_BYTES):
                silence.reset()
                write_out(data)
            else:
                return


def pass_input(peer: socket.socket, at_end: int = socket.SHUT_WR) -> None:
    with contextlib.suppress(OSError):
        while select.select([0], [], []) and (data := os.read(0, READ_BYTES)):
            peer.sendall(data)
    with contextlib.suppress(OSError):
        peer.shutdown(at_end)


def write_out(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:  # Whoever gave us this descriptor made it so.
            select.select([], [1], [])
