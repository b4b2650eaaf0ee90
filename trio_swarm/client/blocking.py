"""A small blocking client. Results and events are plain dicts."""

import contextlib
import math
import os
import select
import socket
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

from trio_swarm.client import autostart
from trio_swarm.client.encoding import request_line
from trio_swarm.client.retry import Retry
from trio_swarm.client.route import Route
from trio_swarm.client.silence import LOOK_SECONDS
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.system.places import Places

Json = dict[str, Any]


class BlockingClient:
    """One connection, for one thread.

    with BlockingClient() as swarm:
        agent = swarm.call("agent.spawn", cwd=os.getcwd(), prompt="Fix the tests")
        print(swarm.call_until_answered("turn.wait", agent=agent["id"])["result"])
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        start: autostart.Start = True,
        host: str | None = None,
        route: Route | None = None,
    ) -> None:
        """`host` is one from `swarm host add`. A `route` stands for both it and `home`."""
        self.route = route or Route(Places.find(home), host)
        self.places = self.route.places
        self.connections = 0
        """How many it has made. Subscriptions and attachments end with theirs."""
        self._may_start = start
        self._begin(self.route.connect(start))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()
        self._silence.close()

    def fileno(self) -> int:
        """Return the socket's descriptor, to `select` on once `next_event(0)` gives None.

        Call that every second meanwhile, to be told of a daemon that does not answer.
        """
        return self._socket.fileno()

    def reconnect(self) -> None:
        """Make a new connection. This starts a daemon that crashed, not one that was stopped."""
        self.close()
        for step in self.route.reconnect("after a crash" if self._may_start else False):
            if isinstance(step, float):
                time.sleep(step)
            else:
                self._begin(step)

    def recover(self, error: SwarmError, retry: Retry) -> None:
        """Pause and reconnect so that a request can be repeated, or raise `error` if it is not."""
        time.sleep(self.route.pause_after(error, retry))
        self.reconnect()

    def call(self, method: str, /, **params: Any) -> Any:
        self._calls += 1
        line = request_line(self._calls, method, self.route.complete(method, params))
        self._send(line)
        while True:
            while not self._replies:
                self._receive(math.inf, has_asked=True)
            reply = self._replies.popleft()
            if reply["id"] in (self._calls, None):  # Not the late reply to an interrupted call.
                break
        if error := reply.get("error"):
            raise SwarmError(error["data"]["code"], error["message"])
        return reply["result"]

    def call_until_answered(self, method: str, /, **params: Any) -> Any:
        """Call again after a crash or a dropped link: for reads, waits and calls with a `key`."""
        retry = Retry(self.route.patience)
        while True:
            try:
                return self.call(method, **params)
            except SwarmError as error:
                self.recover(error, retry)

    def next_event(self, timeout: float | None = None) -> Json | None:
        """The next event of any subscription, or None after `timeout` seconds."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self._events:
            if not self._receive(deadline, has_asked=False):
                return None
        return self._events.popleft()

    def follow(self, agent: str, after: int = 0) -> Iterator[Json]:
        """Every event past `after`, once each and through crashes, until the agent is removed."""
        feed = Feed(self, agent, after)
        while event := feed.next():
            yield event
            if event["type"] == "agent.removed":
                return

    def _begin(self, connection: socket.socket) -> None:
        self._socket = connection
        self._silence = self.route.silence_on(connection)
        self.connections += 1
        self._lines = LineSplitter()
        self._replies: deque[Json] = deque()
        self._events: deque[Json] = deque()
        self._calls = 0

    def _send(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                self._wait_for(select.POLLOUT, math.inf, has_asked=False)
                with contextlib.suppress(BlockingIOError):
                    rest = rest[self._socket.send(rest, socket.MSG_DONTWAIT) :]
        except OSError:
            raise self.route.lost() from None
        except SwarmError:
            self.close()  # The next request would be joined to half of this one.
            raise

    def _wait_for(self, readiness: int, deadline: float, *, has_asked: bool) -> bool:
        """Returns whether the socket became ready by the deadline."""
        if self._socket.fileno() < 0:
            raise self.route.lost()
        poller = select.poll()
        poller.register(self._socket, readiness)
        while not poller.poll(max(min(deadline - time.monotonic(), LOOK_SECONDS), 0) * 1000):
            self.route.check(self._silence, has_asked=has_asked)
            if time.monotonic() >= deadline:
                return False
        return True

    def _receive(self, deadline: float, *, has_asked: bool) -> bool:
        try:
            if not self._wait_for(select.POLLIN, deadline, has_asked=has_asked):
                return False
            data = self._socket.recv(256 * 1024)
        except OSError:
            data = b""
        if not data:
            raise self.route.lost()
        self._silence.reset()
        for message in map(self.route.decode, filter(None, self._lines.feed(data))):
            if "id" in message:
                self._replies.append(message)
            elif message["method"] == "event":
                self._events.append(message["params"]["event"])
        return True


class Feed:
    """One agent's events from a cursor, across connections. It takes all the client's events."""

    def __init__(self, client: BlockingClient, agent: str, after: int) -> None:
        self._client = client
        self._agent = agent
        self._after = after
        self._connection = 0

    def next(self, timeout: float | None = None) -> Json | None:
        client, retry = self._client, Retry(self._client.route.patience)
        while True:
            try:
                if self._connection != client.connections:
                    reply = client.call("events.subscribe", agent=self._agent, after=self._after)
                    self._agent, self._connection = reply["agents"][0]["id"], client.connections
                event = client.next_event(timeout)
            except SwarmError as error:
                client.recover(error, retry)
                continue
            if event is None:
                return None
            if event.get("agent") == self._agent and event["seq"] > self._after:
                self._after = event["seq"]
                return event
