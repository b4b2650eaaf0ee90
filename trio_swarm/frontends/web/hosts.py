"""The names that the server answers to, and the pages that may use it. No I/O.

`Host` is checked against DNS rebinding, by which another site's name comes to mean this machine.
`Origin` is checked because a browser lets any site open a WebSocket to any other.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<name>[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>/[a-z0-9_./~-]*)?",
    re.IGNORECASE | re.ASCII,
)
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_USUAL_PORTS = {"http": 80, "https": 443}


class Address(NamedTuple):
    scheme: str | None
    name: str
    port: int | None
    path: str

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        """A name, with or without a scheme, a port and a path."""
        found = _ADDRESS.fullmatch(text)
        if found is None or int(found["port"] or 0) > 65535:
            return None
        scheme = found["scheme"] and found["scheme"].lower()
        port = int(found["port"]) if found["port"] else None
        return cls(scheme, found["name"].lower(), port, found["path"] or "")

    def url(self, own_port: int) -> str:
        """A bare name leads straight to this server. One with a scheme is a proxy's."""
        port = self.port or (None if self.scheme else own_port)
        authority = f"{self.name}:{port}" if port else self.name
        return f"{self.scheme or 'http'}://{authority}{self.path.rstrip('/')}/"

    def is_site_of(self, origin: "Address") -> bool:
        usual = _USUAL_PORTS.get(origin.scheme or "")
        return (
            self.scheme in (None, origin.scheme)
            and self.name == origin.name
            and (self.port or usual) == (origin.port or usual)
        )


def as_name(ip: str) -> str:
    return f"[{ip}]" if ":" in ip else ip


class Hosts:
    def __init__(self, allowed: Iterable[Address]) -> None:
        self._allowed = list(allowed)

    def objection(self, host: str, origin: str | None, own_ip: str) -> str | None:
        """Why a request is refused, if it is. A program that is not a browser has no origin."""
        asked = Address.parse(host)
        if asked is None or asked.scheme or asked.path:
            return "The Host header is not a host's name."
        # Any port will do: a tunnel's differs from ours.
        if asked.name not in (*_LOOPBACK, as_name(own_ip), *(one.name for one in self._allowed)):
            return f"This server does not answer to {asked.name}. {_cure(asked.name)}"
        if origin is None:
            return None
        page = Address.parse(origin)
        if page is None or page.scheme is None or page.path:
            return "The Origin header is not a site's address."
        # A proxy may have put our own address in `Host`.
        if not any(site.is_site_of(page) for site in (asked, *self._allowed)):
            return f"A page from {origin} may not use this server. {_cure(origin)}"
        return None


def _cure(name: str) -> str:
    return f"If that is yours, start it with: swarm web --allow-host {name}"
