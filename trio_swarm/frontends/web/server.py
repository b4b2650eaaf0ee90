"""Listen, and serve each connection inside its own error boundary."""

import errno
import ipaddress
import logging
import signal
import traceback
from collections.abc import Callable

import trio
from trio_websocket import WebSocketConnection

from trio_swarm.client import SwarmError
from trio_swarm.client.route import Route
from trio_swarm.frontends.web import bridge
from trio_swarm.frontends.web.connection import serve_connection
from trio_swarm.frontends.web.hosts import Address, Hosts, as_name
from trio_swarm.frontends.web.routes import Routes
from trio_swarm.frontends.web.token_file import Access, TokenFile
from trio_swarm.protocol.errors import Code
from trio_swarm.system.places import Places

logger = logging.getLogger(__name__)


async def serve(
    places: Places, ip: str, port: int, allowed: list[Address], announce: Callable[[Access], None]
) -> None:
    """Until SIGINT or SIGTERM."""
    token_file = TokenFile(places)
    routes = Routes(Hosts(allowed), token_file, Route(places).host)

    async def serve_socket(socket: WebSocketConnection, token: str) -> None:
        await bridge.serve_socket(socket, places, lambda: token_file.accepts(token))

    async def serve_safely(stream: trio.SocketStream) -> None:
        try:
            await serve_connection(stream, stream.socket.getsockname()[0], routes, serve_socket)
        except Exception as error:
            logger.warning("A connection ended with %s.", _without_its_text(error))

    async with await _listen(ip, port) as listener:
        (await trio.to_thread.run_sync(Route(places).connect, True)).close()
        port = listener.socket.getsockname()[1]
        addresses = dict.fromkeys(one.url(port) for one in (_own(ip), *allowed))
        access = token_file.update(addresses=list(addresses))
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            announce(access)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.serve_listeners, serve_safely, [listener])
                await anext(signals)
                nursery.cancel_scope.cancel()


async def _listen(ip: str, port: int) -> trio.SocketListener:
    try:
        (listener,) = await trio.open_tcp_listeners(port, host=ip)
    except OSError as error:
        cures = {
            errno.EADDRINUSE: "If that is `swarm web`, `swarm web --link` prints its link. "
            "If not, choose another --port.",
            errno.EADDRNOTAVAIL: "Give --bind an address of this machine.",
            errno.EACCES: "Choose a --port above 1023.",
        }
        cause = f"Cannot listen on {as_name(ip)}:{port}: {error.strerror}."
        cure = cures.get(error.errno or 0, "")
        raise SwarmError(Code.SYSTEM_ERROR, f"{cause} {cure}".strip()) from None
    return listener


def _own(ip: str) -> Address:
    if (address := ipaddress.ip_address(ip)).is_unspecified:
        ip = "127.0.0.1" if address.version == 4 else "::1"
    return Address(None, as_name(ip), None, "")


def _without_its_text(error: BaseException) -> str:
    """The text may quote a header, and so the token."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}"
