"""The one task that applies the limits.

An agent's own task asks `may_start` before each turn, and the answer never waits for this task.
What this task adds is the record: it sets and lifts holds, and denies overdue requests.
"""

import contextlib
import logging
import math
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.roster import Roster
from trio_swarm.config import Limits
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.rationing import gate, holds
from trio_swarm.rationing.accounts import Accounts
from trio_swarm.rationing.spending import Spending
from trio_swarm.system import clock

logger = logging.getLogger(__name__)

# While something waits: the settings may be edited, and Trio's clock stops during a suspend.
LOOK_SECONDS = 5
_NEWS = (
    *(events.Updated, events.StateChanged, events.Removed),
    *(events.TurnQueued, events.TurnStarted, events.TurnEnded),
)


class Warden:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._settings = roster.context.settings
        self._accounts = Accounts(self._settings)
        self._spending = Spending(roster.context.places.spent, roster.agents.values(), _today())
        self._busy: set[Agent] = set()
        """Those with work, or under one of our holds."""
        self._waits: Counter[tuple[Agent, Agent]] = Counter()
        self._admitted: set[str] = set()
        self._is_balanced = False
        self._to_review: dict[Agent, None] = {}
        self._news = trio.Event()
        for agent in roster.agents.values():
            if agent.ledger.is_active or agent.ledger.is_rationed or agent.ledger.limit:
                self._note(agent)
        roster.listen(None, self._hear)
        roster.context.may_start = self.may_start

    async def run(self) -> None:
        while True:
            self._news = trio.Event()
            await trio.lowlevel.checkpoint()
            patience = self._look()
            while self._to_review:
                agent = next(iter(self._to_review))
                if not await self.review(agent):
                    patience = min(patience, LOOK_SECONDS)
            with trio.move_on_after(patience):
                await self._news.wait()

    def may_start(self, agent: Agent) -> bool:
        if agent.spec.terminal:
            return self._why_held(agent, self._settings.current().limits) is None
        self._balance()
        return agent.id in self._admitted

    async def review(self, agent: Agent) -> bool:
        """Bring its record up to date now. False if that could not be stored."""
        self._to_review.pop(agent, None)
        try:
            async with agent.change() as change:
                limits = self._settings.current().limits
                if agent.is_probed:
                    holds.deny_overdue(change, limits)
                    why = self._why_held(agent, limits)
                    holds.settle(change, why, has_place=self.may_start(agent))
        except (OSError, SwarmError) as error:
            if agent.is_removed:
                return True
            logger.warning("%s: the limits were not applied: %s", agent.id, error)
            return False
        except Exception:
            logger.exception("%s: the limits were not applied", agent.id)
        if agent.ledger.queue and not agent.ledger.running:
            self._roster.wake(agent)
            agent.poke()
        return True

    async def try_now(self, agent: Agent) -> None:
        """Forget its account's usage limit. Raises if a cap would still hold it."""
        for witness in self._accounts.witnesses(agent, clock.now()):
            async with witness.change() as change:
                change.ledger.limit = None
            self._note(witness)
        await self.review(agent)
        if why := self._why_held(agent, self._settings.current().limits):
            raise SwarmError(why.code, f"{agent.spec.name} is at a spend cap. {why.detail}")

    @contextlib.contextmanager
    def waiting(self, waiter: Agent | None, awaited: Agent) -> Iterator[None]:
        """For as long as a client under one agent is watching another."""
        if waiter is None or waiter is awaited:
            yield
            return
        self._waits[waiter, awaited] += 1
        self._stir()
        try:
            yield
        finally:
            self._waits -= Counter([(waiter, awaited)])
            self._stir()

    def _hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        if any(isinstance(event, _NEWS) for event in logged):
            self._note(agent)

    def _note(self, agent: Agent) -> None:
        ledger = agent.ledger
        self._spending.note(agent, _today())
        self._accounts.note(agent)
        if (ledger.is_active or ledger.is_rationed) and not agent.is_removed:
            self._busy.add(agent)
        else:
            self._busy.discard(agent)
        if ledger.running:
            self._admitted.discard(agent.id)
        self._to_review[agent] = None
        self._stir()

    def _stir(self) -> None:
        self._is_balanced = False
        self._news.set()

    def _look(self) -> float:
        """Find whom time or the settings have overtaken. Returns how long until the next look."""
        limits, now, patience = self._settings.current().limits, clock.now(), math.inf
        self._is_balanced = False
        self._balance()
        for agent in self._busy:
            ledger, why = agent.ledger, self._why_held(agent, limits)
            denial = holds.denial_due(agent.spec, ledger, limits)
            if why != (ledger.reason if ledger.is_rationed else None) or (denial and denial <= now):
                self._to_review[agent] = None
            if denial or (ledger.queue and not ledger.running and ledger.state != "detached"):
                patience = min(patience, _seconds_until(why.resets_at if why else denial, now))
        return patience

    def _balance(self) -> None:
        if self._is_balanced:
            return
        self._is_balanced, limits = True, self._settings.current().limits
        headless = [agent for agent in self._busy if not agent.spec.terminal]
        lenders = {agent.spec.parent for agent in self._busy if agent.ledger.is_active}
        lenders |= {waiter.id for waiter, awaited in self._waits if awaited.ledger.is_active}
        working = sum(
            bool(agent.ledger.running) and not agent.ledger.requests and agent.id not in lenders
            for agent in headless
        )
        claims = [
            gate.Claim(agent.ledger.waiting_since, agent.spec.position, agent.id)
            for agent in headless
            if agent.ledger.waiting_since and _is_in_line(agent)
            if self._why_held(agent, limits) is None
        ]
        before = self._admitted
        self._admitted = gate.admit(claims, before, limits.max_working - working)
        for agent in (self._roster.agents[id_] for id_ in self._admitted - before):
            self._to_review[agent] = None
            self._news.set()

    def _why_held(self, agent: Agent, limits: Limits) -> Reason | None:
        """A running turn is never stopped, and an agent with no queue has nothing to hold back."""
        if agent.ledger.running or agent.ledger.is_plain_terminal(agent.spec):
            return None
        why = holds.own_cap(agent.spec, agent.ledger, limits)
        if why or not agent.ledger.queue or agent.spec.engine == "shell":
            return why
        now = clock.now()
        if limit := self._accounts.limit_on(agent, now):
            return holds.usage_limit(limit)
        return holds.daily_cap(self._spending.on(_today()), limits, now)


def _is_in_line(agent: Agent) -> bool:
    ledger = agent.ledger
    may_wake = ledger.state in ("starting", "live", "asleep") or ledger.is_rationed
    return bool(ledger.queue) and not ledger.running and may_wake


def _seconds_until(moment: datetime | None, now: datetime) -> float:
    """One that has passed is being dealt with, and that will be news."""
    left = (moment - now).total_seconds() if moment else 0
    return min(left, LOOK_SECONDS) if left > 0 else LOOK_SECONDS


def _today() -> date:
    return clock.now().astimezone().date()
