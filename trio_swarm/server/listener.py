"""Accept clients, each inside its own error boundary."""

import logging
import socket

import trio

from trio_swarm.server.call import Services
from trio_swarm.server.connection import serve_connection
from trio_swarm.system import sockets

logger = logging.getLogger(__name__)


async def serve_clients(listener: socket.socket, services: Services) -> None:
    async def serve(stream: trio.SocketStream) -> None:
        try:
            if sockets.is_own_user(stream):
                await serve_connection(stream, services)
        except Exception:
            logger.exception("a connection failed")

    await trio.serve_listeners(
        serve, [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
    )
