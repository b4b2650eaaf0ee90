"""The one task that applies the limits.

The enforcer is one of the gates: an agent's task asks `why_wait` before each turn, and gets its
answer at once. The enforcer's own task then reviews each agent that a change concerns. A review
sets or lifts the agent's hold, stops a turn that has passed a cap, and denies overdue requests.
"""

import contextlib
import logging
import math
from collections.abc import Iterator
from datetime import date

import trio
from msgspec.structs import astuple

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core import moves, recorder, requests, states
from trio_swarm.config import Limits, SettingsFile
from trio_swarm.limits import caps
from trio_swarm.limits.accounts import Accounts
from trio_swarm.limits.concurrency import Concurrency
from trio_swarm.limits.spending import Spending
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock, troubles

logger = logging.getLogger(__name__)

# While something waits: the settings may be edited, and Trio's clock stops during a suspend.
LOOK_SECONDS = 5
# While a turn that has passed a cap waits for a new daemon to read the rest of its output.
_PROBE_SECONDS = 0.25
_NO_PLACE = Reason(Code.AGENT_BUSY, "As many agents as limits.max_working allows are at work.")
_NEWS = (
    *(events.Updated, events.StateChanged, events.Removed),
    *(events.TurnQueued, events.TurnStarted, events.TurnEnded, events.Used),
)


