"""Words for a refusal or a broken connection. Only the transports that use a network load this."""

import email.utils
import http
import os
import socket
import ssl
from collections.abc import Iterator
from datetime import UTC

from trio_swarm.protocol.errors import Code
from trio_swarm.relay.transports.base import DeliveryError
from trio_swarm.system import clock

LONGEST_RETRY_AFTER = 3600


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
