"""One HTTP request."""

import functools
import logging
import re
import ssl
import urllib.request
from urllib.parse import urlsplit

import httpx2
import socksio
import trio

from trio_swarm import __version__
from trio_swarm.protocol.errors import Code
from trio_swarm.relay.transports.base import DeliveryError
from trio_swarm.relay.transports.failures import breakdown, refusal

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
    except (httpx2.ProxyError, socksio.SOCKSError):
        refused = "The daemon's proxy refused the connection, or could not make it."
        raise DeliveryError(Code.RELAY_FAILED, f"It cannot be reached. {refused}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise breakdown(error) from None
    return kept


async def _client_for(url: str) -> httpx2.AsyncClient:
    try:
        trust = await trio.to_thread.run_sync(_trust)
    except OSError:
        wrong = "The daemon's SSL_CERT_FILE or SSL_CERT_DIR cannot be read."
        raise DeliveryError(Code.RELAY_FAILED, f"{wrong} Restart it without that.") from None
    try:
        proxy = await trio.to_thread.run_sync(_proxy_for, url)
        return httpx2.AsyncClient(
            verify=trust, timeout=None, follow_redirects=False, trust_env=False, proxy=proxy
        )
    except (ValueError, httpx2.InvalidURL):
        wrong = "The daemon's HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is no HTTP or SOCKS5 address."
        cure = "Correct it, or put this host in NO_PROXY, and run `swarm daemon restart`."
        raise DeliveryError(Code.RELAY_FAILED, f"{wrong} {cure}") from None


def _proxy_for(url: str) -> str | None:
    """Choose the proxy. httpx would refuse every URL for one variable that it cannot read."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not proxy or is_local or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    # GNOME's settings export socks://, and curl takes a bare address for HTTP.
    return re.sub("^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}"


@functools.cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