class Enforcer:
    _roster: Roster
    _spending: Spending

    def __init__(self, settings: SettingsFile) -> None:
        """The roster comes later, in `watch`, because a roster is made from its gates."""
        self._settings = settings
        self._concurrency = Concurrency()
        self._accounts = Accounts(self._settings)
        self._busy: set[Agent] = set()
        """The agents that have work, or that a limit holds."""
        self._to_review: dict[Agent, None] = {}
        self._reviewing = trio.Lock()
        self._unwritten: set[Agent] = set()
        """Those whose review the disk refused."""
        self._spending_in_background: set[Agent] = set()
        """Those that have reported usage outside any turn since their last review."""
        self._conditions: object = None
        self._look_at = math.inf
        self._news = trio.Event()

    def watch(self, roster: Roster) -> None:
        """Take over a roster that is loaded, before any of its agents has a task."""
        self._roster = roster
        self._spending = Spending(roster.context.places.spent, roster.agents.values(), _today())
        for agent in roster.agents.values():
            if agent.ledger.is_busy or agent.ledger.is_rationed or agent.ledger.limit:
                self._note(agent)
        roster.listen(None, self._hear)

    async def run(self) -> None:
        while True:
            self._news = trio.Event()
            try:
                await self.catch_up()
            except Exception:
                logger.exception("the limits were not applied")
                await trio.sleep(LOOK_SECONDS)
            with trio.move_on_at(self._look_at):
                await self._news.wait()

    async def catch_up(self, seconds: float = math.inf) -> None:
        """Bring every record up to date, also with settings that were edited while we slept."""
        self._share_places()
        if self._to_review or self._reviewing.locked():
            with trio.move_on_after(seconds):
                async with self._reviewing:
                    while self._to_review:
                        agent = next(iter(self._to_review))
                        if agent.is_taking_point:  # Its commit asks for a review again.
                            del self._to_review[agent]
                        else:
                            await self.review(agent)

    def why_wait(self, agent: Agent, turn: int) -> Reason | None:
        limits = self._share_places(agent)
        has_place = agent.spec.terminal or agent.id in self._concurrency.admitted
        return self._why_held(agent, limits) or (None if has_place else _NO_PLACE)

    async def review(self, agent: Agent) -> None:
        """Bring one agent's record in line with the limits."""
        self._to_review.pop(agent, None)
        try:
            async with agent.change() as change:
                limits = self._settings.current().limits
                why = self._track(agent, limits)
                if agent.survey.is_probed and not moves.fall_back(change, why):
                    if cap := self._why_stop(agent, limits):
                        caps.stop_at_cap(change, cap)
                    self._spending_in_background.discard(agent)
                    recorder.deny_overdue(change, limits.request_timeout)
                    self._share_places(agent)
                    may_start = self._roster.context.why_wait(agent) is None
                    states.on(change, states.Limited(why) if why else states.Released(may_start))
        except trio.Cancelled:  # The client that asked has gone.
            self._ask_review(agent)
            raise
        except (OSError, SwarmError) as error:
            if not agent.is_removed:
                self._retry_later(agent, error)
            return
        if agent in self._unwritten:
            self._unwritten.remove(agent)
            agent.trouble = None
        if agent.ledger.queue and not agent.ledger.running:
            self._roster.wake(agent)

    async def try_now(self, agent: Agent) -> None:
        """Forget its account's usage limit, and what its reports lacked. Raises if still held."""
        async with agent.change() as change:
            change.ledger.unmeasured = None
        for peer in self._accounts.limited_peers(agent, clock.now()):
            async with peer.change() as change:
                change.ledger.limit = None
            self._note(peer)
        await self.review(agent)
        if why := self._why_held(agent, self._settings.current().limits):
            raise SwarmError(why.code, f"{agent.spec.name} is at a spend cap. {why.detail}")

    @contextlib.contextmanager
    def waiting(self, waiter: Agent | None, awaited: Agent) -> Iterator[None]:
        """Free the waiter's place for as long as a client under it watches another agent."""
        if waiter is None or waiter is awaited:
            yield
            return
        self._concurrency.begin_wait(waiter.id, awaited.id)
        self._news.set()
        try:
            yield
        finally:
            self._concurrency.end_wait(waiter.id, awaited.id)

    def _hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        if agent.ledger.background and any(map(_spends_outside_a_turn, logged)):
            self._spending_in_background.add(agent)
        if any(isinstance(event, _NEWS) for event in logged):
            self._note(agent)

    def _note(self, agent: Agent) -> None:
        self._spending.note(agent, _today())
        self._accounts.note(agent)
        self._track(agent, self._settings.current().limits)
        self._ask_review(agent)

    def _ask_review(self, agent: Agent) -> None:
        self._to_review[agent] = None
        self._news.set()

    def _track(self, agent: Agent, limits: Limits) -> Reason | None:
        """Update an agent's claim to a place, and when to look at it again. Returns its hold."""
        ledger, why = agent.ledger, self._why_held(agent, limits)
        if agent.is_removed:
            self._concurrency.forget(agent.id)
        else:
            self._concurrency.note(agent.spec, ledger, is_held=why is not None)
        if agent.is_removed or ledger.is_postponed or not (ledger.is_active or ledger.is_rationed):
            self._busy.discard(agent)
            self._spending_in_background.discard(agent)
            return why
        self._busy.add(agent)
        if not agent.survey.is_probed and self._why_stop(agent, limits):
            self._look_within(_PROBE_SECONDS)
        denial = requests.denial_due(agent.spec, ledger, limits.request_timeout)
        if denial or (ledger.queue and not ledger.running and ledger.state != "detached"):
            due = why.resets_at if why else denial
            left = (due - clock.now()).total_seconds() if due else 0
            self._look_within(left if 0 < left < LOOK_SECONDS else LOOK_SECONDS)
        return why

    def _look_within(self, seconds: float) -> None:
        if trio.current_time() + seconds < self._look_at:
            self._look_at = trio.current_time() + seconds
            self._news.set()

    def _share_places(self, asking: Agent | None = None) -> Limits:
        """Give out the free places, and return the limits in force.

        It looks at every busy agent only on the timer, or after a change that may concern them all.
        """
        limits, now = self._settings.current().limits, clock.now()
        daily_cap = caps.daily_cap(self._spending.on(_today()), limits, now)
        conditions = limits, daily_cap, self._accounts.limits_in_force(now)
        if conditions != self._conditions or trio.current_time() >= self._look_at:
            self._conditions, self._look_at = conditions, math.inf
            for agent in list(self._busy):
                why, ledger = self._track(agent, limits), agent.ledger
                denial = requests.denial_due(agent.spec, ledger, limits.request_timeout)
                is_stale = why != (ledger.reason if ledger.is_rationed else None)
                is_due = (denial and denial <= now) or self._why_stop(agent, limits)
                if is_stale or is_due or agent in self._unwritten:
                    self._ask_review(agent)
        agents = self._roster.agents
        stuck = [id_ for id_ in self._concurrency.admitted if agents[id_].trouble]
        stuck = [id_ for id_ in stuck if agents[id_] is not asking]  # It may just have recovered.
        for id_ in self._concurrency.admit(limits.max_working, stuck):
            self._ask_review(agents[id_])
        return limits

    def _retry_later(self, agent: Agent, error: OSError | SwarmError) -> None:
        log = self._roster.context.places.log
        agent.trouble = troubles.diagnose(error, agent.store.folder, log, agent.trouble)
        self._unwritten.add(agent)
        self._look_within(LOOK_SECONDS)

    def _why_held(self, agent: Agent, limits: Limits) -> Reason | None:
        """Why a limit holds it between turns. With no queue, only its own cap is a reason."""
        ledger = agent.ledger
        if ledger.running or ledger.is_postponed or ledger.is_plain_terminal(agent.spec):
            return None
        why = self._own_hold(agent, limits)
        if why or not ledger.queue or agent.spec.engine == "shell":
            return why
        now = clock.now()
        if limit := self._accounts.limit_on(agent, now):
            return caps.usage_limit(limit)
        return caps.daily_cap(self._spending.on(_today()), limits, now)

    def _why_stop(self, agent: Agent, limits: Limits) -> Reason | None:
        """The cap that its work has passed. Work that has used nothing, as a script, goes on."""
        ledger, launch = agent.ledger, agent.ledger.launch
        if launch is None or launch.cancelling or ledger.is_plain_terminal(agent.spec):
            return None
        if ledger.running:
            is_ungated = launch.self_started == ledger.running.number
            is_spending = is_ungated or any(astuple(ledger.running.usage))
        else:
            is_spending = agent in self._spending_in_background
        if not is_spending:
            return None
        daily_cap = caps.daily_cap(self._spending.on(_today()), limits, clock.now())
        return self._own_hold(agent, limits) or daily_cap

    def _own_hold(self, agent: Agent, limits: Limits) -> Reason | None:
        spec, ledger = agent.spec, agent.ledger
        return caps.own_cap(spec, ledger, limits) or caps.unenforceable(spec, ledger, limits)


def _spends_outside_a_turn(event: events.Event) -> bool:
    return isinstance(event, events.Used) and event.turn is None and any(astuple(event.usage))


def _today() -> date:
    return clock.now().astimezone().date()
