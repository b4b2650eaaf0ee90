"""The Trio client. A method's struct goes in, and its typed result comes out."""

import contextlib
import functools
import itertools
import math
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Self, TypeVar, cast

import msgspec
import trio

from trio_swarm.client import autostart
from trio_swarm.client.encoding import request_line
from trio_swarm.client.retry import Retry
from trio_swarm.client.route import Route
from trio_swarm.client.silence import LOOK_SECONDS
from trio_swarm.protocol import events, methods, news
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.protocol.records import Agent
from trio_swarm.system.places import Places

_R = TypeVar("_R")


@contextlib.asynccontextmanager
async def open_client(
    home: str | os.PathLike[str] | None = None, *, start: bool = True, host: str | None = None
) -> AsyncIterator["Client"]:
    """Connect, starting the daemon unless told not to. `host` is one from `swarm host add`.

    async with open_client() as swarm:
        agent = await swarm.call(Spawn(cwd=os.getcwd(), prompt="Fix the tests"))
        turn = await swarm.call_until_answered(WaitTurn(agent.id))
    """
    client = Client(Places.find(home), start, host)
    try:
        await client._connection(start)
        yield client
    finally:
        await client.aclose()


class Client:
    """Any number of tasks may call at once. A lost connection is replaced at the next call."""

    def __init__(self, places: Places, may_start: bool, host: str | None = None) -> None:
        self.places = places
        self.route = Route(places, host)
        self._restart: autostart.Start = may_start and "after a crash"
        self._current: _Connection | None = None
        self._connecting = trio.Lock()
        self._is_closed = False

    async def call(self, method: methods.Method[_R]) -> _R:
        return await (await self._connection(self._restart)).call(method)

    async def call_until_answered(self, method: methods.Method[_R]) -> _R:
        """Call again after a crash or a dropped link: for reads, waits and calls with a `key`."""
        retry = Retry(self.route.patience)
        while True:
            try:
                return await self.call(method)
            except SwarmError as error:
                await trio.sleep(self.route.pause_after(error, retry))

    @contextlib.asynccontextmanager
    async def subscribe(
        self,
        agent: str | None = None,
        *,
        after: int | None = None,
        types: Sequence[str] | None = None,
    ) -> AsyncIterator["Subscription"]:
        """Events, on a connection of their own, so that reading them slowly delays no call."""
        asked = methods.Subscribe(agent, after, None if types is None else tuple(types))
        subscription = Subscription(self.route, self._restart, asked)
        try:
            await subscription._open()
            yield subscription
        finally:
            await subscription.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        if self._current is not None:
            await self._current.aclose()

    async def _connection(self, start: autostart.Start) -> "_Connection":
        async with self._connecting:
            if self._is_closed:
                raise trio.ClosedResourceError
            if self._current is None or self._current.is_lost:
                await _close(self._current)
                self._current = await _Connection.open(self.route, start)
            return self._current


class Subscription:
    """An async iterator of events. Kinds that this version does not know are passed over.

    One agent's goes on from its last `seq` after a crash, and ends when the agent is removed. One
    for all agents has no cursor, so it raises CONNECTION_LOST: subscribe again for fresh `agents`.
    """

    def __init__(self, route: Route, start: autostart.Start, asked: methods.Subscribe) -> None:
        self.agents: list[Agent] = []
        """As they were at the instant of subscribing."""
        self.snapshot = methods.Subscribed("", [])
        """The whole reply, which has the jobs and the like as well."""
        self._route, self._start, self._asked = route, start, asked
        self._connection: _Connection | None = None
        self._has_ended = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> events.Event | news.News:
        retry = Retry(self._route.patience)
        while not self._has_ended:
            try:
                if self._connection is None:
                    await self._open()
                assert self._connection is not None
                found = await self._connection.next_event()
            except SwarmError as error:
                if self._asked.agent is None:
                    raise
                pause = self._route.pause_after(error, retry)
                await self.aclose()
                await trio.sleep(pause)
                continue
            if self._asked.agent is not None:
                self._asked.after = found["seq"]
                self._has_ended = found["type"] == "agent.removed"
            if kind := events.TYPES.get(found["type"]) or news.TYPES.get(found["type"]):
                event: events.Event | news.News = msgspec.convert(found, cast(Any, kind))
                return event
        raise StopAsyncIteration

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        await _close(connection)

    async def _open(self) -> None:
        connection = await _Connection.open(self._route, self._start)
        try:
            self.snapshot = await connection.call(self._asked)
            self.agents = self.snapshot.agents
        except BaseException:
            await connection.aclose()
            raise
        self._connection = connection
        if self._asked.agent is not None:
            self._asked.agent = self.agents[0].id
            if self._asked.after is None:
                self._asked.after = self.agents[0].last_seq


