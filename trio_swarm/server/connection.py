"""Serve one client: read its lines, carry out its requests, and send the replies.

Requests take effect in the order sent, so one task at a time takes them from the socket. A handler
that is about to wait calls `step_aside`. It then keeps its task, and a new task takes the requests
behind it. A client that hangs up still has every request that it sent carried out.
"""

import functools
import logging
from collections import deque
from collections.abc import Callable
from typing import Any

import trio

from trio_swarm.agents import Agent, Attachments, authority
from trio_swarm.protocol import limits, method_errors, rpc
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.server import parsing
from trio_swarm.server.call import Call, Services
from trio_swarm.server.handlers import HANDLERS
from trio_swarm.server.outbox import Outbox
from trio_swarm.server.subscriptions import Subscriptions
from trio_swarm.system import files, processes, sockets

logger = logging.getLogger(__name__)

UNDECLARED_ERROR = "answered with an error that it does not declare"
"""The words of the warning, for which tests search the log."""


class LineReplies:
    """The replies that one line is owed, which go out together."""

    def __init__(self, count: int, is_batch: bool) -> None:
        self.unanswered = count
        self.is_batch = is_batch
        self._encoded: list[bytes] = []
        self._size = 0
        self.after_reply: list[Callable[[], None]] = []

    def add(self, request: rpc.Id, reply: bytes) -> None:
        if self._encoded and self._size + len(reply) > limits.CLIENT_LINE:
            most = f"A batch's replies may have {limits.CLIENT_LINE // limits.MIB} MiB."
            left_out = f"{most} This request was carried out, but its reply is left out."
            reply = rpc.failure(request, SwarmError(Code.TOO_LARGE, left_out))
        self._size += len(reply)
        self._encoded.append(reply)

    def line(self) -> bytes:
        joined = b",".join(self._encoded)
        return (b"[%s]\n" if self.is_batch else b"%s\n") % joined if joined else b""


async def serve_connection(stream: trio.SocketStream, services: Services) -> None:
    async with stream, trio.open_nursery() as nursery:
        await Connection(stream, services, nursery).serve()
        nursery.cancel_scope.cancel()


