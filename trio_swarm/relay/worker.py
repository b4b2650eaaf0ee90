"""One destination's task: it follows the settings, keeps a connection, and drives the delivery."""

import logging
import math
from collections.abc import Callable

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Relay
from trio_swarm.relay.activities import Activities
from trio_swarm.relay.connection import ClosedError, RelayConnection
from trio_swarm.relay.delivery import Delivery
from trio_swarm.relay.destinations import Destination
from trio_swarm.relay.retries import SWEEP_SECONDS
from trio_swarm.relay.route import route_to
from trio_swarm.relay.store import DestinationStore
from trio_swarm.relay.transports.base import Parcel
from trio_swarm.system import clock

logger = logging.getLogger(__name__)

PAUSED_CHECK_SECONDS = 5
_CREDENTIAL_CHECK_SECONDS = (5, 60)


class Worker:
    def __init__(
        self,
        name: str,
        destination: Destination,
        store: DestinationStore,
        board: Activities,
        nursery: trio.Nursery,
        *,
        read_settings: Callable[[], SwarmError | None],
        announce: Callable[[Relay], None],
    ) -> None:
        """`read_settings` calls `configure` or `close` if the file says so."""
        self.name = name
        self.destination = destination
        self._store = store
        self._places = board.roster.context.places
        self._nursery = nursery
        self._read_settings = read_settings
        self._announce = announce
        self._delivery = Delivery(board, store, self._deliver)
        self._line: RelayConnection | None = None
        self._obstacle: SwarmError | None = None
        """What keeps an attempt from being made: wrong settings, or no credential."""
        self._credential_checks, self._credential_due = 0, -math.inf
        self._was_quiet = False
        self._told: Relay | None = None
        self._busy = trio.StrictFIFOLock()
        self._life, self._news, self._rested = trio.CancelScope(), trio.Event(), trio.Event()
        self.has_ended = trio.Event()
        self._delivery.replay(outcomes_too=False)
        self.configure(destination)
        nursery.start_soon(self._run, name=f"relay {name}")

    def describe(self) -> Relay:
        destination, standing = self.destination, self._store.standing
        is_failing = standing.is_failing or self._obstacle is not None
        return Relay(
            name=self.name,
            kind=destination.real_kind,
            url=destination.shown_url,
            token_file=destination.token_file,
            secret_file=destination.secret_file,
            paused=destination.paused,
            status="paused" if destination.paused else "failing" if is_failing else "ok",
            backlog=len(self._delivery.backlog),
            last_success_at=standing.last_success_at,
            last_error=standing.last_error,
            last_error_at=standing.last_error_at,
        )

    def mark(self, agent: str) -> None:
        self._delivery.mark(agent)
        self._wake()

    def configure(self, destination: Destination) -> None:
        self.destination = destination
        self._follow_route()
        self.catch_up()

    def catch_up(self) -> None:
        """Cut every retry's wait short."""
        if self._line is not None:
            self._line.backoff.forget_outage()
            for agent in sorted(self._delivery.backlog):
                self._delivery.mark(agent)
        self._wake()

    def close(self) -> None:
        self._life.cancel()
        self._hang_up()

    async def test(self) -> None:
        async with self._busy:
            try:
                if obstacle := self._look():
                    raise obstacle
                if self._life.cancel_called:
                    raise ClosedError
                if self._line is None:
                    cure = f"`swarm relay resume {self.name}` lets it send."
                    raise SwarmError(Code.RELAY_PAUSED, f"{self.name} is paused. {cure}")
                await self._delivery.send_test(self._line)
                self.catch_up()
            finally:
                self._wake()

    async def drain(self) -> None:
        """Wait until the queue is empty, but not for retries and confirmations."""
        while self.describe().status == "ok" and not self._life.cancel_called:
            if self._delivery.schedule.is_drained and not self._busy.locked():
                return
            await self._rested.wait()

    async def _run(self) -> None:
        with self._life:
            while True:
                self._news = trio.Event()
                async with self._busy:
                    try:
                        deadline = await self._step()
                        await self._store.save()
                    except Exception:
                        logger.exception("relay %s failed", self.name)
                        deadline = trio.current_time() + SWEEP_SECONDS
                self._tell()
                self._rested.set()
                self._rested = trio.Event()
                with trio.move_on_at(deadline):
                    await self._news.wait()
        self._rested.set()
        self.has_ended.set()

    async def _step(self) -> float:
        """Make at most one attempt. Returns when the next is due."""
        obstacle, schedule, now = self._look(), self._delivery.schedule, trio.current_time()
        if self.destination.paused:
            return now + PAUSED_CHECK_SECONDS
        if self._line is None:
            if now >= self._credential_due:
                self._credential_checks += 1
                pause = clock.backoff(self._credential_checks, *_CREDENTIAL_CHECK_SECONDS)
                self._credential_due = now + pause
            return self._credential_due
        if now < (quiet_until := self._line.backoff.quiet_until):
            self._was_quiet = True
            return max(quiet_until, schedule.deadline)
        if self._was_quiet:
            self._was_quiet = False
            self._delivery.put_requests_first()
        if (agent := schedule.take(now)) is not None:
            if obstacle:
                schedule.failed(agent, now)
            else:
                await self._delivery.attempt(agent, self._line)
        return schedule.deadline

    def _look(self) -> SwarmError | None:
        """Read the settings and the credential afresh."""
        if error := self._read_settings():
            self._obstruct(error)
        elif not self._life.cancel_called:
            self._follow_route()
        return self._obstacle

    def _follow_route(self) -> None:
        if self.destination.paused:
            self._hang_up()
            self._obstacle = None
            self._store.revise(route=None)
            return
        try:
            if self._store.refusal:
                raise self._store.refusal.with_traceback(None)
            route = route_to(self.destination)
        except SwarmError as error:
            self._hang_up()
            self._obstruct(error)
            return
        self._obstacle, self._credential_checks, self._credential_due = None, 0, -math.inf
        if self._line is None or self._line.route != route:
            self._hang_up()
            self._line = RelayConnection(route, self._places)
            self._nursery.start_soon(self._line.run, self._on_lost, self._on_back)
            self.catch_up()
        if route.fingerprint != self._store.standing.route:
            self._store.revise(route=route.fingerprint, is_failing=False)
            self._delivery.replay(outcomes_too=True)

    def _hang_up(self) -> None:
        if self._line is not None:
            self._line.close()
            self._line = None

    async def _deliver(self, line: RelayConnection, parcel: Parcel) -> None:
        self._tell()
        try:
            await line.deliver(parcel)
        except ClosedError:
            raise
        except SwarmError as error:
            self._note_failure(error)
            raise
        self._store.revise(is_failing=False, last_success_at=clock.now())

    def _on_lost(self, error: SwarmError) -> None:
        self._note_failure(error)
        self._wake()

    def _on_back(self) -> None:
        """Send the active agents again, since the receiver may be a new process."""
        self._store.revise(is_failing=False)
        if self._line is not None:
            self._line.backoff.forget_outage()
        self._delivery.replay(outcomes_too=False)
        self._wake()

    def _obstruct(self, error: SwarmError) -> None:
        if self._obstacle is None or self._obstacle.args != error.args:
            self._note(error)
        self._obstacle = error

    def _note_failure(self, error: SwarmError) -> None:
        self._note(error)
        self._store.revise(is_failing=True)

    def _note(self, error: SwarmError) -> None:
        reason = Reason(error.code, error.message)
        if reason != self._store.standing.last_error or self.describe().status == "ok":
            logger.warning("relay %s: %s", self.name, error)
        self._store.revise(last_error=reason, last_error_at=clock.now())

    def _wake(self) -> None:
        self._news.set()
        self._tell()

    def _tell(self) -> None:
        if (record := self.describe()) != self._told and not self._life.cancel_called:
            self._told = record
            self._announce(record)
