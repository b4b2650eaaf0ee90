"""The threads that listen to one host. Textual runs on asyncio, so each has a blocking client."""

import contextlib
import select
import socket
import threading
import time
from collections.abc import Callable
from typing import Protocol

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.retry import Retry
from trio_swarm.client.route import HOST_FAILURES
from trio_swarm.client.silence import LOOK_SECONDS
from trio_swarm.frontends.top.records import EVENT_TYPES, Host, Key
from trio_swarm.frontends.top.transcript_tail import Piece, TranscriptTail
from trio_swarm.protocol.errors import Code, SwarmError

Connect = Callable[[], BlockingClient]

_HISTORY_PAGES, _HISTORY_CHARACTERS = 5, 1_000_000
# A flood gets so much of the interpreter, and then leaves it to the keyboard for so long.
_READ_SECONDS, _REST_SECONDS = 0.01, 0.04
_MEASURE_SECONDS = 2.0
_TOLD_BY_THE_WATCHER = (
    Code.CONNECTION_LOST,
    Code.DAEMON_NOT_RUNNING,
    Code.DAEMON_NOT_ANSWERING,
    Code.AGENT_NOT_FOUND,
    *HOST_FAILURES,
)


class Listener(Protocol):
    """It is called from these threads."""

    def connected(self, host: Host, subscribed: Json, problems: list[Json]) -> None: ...
    def disconnected(self, host: Host, error: SwarmError) -> None: ...
    def heard(self, host: Host, event: Json) -> None: ...
    def told(self, key: Key, entries: tuple[Piece, ...]) -> None: ...
    def measured(self, host: Host, footprints: list[Json]) -> None: ...


class DaemonLink(threading.Thread):
    """Keeps one connection, and makes it again whenever it is lost."""

    def __init__(self, host: Host, connect: Connect, listener: Listener) -> None:
        super().__init__(daemon=True)
        self.host, self.listener = host, listener
        self._connect = connect
        self._closing = threading.Event()
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)

    def has_work(self) -> bool:
        return True

    def serve(self, client: BlockingClient) -> None:
        raise NotImplementedError

    def failed(self, error: SwarmError) -> None:
        """The watcher reports a lost daemon for them all."""

    def close(self) -> None:
        self._closing.set()
        self._rope.close()

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # It has been woken already, or has ended.
            self._rope.send(b".")

    def wait(self, client: BlockingClient | None = None, timeout: float | None = None) -> None:
        """Until it is woken, or the daemon says something."""
        poller = select.poll()
        for source in (self._bell, client) if client else (self._bell,):
            poller.register(source, select.POLLIN)
        if self._bell.fileno() in dict(poller.poll(timeout and timeout * 1000)):
            self._bell.recv(4096)

    def run(self) -> None:
        client, retry = None, Retry()
        with self._bell, contextlib.ExitStack() as stack:
            while not self._closing.is_set():
                if not self.has_work():
                    self.wait()
                    continue
                connected_at = None
                try:
                    if client is None:
                        client = stack.enter_context(self._connect())
                    else:
                        client.reconnect()  # Unlike a new client, it leaves a stopped daemon so.
                    connected_at = time.monotonic()
                    self.serve(client)
                except Exception as raised:  # A thread that died would leave a false picture.
                    unforeseen = SwarmError(Code.INTERNAL_ERROR, f"Trying again after {raised!r}")
                    self.failed(error := raised if isinstance(raised, SwarmError) else unforeseen)
                    lasted = time.monotonic() - connected_at if connected_at else 0
                    self.wait(timeout=retry.after_failure(error.code, lasted))


class AgentWatcher(DaemonLink):
    """Every agent's and job's record, and none of their output."""

    def serve(self, client: BlockingClient) -> None:
        subscribed = client.call("events.subscribe", types=EVENT_TYPES)
        self.listener.connected(self.host, subscribed, client.call("daemon.info")["problems"])
        while not self._closing.is_set():
            if event := client.next_event(0):
                self.listener.heard(self.host, event)
            else:
                self.wait(client, LOOK_SECONDS)  # So that a silent daemon is noticed.

    def failed(self, error: SwarmError) -> None:
        self.listener.disconnected(self.host, error)