class Connection:
    def __init__(
        self, stream: trio.SocketStream, services: Services, nursery: trio.Nursery
    ) -> None:
        self._stream = stream
        self._peer = sockets.peer_pid(stream)
        self._services = services
        self._nursery = nursery
        self._outbox = Outbox(stream)
        self._attachments = Attachments(services.roster.context)
        self._subscriptions = Subscriptions(
            services.roster, services.broadcast, self._outbox, nursery
        )
        self._splitter = LineSplitter(limits.CLIENT_LINE)
        self._lines: deque[bytes | None] = deque()
        self._requests: deque[tuple[Any, LineReplies]] = deque()
        self._is_at_end = False
        self._all_taken = trio.Event()
        self._answered = trio.lowlevel.ParkingLot()
        self._unanswered: set[trio.CancelScope] = set()
        self._is_watching_for_hangup = self._has_hung_up = False

    async def serve(self) -> None:
        self._nursery.start_soon(self._write)
        self._nursery.start_soon(self._take_requests)
        try:
            await self._all_taken.wait()
            self._attachments.drop()
            if self._has_hung_up:
                return
            # The client has only finished writing. It is owed its replies, and its events.
            if self._unanswered or self._subscriptions.open:
                self._watch_for_hangup()
            while self._unanswered:
                await self._answered.park()
            if self._subscriptions.open:
                await trio.sleep_forever()
            await self._outbox.flush()
        finally:
            self._attachments.drop()
            self._subscriptions.clear()

    def _caller(self) -> Agent | None:
        return authority.owner_of(self._services.roster, self._owner)

    @functools.cached_property
    def _owner(self) -> str | None:
        return processes.owner_of(self._peer) if self._peer else None

    async def _write(self) -> None:
        await self._outbox.run()
        # Reading goes on to the end of what has arrived, so that a request is carried out even
        # if its sender never waited for the reply.
        sockets.hang_up(self._stream)

    def _watch_for_hangup(self) -> None:
        """Start a task that notices a hang-up, for the times when no read would show one."""
        if not self._is_watching_for_hangup:
            self._is_watching_for_hangup = True
            self._nursery.start_soon(self._notice_hangup)

    async def _notice_hangup(self) -> None:
        await sockets.wait_for_hangup(self._stream)
        self._has_hung_up = True
        self._answered.unpark_all()
        if self._all_taken.is_set():
            self._nursery.cancel_scope.cancel()

    async def _take_requests(self) -> None:
        """Carry out requests in order, until the input ends or a handler steps aside."""
        is_taking = True

        def step_aside() -> None:
            nonlocal is_taking
            if is_taking:
                is_taking = False
                self._nursery.start_soon(self._take_requests)

        # Only a request that waits is ever cancelled, and that one is its task's last. A scope for
        # each request would slow every round trip.
        with trio.CancelScope() as scope:
            while is_taking:
                if not await self._find_request():
                    return self._all_taken.set()
                await self._answer(*self._requests.popleft(), step_aside, scope)
        return None

    async def _find_request(self) -> bool:
        """Read until there is a request to carry out. Returns False at the end of the input."""
        if self._lines or self._requests:
            await trio.lowlevel.checkpoint()  # Other connections get their turn.
        while not self._requests:
            if self._lines:
                await self._outbox.wait_for_room()
                self._parse_line(self._lines.popleft())
            elif self._is_at_end:
                return False
            elif data := await sockets.receive(self._stream):
                self._lines += self._splitter.feed(data)
            else:
                self._lines.append(self._splitter.finish())
                self._is_at_end = True
        await self._wait_while_too_many_wait()
        return True

    async def _wait_while_too_many_wait(self) -> None:
        while len(self._unanswered) >= limits.WAITING_REQUESTS:
            self._watch_for_hangup()
            if self._has_hung_up:
                # Only the waits are given up. The requests behind them must still take effect.
                for wait in self._unanswered:
                    wait.cancel()
            await self._answered.park()

    def _parse_line(self, line: bytes | None) -> None:
        try:
            messages, is_batch = parsing.parse(line)
        except SwarmError as error:
            self._outbox.put(rpc.failure(None, error) + b"\n")
            return
        replies = LineReplies(len(messages), is_batch)
        self._requests += [(message, replies) for message in messages]

    async def _answer(
        self,
        message: Any,
        replies: LineReplies,
        step_aside: Callable[[], None],
        scope: trio.CancelScope,
    ) -> None:
        self._unanswered.add(scope)
        services = self._services
        call = Call(
            services,
            self._attachments,
            self._subscriptions,
            step_aside,
            replies.after_reply,
            self._outbox.wait_for_room,
            self._caller,
        )
        try:
            if reply := await _dispatch(message, call):
                replies.add(rpc.id_of(message), reply)
        finally:
            replies.unanswered -= 1
            if not replies.unanswered:
                self._outbox.put(replies.line())
                for action in replies.after_reply:
                    action()
            self._unanswered.remove(scope)
            if self._answered:
                self._answered.unpark_all()


async def _dispatch(message: Any, call: Call) -> bytes | None:
    """Run a request's handler. Returns the reply, or None for a notification."""
    request, places = rpc.id_of(message), call.roster.context.places
    try:
        rpc.check_envelope(message)
    except SwarmError as error:
        return rpc.failure(request, error)
    try:
        asked = rpc.parse_call(message)
        call.services.check_folder()
        reply = rpc.success(request, await HANDLERS[type(asked)](call, asked))
    except SwarmError as error:
        _warn_if_undeclared(message["method"], error)
        reply = rpc.failure(request, error)
    except OSError as error:
        logger.warning("%s: %s", message["method"], error)
        reply = rpc.failure(request, files.explain(error, places.state))
    except Exception as error:
        logger.exception("%s failed", message["method"])
        bug = f"The daemon failed with {type(error).__name__}. See {places.log}."
        reply = rpc.failure(request, SwarmError(Code.INTERNAL_ERROR, bug))
    return reply if "id" in message else None


def _warn_if_undeclared(method: str, error: SwarmError) -> None:
    """Only warn, since the true error serves the client better than one that fits the schema."""
    declared = method_errors.BY_METHOD.get(method)
    if declared is not None and error.code not in declared:
        logger.warning("%s %s: %s", method, UNDECLARED_ERROR, error.code)
