"""One connection's subscriptions: history from the log at the client's pace, then live events."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Collection

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol import events, limits, rpc
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.bulletin import Bulletin
from trio_swarm.server.outbox import Outbox

logger = logging.getLogger(__name__)


class Subscription:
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
        self._prefixes = (
            None if types is None else tuple(b'{"type":"%s"' % t.encode() for t in types)
        )
        self._is_live = False
        self._early: list[bytes] = []
        """What came before it was live and cannot be read back from the one agent's log."""

    def hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        if self._is_live or self._agent is None or agent.is_removed:
            self.pass_on(lines)

    def pass_on(self, lines: list[bytes]) -> None:
        if self._is_live:
            self._send(lines)
        else:
            self._early += lines
            if sum(map(len, self._early)) > limits.UNREAD_BYTES:
                self._early.clear()
                self._outbox.close()

    async def catch_up(self) -> None:
        agent = self._agent
        with self.scope:
            while agent and not agent.is_removed and self._after < agent.ledger.seq:
                try:
                    page = agent.store.log.page(
                        self._after, agent.ledger.seq + 1, limits.PAGE_COUNT
                    )
                except (OSError, SwarmError):
                    logger.exception("%s: a subscriber's history could not be read", agent.id)
                    page = []
                if not page:  # Carrying on would hide a gap.
                    self._outbox.close()
                    return
                self._after += len(page)
                self._send(page, is_history=True)
                await trio.lowlevel.checkpoint()
                await self._outbox.flush()
            self._is_live = True
            self._send(self._early)
            self._early = []

    def _send(self, lines: list[bytes], *, is_history: bool = False) -> None:
        if self._prefixes is not None:
            lines = [line for line in lines if line.startswith(self._prefixes)]
        if lines:
            put = self._outbox.put if is_history else self._outbox.put_events
            put(rpc.notifications(self.name, lines))


class Subscriptions:
    def __init__(
        self, roster: Roster, bulletin: Bulletin, outbox: Outbox, nursery: trio.Nursery
    ) -> None:
        self.open: dict[str, Subscription] = {}
        self._roster = roster
        self._bulletin = bulletin
        self._outbox = outbox
        self._nursery = nursery
        self._numbers = itertools.count(1)

    def add(
        self, agent: Agent | None, after: int, types: Collection[str] | None
    ) -> tuple[str, Callable[[], None]]:
        """Its name, and what to call once the client has that name, to let events flow."""
        if len(self.open) >= limits.SUBSCRIPTIONS:
            most = f"A connection may have {limits.SUBSCRIPTIONS} subscriptions."
            raise SwarmError(Code.TOO_LARGE, f"{most} Subscribe to all agents at once instead.")
        subscription = Subscription(f"s{next(self._numbers)}", self._outbox, agent, after, types)
        self.open[subscription.name] = subscription
        self._roster.listen(subscription.topic, subscription.hear)
        if agent is None:
            self._bulletin.readers.add(subscription.pass_on)
        return subscription.name, lambda: self._nursery.start_soon(subscription.catch_up)

    def remove(self, name: str) -> None:
        if (subscription := self.open.pop(name, None)) is None:
            missing = f"This connection has no subscription {name!r}."
            raise SwarmError(Code.SUBSCRIPTION_NOT_FOUND, missing)
        subscription.scope.cancel()
        subscription.at_end.close()
        self._roster.stop_listening(subscription.topic, subscription.hear)
        self._bulletin.readers.discard(subscription.pass_on)

    def clear(self) -> None:
        for name in list(self.open):
            self.remove(name)
