"""What every way of delivering has in common."""

import abc
import email.utils
import http
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.relay.activity import Message
from trio_swarm.relay.route import Endpoint
from trio_swarm.system import clock
from trio_swarm.system.places import Places

ATTEMPT_SECONDS = 10
LONGEST_RETRY_AFTER = 3600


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


def refusal(status: int, retry_after: str | None) -> DeliveryError:
    known = {known.value: f" {known.phrase}" for known in http.HTTPStatus}
    said = f"It answered {status}{known.get(status, '')}."
    if status in (401, 403):
        return DeliveryError(Code.CREDENTIAL_REQUIRED, f"{said} Check the token.")
    if 300 <= status < 400:
        cure = "A redirect is never followed. Give the URL that it leads to."
        return DeliveryError(Code.RELAY_FAILED, f"{said} {cure}")
    seconds = min(_seconds_in(retry_after or ""), LONGEST_RETRY_AFTER)
    asked = f" It asked for a pause of {seconds:.0f} s." if seconds else ""
    return DeliveryError(Code.RELAY_FAILED, said + asked, seconds, is_rate_limit=status == 429)


def breakdown(error: BaseException) -> DeliveryError:
    """Word a network library's exception, whose own text may quote what was sent."""
    cause = "the connection ended, or the answer made no sense"
    for inner in causes(error):
        if isinstance(inner, ssl.SSLCertVerificationError):
            cause = f"its certificate is not trusted ({inner.verify_message})"
        elif isinstance(inner, ssl.SSLError):
            cause = f"TLS failed ({inner.reason})"
        elif isinstance(inner, socket.gaierror):
            cause = f"its host was not found ({inner.strerror})"
        elif isinstance(inner, OSError) and inner.errno:
            cause = os.strerror(inner.errno).lower()
        else:
            continue
        break
    return DeliveryError(Code.RELAY_FAILED, f"It cannot be reached: {cause}.")


def causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from causes(inner)
    elif earlier := error.__cause__ or error.__context__:
        yield from causes(earlier)


def _seconds_in(retry_after: str) -> float:
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    try:
        when = email.utils.parsedate_to_datetime(retry_after)
        return max((when.replace(tzinfo=when.tzinfo or UTC) - clock.now()).total_seconds(), 0)
    except (ValueError, OverflowError):
        return 0
