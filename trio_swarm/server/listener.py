"""Accept clients, each inside its own error boundary."""

import logging
import socket

import trio

from trio_swarm.protocol import rpc
from trio_swarm.server.call import Services
from trio_swarm.server.connection import serve_connection
from trio_swarm.system import files, open_files, sockets

logger = logging.getLogger(__name__)

_REFUSAL_SECONDS = 1


async def serve_clients(listener: socket.socket, services: Services) -> None:
    async def serve(stream: trio.SocketStream) -> None:
        try:
            if sockets.is_own_user(stream) and await _has_room(stream):
                await serve_connection(stream, services)
        except Exception:
            logger.exception("a connection failed")

    await trio.serve_listeners(
        serve, [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
    )


async def _has_room(stream: trio.SocketStream) -> bool:
    try:
        open_files.check_spare_files(open_files.SPARE_FOR_A_CLIENT)
    except OSError as error:
        sockets.send_now(stream, rpc.failure(None, files.explain(error, "")) + b"\n")
        with trio.move_on_after(_REFUSAL_SECONDS):
            await sockets.receive(stream)  # A client whose request is not taken reads no reply.
        return False
    return True
