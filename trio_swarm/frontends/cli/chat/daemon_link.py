"""A chat's dealings with the daemon, on threads, so that typing never waits for it."""

import asyncio
import contextlib
import math
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.client.route import defaults
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.problem_warnings import ProblemWarnings
from trio_swarm.protocol.errors import SwarmError

ChatNews = Json | Callable[[], object]
"""An event, or something to do on the chat's own thread."""
Call = Callable[[BlockingClient], str | None]
"""It may return words for the person."""

# A flood of output waits in the daemon's log, and not here.
_MOST_UNREAD = 32


class ChatLink:
    def __init__(
        self, agent: str, say: Callable[[str], None], fail: Callable[[Exception], None]
    ) -> None:
        """`say` and `fail` are called on the chat's own thread."""
        self._agent, self._say, self._fail = agent, say, fail
        self._news: queue.SimpleQueue[ChatNews] = queue.SimpleQueue()
        self._room = threading.Semaphore(_MOST_UNREAD)
        self._has_news = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._in_order = ThreadPoolExecutor(1)

    def start(self, after: int) -> None:
        self._loop = asyncio.get_running_loop()
        defaults.may_prompt = False  # ssh would ask on a terminal that is being typed into.
        defaults.report = self._report
        threading.Thread(target=self._listen, args=[after], daemon=True).start()

    async def next_news(self) -> list[ChatNews]:
        await self._has_news.wait()
        self._has_news.clear()
        return self._unread()

    def call(self, call: Call, on_refusal: Callable[[SwarmError], None]) -> None:
        """Calls are made one after another, so prompts arrive in the order that they were typed."""
        self._in_order.submit(self._make, call, on_refusal)

    def call_aside(self, call: Call, on_refusal: Callable[[SwarmError], None]) -> None:
        """For one that may take long, and that leaving need not wait for."""
        aside = threading.Thread(target=self._make, args=[call, on_refusal], daemon=True)
        self._in_order.submit(aside.start)

    def finish(self) -> list[ChatNews]:
        """Wait for the calls that are on their way. Returns the news that has not been read."""
        self._in_order.shutdown()
        return self._unread()

    def _unread(self) -> list[ChatNews]:
        unread = [self._news.get() for _ in range(self._news.qsize())]
        if events := sum(isinstance(news, dict) for news in unread):
            self._room.release(events)
        return unread

    def _report(self, text: str) -> None:
        self._post(partial(self._say, text))

    def _post(self, news: ChatNews) -> None:
        self._news.put(news)
        with contextlib.suppress(RuntimeError):  # The person has left.
            if self._loop:
                self._loop.call_soon_threadsafe(self._has_news.set)

    def _make(self, call: Call, on_refusal: Callable[[SwarmError], None]) -> None:
        try:
            with BlockingClient() as client:
                if said := call(client):
                    self._post(partial(self._say, said))
        except SwarmError as error:
            self._post(partial(on_refusal, error))
        except Exception as error:
            self._post(partial(self._fail, error))

    def _listen(self, after: int) -> None:
        try:
            with BlockingClient() as client:
                client.route.patience = math.inf
                feed, attached_on = Feed(client, self._agent, after), 0
                problems = ProblemWarnings(client, self._report)
                while True:
                    if attached_on != client.connections:  # An attachment ends with its connection.
                        client.call_until_answered("agent.attach", agent=self._agent)
                        attached_on = client.connections
                    if event := feed.next(output.READER_SECONDS):
                        self._room.acquire()
                        self._post(event)
                    else:
                        problems.check([self._agent])
        except Exception as error:
            self._post(partial(self._fail, error))
