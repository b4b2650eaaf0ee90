"""What every way of delivering has in common."""

import abc
from collections.abc import Callable
from dataclasses import dataclass

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.relay.activity import Message
from trio_swarm.relay.route import Endpoint
from trio_swarm.system.places import Places

ATTEMPT_SECONDS = 10


@dataclass(frozen=True)
class Parcel:
    id: str
    message: Message
    is_alert: bool
    """Whether it is something that a person should be told of, and has not been."""
    link: str | None = None
    """The address of its agent on the page, if the settings say where that is."""


class DeliveryError(SwarmError):
    """A failed attempt. It quotes neither the URL nor the reply, which may hold a secret."""

    def __init__(
        self, code: str, message: str, retry_after: float = 0, *, is_rate_limit: bool = False
    ) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after
        self.is_rate_limit = is_rate_limit


class Transport(abc.ABC):
    def __init__(self, route: Endpoint, places: Places) -> None:
        self.route = route
        self.places = places

    @abc.abstractmethod
    async def send(self, parcel: Parcel) -> None:
        """Returns once it is acknowledged, or raises DeliveryError. One call at a time."""

    async def read_allowance(self) -> tuple[int, int] | None:
        """How many messages a day it takes, and how many are left, if it tells."""
        return None

    async def keep(
        self, on_lost: Callable[[SwarmError], None], on_back: Callable[[], None]
    ) -> None:
        """Hold a connection open until cancelled, if this kind has one."""
        return


def too_slow() -> DeliveryError:
    return DeliveryError(Code.TIMEOUT, f"It did not answer in full within {ATTEMPT_SECONDS} s.")
