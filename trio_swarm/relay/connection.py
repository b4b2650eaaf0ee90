"""The connection to one destination.

It keeps one transport for as long as the destination's address and credentials stay the same, and
gives each attempt a time limit.
"""

import logging
import math
from collections.abc import Callable

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.relay.allowance import Allowance, Kind
from trio_swarm.relay.backoff import Backoff
from trio_swarm.relay.route import Endpoint
from trio_swarm.relay.transports import base
from trio_swarm.system import clock, imports
from trio_swarm.system.places import Places

logger = logging.getLogger(__name__)

_ALLOWANCE_SECONDS = 5
_CLASSES = {"webhook": "Webhook", "ntfy": "Ntfy", "websocket": "WebSocket", "command": "Command"}


class ClosedError(SwarmError):
    def __init__(self) -> None:
        super().__init__(Code.RELAY_FAILED, "The destination was changed meanwhile. Try again.")


async def load_transport(route: Endpoint, places: Places) -> base.Transport:
    """Import a transport's module. It keeps trying, since no later call would."""
    module = await imports.load(f"trio_swarm.relay.transports.{route.kind}", math.inf)
    if route.kind in ("webhook", "ntfy"):
        await imports.load("httpcore2", math.inf)  # httpx2 would import it at the first request.
    kind: type[base.Transport] = getattr(module, _CLASSES[route.kind])
    return kind(route, places)


class RelayConnection:
    def __init__(self, route: Endpoint, places: Places) -> None:
        self.route = route
        self.backoff = Backoff()
        self.allowance = Allowance() if route.kind == "ntfy" else None
        self._places = places
        self._transport: base.Transport | None = None
        self._is_loaded = trio.Event()
        self._life, self._attempt = trio.CancelScope(), trio.CancelScope()

    def carries(self, parcel: base.Parcel) -> bool:
        return parcel.is_alert or self.route.kind != "ntfy"

    async def run(self, on_lost: Callable[[SwarmError], None], on_back: Callable[[], None]) -> None:
        with self._life:
            try:
                self._transport = await load_transport(self.route, self._places)
                self._is_loaded.set()
                await self._transport.keep(on_lost, on_back)
            except Exception:
                logger.exception("a %s transport failed", self.route.kind)
                self._transport = None
                self._is_loaded.set()

    def close(self) -> None:
        self._life.cancel()
        self._attempt.cancel()

    async def put_off_until(self, agent: str, kind: Kind) -> float | None:
        """When to look again for room for an alert. None if there is room now."""
        if self.allowance is None:
            return None
        if kind != "request" and self.allowance.is_stale(trio.current_time()):
            figures, self._attempt = None, trio.move_on_after(_ALLOWANCE_SECONDS)
            with self._attempt:
                await self._is_loaded.wait()
                figures = await self._transport.read_allowance() if self._transport else None
            self.allowance.learn(figures, trio.current_time(), clock.now().date())
        return self.allowance.put_off_until(agent, kind, trio.current_time(), clock.now().date())

    async def deliver(self, parcel: base.Parcel) -> None:
        if self._life.cancel_called:
            raise ClosedError
        try:
            await self._send_in_time(parcel)
        except base.DeliveryError as error:
            self.backoff.failed(
                parcel.message.agent,
                trio.current_time(),
                retry_after=error.retry_after,
                is_rate_limit=error.is_rate_limit,
            )
            raise
        self.backoff.succeeded()

    async def _send_in_time(self, parcel: base.Parcel) -> None:
        self._attempt = trio.move_on_after(base.ATTEMPT_SECONDS)
        with self._attempt:
            await self._is_loaded.wait()
            return await self._send(parcel)
        raise ClosedError if self._life.cancel_called else base.too_slow()

    async def _send(self, parcel: base.Parcel) -> None:
        try:
            if self._transport is not None:
                return await self._transport.send(parcel)
        except base.DeliveryError:
            raise
        except Exception:
            logger.exception("a %s transport failed", self.route.kind)
        raise SwarmError(Code.INTERNAL_ERROR, f"The daemon failed. See {self._places.log}.")
