"""One WebSocket joined to one connection to the daemon. A frame is a line.

Neither outlives the other, so a client knows when its subscriptions are gone.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection

from trio_swarm.client import SwarmError, autostart
from trio_swarm.client.route import Route
from trio_swarm.client.silence import LOOK_SECONDS, Silence
from trio_swarm.frontends.web import page_methods
from trio_swarm.frontends.web.page_methods import PageCall
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.system.places import Places

PING_SECONDS = 20
PONG_SECONDS = 60

_CLOSE_SECONDS = 5
_OWN_CALLS_AT_ONCE = 4
_OWN_CALLS_WAITING = 16
_READ_BYTES = 256 * 1024


class Farewell(NamedTuple):
    code: int
    reason: str


_TRY_LATER = 1013
_DAEMON_LOST = Farewell(1012, autostart.lost().message)
_TOKEN_REPLACED = Farewell(1008, "The token was replaced.")
_SILENT = Farewell(1011, "A ping was not answered.")


async def serve_socket(
    socket: WebSocketConnection, places: Places, is_welcome: Callable[[], bool]
) -> None:
    route = Route(places)
    own_calls, to_answer = trio.open_memory_channel[PageCall](_OWN_CALLS_WAITING)
    try:
        found = await trio.to_thread.run_sync(route.connect, "after a crash")
    except SwarmError as error:
        farewell: Farewell | None = Farewell(_TRY_LATER, error.message)
    else:
        with contextlib.closing(route.silence_on(found)) as silence:
            async with trio.SocketStream(trio.socket.from_stdlib_socket(found)) as daemon:
                farewell = await _first_to_end(
                    lambda: _pass_requests(socket, daemon, route, own_calls, is_welcome),
                    # Several, so that a slow digest does not hold up a transcript.
                    *[lambda: _answer_own_calls(to_answer, socket)] * _OWN_CALLS_AT_ONCE,
                    lambda: _pass_replies(daemon, socket, is_welcome),
                    lambda: keep_alive(socket),
                    lambda: _watch_daemon(route, silence),
                )
    if farewell is not None:
        with trio.move_on_after(_CLOSE_SECONDS):
            await socket.aclose(*farewell)


async def keep_alive(socket: WebSocketConnection) -> Farewell:
    """A phone that leaves the network says nothing, and proxies drop a quiet connection."""
    while True:
        await trio.sleep(PING_SECONDS)
        with trio.move_on_after(PONG_SECONDS) as patience:
            await socket.ping()
        if patience.cancelled_caught:
            return _SILENT


async def _watch_daemon(route: Route, silence: Silence) -> Farewell:
    """Return once the daemon does not answer."""
    try:
        while True:
            await trio.sleep(LOOK_SECONDS)
            route.check(silence, has_asked=False)
    except SwarmError as error:
        return Farewell(_TRY_LATER, error.message)


async def _pass_requests(
    socket: WebSocketConnection,
    daemon: trio.SocketStream,
    route: Route,
    own_calls: trio.MemorySendChannel[PageCall],
    is_welcome: Callable[[], bool],
) -> Farewell:
    while True:
        message = await socket.get_message()
        if not is_welcome():
            return _TOKEN_REPLACED
        data = message.encode() if isinstance(message, str) else message
        if (call := page_methods.page_call(data)) and call.method in page_methods.ANSWERED_HERE:
            await own_calls.send(call)
            continue
        data = page_methods.with_login(call, route) if call else data
        try:
            # To JSON a tab is what a newline is: space between values, and an error in a string.
            await daemon.send_all(data.replace(b"\n", b"\t") + b"\n")
        except trio.BrokenResourceError:
            return _DAEMON_LOST


async def _answer_own_calls(
    calls: trio.MemoryReceiveChannel[PageCall], socket: WebSocketConnection
) -> Farewell:
    while True:
        await socket.send_message(await page_methods.answer(await calls.receive()))


async def _pass_replies(
    daemon: trio.SocketStream, socket: WebSocketConnection, is_welcome: Callable[[], bool]
) -> Farewell:
    lines = LineSplitter()
    with contextlib.suppress(trio.BrokenResourceError):
        while data := await daemon.receive_some(_READ_BYTES):
            if not is_welcome():
                return _TOKEN_REPLACED
            for line in filter(None, lines.feed(data)):
                await socket.send_message(line.decode(errors="replace"))
    return _DAEMON_LOST


async def _first_to_end(*duties: Callable[[], Awaitable[Farewell]]) -> Farewell | None:
    """None if it was the client that hung up."""
    farewells: list[Farewell] = []

    async def run(duty: Callable[[], Awaitable[Farewell]]) -> None:
        with contextlib.suppress(ConnectionClosed):
            farewells.append(await duty())
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for duty in duties:
            nursery.start_soon(run, duty)
    return farewells[0] if farewells else None