class _Connection:
    """One socket. It has no task of its own: whichever caller is waiting reads for all."""

    def __init__(self, connection: socket.socket, route: Route) -> None:
        self.is_lost = False
        self._route = route
        self._decode = route.decode if route.host else msgspec.json.decode
        self._silence = route.silence_on(connection)
        self._stream = trio.SocketStream(trio.socket.from_stdlib_socket(connection))
        self._lines = LineSplitter()
        self._ids = itertools.count(1)
        self._replies: dict[int, dict[str, Any] | None] = {}
        self._events: list[dict[str, Any]] = []
        self._writing = trio.Lock()
        self._unsent = bytearray()
        self._reading: trio.Event | None = None

    @classmethod
    async def open(cls, route: Route, start: autostart.Start) -> Self:
        steps = route.reconnect(start)
        while True:
            step = await trio.to_thread.run_sync(steps.__next__)
            if not isinstance(step, float):
                return cls(step, route)
            await trio.sleep(step)

    async def call(self, method: methods.Method[_R]) -> _R:
        number = next(self._ids)
        params = self._route.complete(method.method, _params(method))
        line = request_line(number, method.method, params)
        self._replies[number] = None
        try:
            await self._send(line)
            while (reply := self._replies[number]) is None:
                await self._receive()
        finally:
            del self._replies[number]
        if error := reply.get("error"):
            raise SwarmError(error["data"]["code"], error["message"])
        if isinstance(method, methods.ReadEvents):
            page = reply["result"]
            page["events"] = [event for event in page["events"] if event["type"] in events.TYPES]
        result: _R = msgspec.convert(reply["result"], method.reply_type())
        return result

    async def next_event(self) -> dict[str, Any]:
        await trio.lowlevel.checkpoint()
        while not self._events:
            await self._receive()
        return self._events.pop(0)

    async def aclose(self) -> None:
        self.is_lost = True
        self._silence.close()
        await trio.aclose_forcefully(self._stream)

    async def _while_answering(self, operation: Callable[[], Awaitable[_R]]) -> _R:
        """Wait for an operation on the socket, which loses nothing by being cancelled."""
        while True:
            with trio.move_on_after(LOOK_SECONDS):
                return await operation()
            self._route.check(self._silence, has_asked=bool(self._replies))

    async def _send(self, line: bytes) -> None:
        """Write a line, after the rest of any that a cancelled caller left half written."""
        async with self._writing:
            self._unsent += line
            try:
                while self._unsent:
                    send = functools.partial(self._stream.socket.send, self._unsent[:262144])
                    del self._unsent[: await self._while_answering(send)]
            except (OSError, trio.ClosedResourceError):
                self.is_lost = True
                raise self._route.lost() from None

    async def _receive(self) -> None:
        if self._reading is not None:
            return await self._reading.wait()
        self._reading = trio.Event()
        try:
            data = await self._while_answering(lambda: self._stream.receive_some(262144))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            data = b""
        finally:
            self._reading.set()
            self._reading = None
        if not data:
            self.is_lost = True
            raise self._route.lost()
        self._silence.reset()
        for message in map(self._decode, filter(None, self._lines.feed(data))):
            if message.get("id") in self._replies:
                self._replies[message["id"]] = message
            elif message.get("method") == "event":
                self._events.append(message["params"]["event"])
        return None


def _params(method: methods.Method[Any]) -> dict[str, Any]:
    params: dict[str, Any] = msgspec.to_builtins(method)
    return {name: value for name, value in params.items() if value != math.inf}


async def _close(connection: _Connection | None) -> None:
    if connection is not None:
        await connection.aclose()
