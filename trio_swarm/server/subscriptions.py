"""One connection's subscriptions to events.

A subscription first reads an agent's history from its log, as fast as the client takes it. Once it
has caught up, it passes on each commit as it is made. The switch happens between two commits, so
the client sees no gap and no repeat.
"""

import bisect
import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Collection

import msgspec
import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.protocol import events, limits, rpc
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.broadcast import Broadcast
from trio_swarm.server.outbox import Outbox

logger = logging.getLogger(__name__)

# How much history is sent at a time. It fits into the buffer of a socket that is writable.
_HISTORY_BYTES = 64 * 1024
_ENVELOPE_BYTES = 80


class _Numbered(msgspec.Struct):
    seq: int


_numbered = msgspec.json.Decoder(_Numbered)


class Subscriber:
    def __init__(
        self,
        name: str,
        outbox: Outbox,
        agent: Agent | None,
        after: int,
        types: Collection[str] | None,
    ) -> None:
        self.name = name
        self.topic = agent.id if agent else None
        self.scope = trio.CancelScope()
        self.at_end = contextlib.ExitStack()
        self._outbox = outbox
        self._agent = agent
        self._after = after
        self._page_count = 16
        """How many events to read next. It follows their size, so that few are read twice."""
        self._prefixes = (
            None if types is None else tuple(b'{"type":"%s"' % t.encode() for t in types)
        )
        self._is_live = False
        self._early: list[bytes] = []
        """Events that came before it was live, and that no log will give it."""

    def hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        """Pass on what will not be read from the history. A removal is in no log."""
        if self._is_live or self._agent is None or events.Removed in map(type, logged):
            self.pass_on(lines)

    def pass_on(self, lines: list[bytes]) -> None:
        if self._is_live:
            self._send(lines)
        else:
            self._early += lines
            if sum(map(len, self._early)) > limits.UNREAD_BYTES:
                self._early.clear()
                self._outbox.close()

    async def catch_up(self, reading: trio.Lock) -> None:
        """Send the history, then go live.

        Of a connection's subscriptions only the one that holds `reading` has a page in memory,
        and it reads that page only once the socket can take it.
        """
        with self.scope:
            while self._is_behind():
                async with reading:
                    await self._outbox.wait_until_writable()
                    if self._outbox.closed.is_set():
                        return
                    if self._is_behind():
                        self._send_history()
            self._is_live = True
            self._send(self._early)
            self._early = []

    def _is_behind(self) -> bool:
        agent = self._agent
        return agent is not None and not agent.is_gone and self._after < agent.ledger.seq

    def _send_history(self) -> None:
        agent = self._agent
        assert agent is not None
        try:
            page = agent.store.log.page(self._after, agent.ledger.seq + 1, self._page_count)
        except (OSError, SwarmError):
            logger.exception("%s: a subscriber's history could not be read", agent.id)
            page = []
        if not page:  # Carrying on would hide a gap.
            self._outbox.close()
            return
        sizes = list(itertools.accumulate(len(line) + _ENVELOPE_BYTES for line in page))
        count = max(bisect.bisect(sizes, _HISTORY_BYTES), 1)
        self._page_count = 2 * count if count == len(page) else count
        self._after = _numbered.decode(page[count - 1]).seq
        self._send(page[:count], is_history=True)

    def _send(self, lines: list[bytes], *, is_history: bool = False) -> None:
        if self._prefixes is not None:
            lines = [line for line in lines if line.startswith(self._prefixes)]
        if lines:
            put = self._outbox.put if is_history else self._outbox.put_events
            put(rpc.notifications(self.name, lines))


class Subscriptions:
    def __init__(
        self, roster: Roster, broadcast: Broadcast, outbox: Outbox, nursery: trio.Nursery
    ) -> None:
        self.open: dict[str, Subscriber] = {}
        self._roster = roster
        self._broadcast = broadcast
        self._outbox = outbox
        self._nursery = nursery
        self._reading = trio.Lock()
        self._numbers = itertools.count(1)

    def add(
        self, agent: Agent | None, after: int, types: Collection[str] | None
    ) -> tuple[str, Callable[[], None]]:
        """Open a subscription. Returns its name, and a function that starts its events.

        Call that after the reply, so that the client has the name before the first event.
        """
        if len(self.open) >= limits.SUBSCRIPTIONS:
            most = f"A connection may have {limits.SUBSCRIPTIONS} subscriptions."
            raise SwarmError(Code.TOO_LARGE, f"{most} Subscribe to all agents at once instead.")
        subscription = Subscriber(f"s{next(self._numbers)}", self._outbox, agent, after, types)
        self.open[subscription.name] = subscription
        self._roster.listen(subscription.topic, subscription.hear)
        if agent is None:
            self._broadcast.readers.add(subscription.pass_on)
        begin = functools.partial(self._nursery.start_soon, subscription.catch_up, self._reading)
        return subscription.name, begin

    def remove(self, name: str) -> None:
        if (subscription := self.open.pop(name, None)) is None:
            missing = f"This connection has no subscription {name!r}."
            raise SwarmError(Code.SUBSCRIPTION_NOT_FOUND, missing)
        subscription.scope.cancel()
        subscription.at_end.close()
        self._roster.stop_listening(subscription.topic, subscription.hear)
        self._broadcast.readers.discard(subscription.pass_on)

    def clear(self) -> None:
        for name in list(self.open):
            self.remove(name)
