"""Between the threads and the screen: what they hear waits here until the next frame."""

import asyncio
import contextlib
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import aimed_at
from trio_swarm.frontends.shared import wording
from trio_swarm.frontends.top.links import (
    AgentWatcher,
    Connect,
    DaemonLink,
    MemoryGauge,
    TranscriptFollower,
)
from trio_swarm.frontends.top.records import Host, Key, Row, on_host
from trio_swarm.frontends.top.transcript_panel import TranscriptPanel
from trio_swarm.frontends.top.transcript_tail import Piece
from trio_swarm.frontends.top.view_state import Note, ViewState
from trio_swarm.protocol.errors import Code, SwarmError

_BACK = "is back, and this is up to date."


class DashboardSession:
    def __init__(self, hosts: Mapping[Host, Connect], view: ViewState) -> None:
        self.hosts = hosts
        self.transcript = TranscriptPanel()
        self._view = view
        self._links: list[DaemonLink] = []
        self._followers: dict[Host, TranscriptFollower] = {}
        self._gauges: dict[Host, MemoryGauge] = {}
        self._news: deque[Callable[[], object]] = deque()
        self._told: dict[Host, tuple[Key, tuple[Piece, ...]]] = {}
        self._followed: Key | None = None
        self._measured: dict[Key, Row] = {}
        self._ring: Callable[[], object] = lambda: None
        self._has_rung = False
        self._reached: set[Host] = set()
        view.records.banners = {host: f"Connecting to {host or 'the daemon'}…" for host in hosts}

    def open(self, ring: Callable[[], object]) -> None:
        """`ring` is called from any thread, once, when there is something to catch up with."""
        self._ring = ring
        for host, connect in self.hosts.items():
            self._followers[host] = TranscriptFollower(host, connect, self)
            self._gauges[host] = MemoryGauge(host, connect, self)
            self._links += [
                AgentWatcher(host, connect, self),
                self._followers[host],
                self._gauges[host],
            ]
        for link in self._links:
            link.start()

    def close(self) -> None:
        self._ring = lambda: None
        for link in self._links:
            link.close()

    def catch_up(self) -> None:
        self._has_rung = False
        if count := len(self._news):
            for _ in range(count):
                self._news.popleft()()
            self._view.rearrange(time.monotonic())

    def follow(self, row: Row | None) -> None:
        key = row.key if row else None
        if key and key != self._followed and key.host in self._view.records.banners:
            key = None  # Connecting to it could start a daemon that was stopped on purpose.
        if key != self._followed:
            is_markdown = row is None or row.agent["engine"] != "shell"
            for host, follower in self._followers.items():
                follower.follow(key if key and key.host == host else None, is_markdown=is_markdown)
            is_unfolded, self._followed = self.transcript.is_unfolded, key
            self.transcript = TranscriptPanel(is_markdown=is_markdown, is_unfolded=is_unfolded)
        if key and (told := self._told.get(key.host)) and told[0] == key:
            if self.transcript.entries is not told[1]:
                self._measured.pop(key, None)
            self.transcript.entries = told[1]

    def measure(self, visible: Iterable[Row]) -> None:
        """Those that have come into view or have changed. A change makes a new Row."""
        before, self._measured = self._measured, {row.key: row for row in visible}
        for key, row in self._measured.items():
            is_reachable = key.host not in self._view.records.banners
            if row.agent["pid"] and before.get(key) is not row and is_reachable:
                self._gauges[key.host].measure(key.id)

    async def call(
        self, host: Host, method: str, *, repeat: bool = False, **params: object
    ) -> Json:
        """On a connection of its own, so that a slow call holds nothing up, not even leaving."""
        outcome: Future[Json] = Future()

        def work() -> None:
            if not outcome.set_running_or_notify_cancel():
                return
            try:
                with self.hosts[host]() as client:
                    call = client.call_until_answered if repeat else client.call
                    reply = call(method, **params)
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(reply)

        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(outcome)

    # Called from the links' threads.

    def connected(self, host: Host, subscribed: Json, problems: list[Json]) -> None:
        self._post(partial(self._start, host, subscribed, problems))

    def disconnected(self, host: Host, error: SwarmError) -> None:
        self._post(partial(self._lose, host, _banner(host, error)))

    def heard(self, host: Host, event: Json) -> None:
        self._post(partial(self._view.records.take, host, event))

    def told(self, key: Key, entries: tuple[Piece, ...]) -> None:
        self._told[key.host] = key, entries
        self._post()

    def measured(self, host: Host, footprints: list[Json]) -> None:
        sizes = {Key(host, each["agent"]): each["bytes"] for each in footprints}
        self._post(lambda: self._view.records.memory.update(sizes))

    def _post(self, *news: Callable[[], object]) -> None:
        self._news.extend(news)
        if not self._has_rung:
            self._has_rung = True
            with contextlib.suppress(RuntimeError):  # The screen has just closed.
                self._ring()

    # Called when catching up.

    def _start(self, host: Host, subscribed: Json, problems: list[Json]) -> None:
        self._view.records.start(host, subscribed)
        self._followers[host].wake()
        if problems:
            more = f" `swarm doctor` has {len(problems) - 1} more." * (len(problems) > 1)
            self._view.note = Note(on_host(host, wording.problem(problems[0])) + more, "yellow")
        elif host in self._reached:
            self._view.note = Note(f"{host or 'The daemon'} {_BACK}")
        self._reached.add(host)

    def _lose(self, host: Host, banner: str) -> None:
        self._view.records.banners[host] = banner
        if self._view.note and self._view.note.text.endswith(_BACK):
            self._view.note = None


def _banner(host: Host, error: SwarmError) -> str:
    if error.code == Code.CONNECTION_LOST:
        if host:  # Its daemon or the link: there is no telling yet.
            return f"The connection to {host} was lost, so this is old. Reconnecting…"
        return "The daemon has gone. Reconnecting; agents go on working meanwhile."
    if error.code == Code.DAEMON_NOT_RUNNING:
        stopped = f"The daemon{f' on {host}' if host else ''} is stopped, so this is old."
        return aimed_at(host, f"{stopped} `swarm daemon start` runs it.")
    is_named = host is None or re.search(rf"\b{re.escape(host)}\b", error.message)
    return error.message if is_named else f"{host}: {error.message}"
