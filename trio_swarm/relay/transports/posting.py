"""One HTTP request."""

import functools
import logging
import ssl
from urllib.parse import urlsplit

import httpx2
import trio

from trio_swarm import __version__
from trio_swarm.protocol.errors import Code
from trio_swarm.relay.transports.base import DeliveryError, breakdown, refusal

# At INFO it logs each URL, and a URL may be the secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)


_KEPT_BYTES = 256 * 1024


async def post(url: str, token: str | None, body: bytes, headers: dict[str, str]) -> None:
    await _request("POST", url, token, body, {"Content-Type": "application/json"} | headers)


async def get(url: str, token: str | None) -> bytes:
    return await _request("GET", url, token, None, {"Accept-Encoding": "identity"})


async def _request(
    method: str, url: str, token: str | None, body: bytes | None, headers: dict[str, str]
) -> bytes:
    """Returns the start of the reply.

    It has a connection of its own: messages are rare, and an idle daemon holds nothing open.
    """
    headers = {"User-Agent": f"trio-swarm/{__version__}"} | headers
    if token:
        headers["Authorization"] = f"Bearer {token}"
    kept = b""
    try:
        async with (
            await _client_for(url) as client,
            client.stream(method, url, content=body, headers=headers) as reply,
        ):
            if not reply.is_success:
                raise refusal(reply.status_code, reply.headers.get("Retry-After"))
            async for chunk in reply.aiter_raw():
                kept += chunk[: _KEPT_BYTES - len(kept)]
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise breakdown(error) from None
    return kept


async def _client_for(url: str) -> httpx2.AsyncClient:
    may_use_proxy = urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1")
    try:
        trust = await trio.to_thread.run_sync(_trust)
        return httpx2.AsyncClient(
            verify=trust, timeout=None, follow_redirects=False, trust_env=may_use_proxy
        )
    except (ImportError, ValueError, OSError, httpx2.InvalidURL):
        wrong = "The daemon's HTTPS_PROXY, ALL_PROXY or SSL_CERT_FILE cannot be used."
        raise DeliveryError(Code.RELAY_FAILED, f"{wrong} Restart it without that.") from None


@functools.cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
