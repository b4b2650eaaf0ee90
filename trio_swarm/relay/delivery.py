"""Delivering news to one destination, an agent at a time.

`receipt` says what the destination has not yet heard of an agent, and `retries` says which agent is
next. This file sends that message, and records how it went.
"""

import secrets
import socket
from collections.abc import Awaitable, Callable

import trio

from trio_swarm.protocol.errors import SwarmError
from trio_swarm.relay import allowance, receipt
from trio_swarm.relay.activities import Activities
from trio_swarm.relay.activity import Activity, Message
from trio_swarm.relay.connection import RelayConnection
from trio_swarm.relay.retries import Retries
from trio_swarm.relay.store import DestinationStore
from trio_swarm.relay.transports.base import Parcel
from trio_swarm.system import clock

Deliver = Callable[[RelayConnection, Parcel], Awaitable[None]]


class Delivery:
    def __init__(self, board: Activities, store: DestinationStore, deliver: Deliver) -> None:
        self.schedule = Retries()
        self.backlog: set[str] = set()
        self._activities = board
        self._store = store
        self._deliver = deliver
        self._again: set[str] = set()

    def mark(self, agent: str) -> None:
        """Queue an agent if there is news of it, and otherwise call off what was planned."""
        if debt := self._reckon(agent):
            self.schedule.add(agent, needs_confirming=debt.needs_confirming)

    def replay(self, *, outcomes_too: bool) -> None:
        """Queue all that is owed, and the active agents whether or not they have changed."""
        for agent in {**self._activities.roster.agents, **self._store.receipts}:
            if (now := self._activities.read(agent)) and (outcomes_too or now.is_active):
                self._again.add(agent)
            self.mark(agent)

    def put_requests_first(self) -> None:
        """Send open requests first, since after a pause only a few messages may get through."""
        shown = {agent: self._activities.read(agent) for agent in self.backlog}
        asking = {agent for agent, now in shown.items() if now and now.phase == "blocked"}
        self.schedule.put_first(asking, trio.current_time())

    async def attempt(self, agent: str, line: RelayConnection) -> None:
        if not self._activities.is_known(agent) or (debt := self._reckon(agent)) is None:
            return
        if debt.needs_confirming and not self.schedule.is_confirmed(agent, trio.current_time()):
            return
        known = self._store.receipt(agent)
        sent = receipt.to_send(known, debt, _new_id())
        message = Message(socket.gethostname(), agent, debt.is_replay, debt.activity)
        parcel = Parcel(sent.id, message, debt.is_alert, self._on_page(f"#agent={agent}"))
        if line.carries(parcel):
            kind = self._kind_of(agent, debt) if line.allowance else None
            if kind and (until := await line.put_off_until(agent, kind)) is not None:
                self.schedule.put_off(agent, until)
                return
            if not debt.is_replay:
                self._store.put(agent, receipt.after_sending(known, sent))
                await self._store.save()
            try:
                await self._deliver(line, parcel)
            except SwarmError:
                if self._reckon(agent):
                    self.schedule.failed(agent, trio.current_time())
                return
            if kind and line.allowance:
                line.allowance.spend(agent, kind, trio.current_time(), clock.now().date())
        self._store.put(agent, receipt.after_acknowledgement(known, sent, debt.matters))
        self._again.discard(agent)
        self.schedule.succeeded(agent)
        self._reckon(agent)

    async def send_test(self, line: RelayConnection) -> None:
        activity = Activity(
            name="test",
            project="trio-swarm",
            phase="done",
            headline="The relay works",
            state="live",
            updated_at=clock.now(),
        )
        message = Message(socket.gethostname(), "test", False, activity, test=True)
        await self._deliver(line, Parcel(_new_id(), message, is_alert=True, link=self._on_page("")))

    def _on_page(self, place: str) -> str | None:
        page = self._activities.roster.context.settings.current().web.page
        return page and page + place

    def _kind_of(self, agent: str, debt: receipt.Debt) -> allowance.Kind | None:
        if (activity := debt.activity) is None:
            return None
        return allowance.kind_of(
            activity, is_from_job=self._activities.is_from_job(agent, activity)
        )

    def _reckon(self, agent: str) -> receipt.Debt | None:
        roster = self._activities.roster
        if agent in roster.unreadable:
            return None
        known, added_at = self._store.receipt(agent), self._store.standing.added_at
        now = self._activities.read(agent, added_at)
        matters = self._activities.matters(agent, now)
        is_old = self._activities.has_rested_since(agent, added_at)
        if debt := receipt.owed(known, now, matters, is_old=is_old, again=agent in self._again):
            self.backlog.add(agent)
            return debt
        self.backlog.discard(agent)
        self._again.discard(agent)
        self.schedule.drop(agent)
        if agent not in roster.agents:
            self._store.forget(agent)
        return None


def _new_id() -> str:
    return f"msg_{secrets.token_hex(12)}"