class TranscriptFollower(DaemonLink):
    """The transcript of one agent at a time."""

    _wanted: tuple[Key, TranscriptTail] | None = None

    def follow(self, key: Key | None, *, is_markdown: bool = True) -> None:
        self._wanted = key and (key, TranscriptTail(is_markdown=is_markdown))
        self.wake()

    def has_work(self) -> bool:
        return self._wanted is not None

    def failed(self, error: SwarmError) -> None:
        if (wanted := self._wanted) and error.code not in _TOLD_BY_THE_WATCHER:
            trouble = Piece(2**63, "remark", f"✗ {error.message}", "failed")
            self.listener.told(wanted[0], (*wanted[1].entries(), trouble))

    def serve(self, client: BlockingClient) -> None:
        while not self._closing.is_set():
            if (wanted := self._wanted) is None:
                self.wait()
                continue
            key, tail = wanted
            # Live from now, with the past read by pages. So one who cannot keep up with a flood
            # is dropped and starts again at the end, and is never left ever further behind.
            reply = client.call("events.subscribe", agent=key.id)
            if (last := reply["agents"][0]["last_seq"]) < tail.seq:
                tail.begin_again()  # That machine lost power, and with it the end of the log.
            for event in _history(client, key.id, tail.seq, last):
                tail.take(event)
            self.listener.told(key, tail.entries())
            while self._wanted is wanted and not self._closing.is_set():
                if _read_some(client, key.id, tail):
                    self.listener.told(key, tail.entries())
                    self.wait(timeout=_REST_SECONDS)
                else:
                    self.wait(client)
            client.call("events.unsubscribe", subscription=reply["subscription"])


def _history(client: BlockingClient, agent: str, after: int, last: int) -> list[Json]:
    events: list[Json] = []
    before, size = last + 1, 0
    for _ in range(_HISTORY_PAGES):
        if before <= after + 1 or size > _HISTORY_CHARACTERS:
            break
        page = client.call("events.read", agent=agent, before=before)["events"]
        size += sum(len(event.get("text") or event.get("output") or "") for event in page)
        events, before = page + events, page[0]["seq"] if page else 0
    return events


def _read_some(client: BlockingClient, agent: str, tail: TranscriptTail) -> bool:
    deadline, has_read = time.monotonic() + _READ_SECONDS, False
    while event := client.next_event(0):
        has_read = True
        if event.get("agent") == agent:
            tail.take(event)
        if time.monotonic() > deadline:
            break
    return has_read


class MemoryGauge(DaemonLink):
    """Memory, which no event carries. It is measured on demand, and not often."""

    def __init__(self, host: Host, connect: Connect, listener: Listener) -> None:
        super().__init__(host, connect, listener)
        self._due: set[str] = set()

    def measure(self, agent: str) -> None:
        self._due.add(agent)
        self.wake()

    def has_work(self) -> bool:
        return bool(self._due)

    def serve(self, client: BlockingClient) -> None:
        while not self._closing.is_set():
            if not (agents := [self._due.pop() for _ in range(len(self._due))]):
                self.wait()
                continue
            try:
                self.listener.measured(self.host, _footprints(client, agents))
            except SwarmError:
                self._due.update(agents)
                raise
            self._closing.wait(_MEASURE_SECONDS)


def _footprints(client: BlockingClient, agents: list[str]) -> list[Json]:
    try:
        return list(client.call("agent.memory", agents=agents)["agents"])
    except SwarmError as error:
        if error.code in (Code.CONNECTION_LOST, Code.DAEMON_NOT_ANSWERING):
            raise
    # One of them has just been removed, or the daemon is too old to measure.
    return [it for one in agents for it in _footprints(client, [one])] if agents[1:] else []
