"""Which hosts a sandbox may reach. Pure.

An entry is a host, with or without a port. How exact it is decides how far it is trusted, since
whoever owns a name can make it lead to this machine or to its network.

    entry                 ports       the addresses that the name may lead to
    docs.example:8443     that one    any
    docs.example          80, 443     any but this machine's and link-local ones
    *.example, or *       80, 443     only public ones; it too may have a port
"""

import ipaddress
from collections.abc import Iterable
from typing import Literal

Reach = Literal["public", "network", "any"]
Target = tuple[str, int]

_NARROWEST_FIRST: tuple[Reach, ...] = ("public", "network", "any")
_WEB_PORTS = (80, 443)


def split(entry: str) -> Target:
    """Return the host and the port, which is 0 if none is given. Raises ValueError."""
    host, colon, port = entry.rpartition(":")
    if not colon or entry.endswith("]"):
        host, port = entry, "0"
    if not 0 <= int(port) < 65536:
        raise ValueError(f"{port} is not a port")
    return host.strip("[]").rstrip(".").lower(), int(port)


def spelled(target: Target, *, exactly: bool) -> str:
    """Return the entry that names a target. A web port is left out unless it is to be exact."""
    host, port = target
    host = f"[{host}]" if ":" in host else host
    return f"{host}:{port}" if exactly or port not in _WEB_PORTS else host


def reach_of(target: Target, entries: Iterable[str]) -> Reach | None:
    """How far the entries trust a target, or None if none of them names it."""
    (host, port), found = target, set[Reach]()
    for name, own_port in map(split, entries):
        if port not in ((own_port,) if own_port else _WEB_PORTS):
            continue
        if name == host:
            found.add("any" if own_port or loopback_address(host) else "network")
        elif name.startswith("*") and host.endswith(name[1:]):
            found.add("public")
    return max(found, key=_NARROWEST_FIRST.index, default=None)


def may_lead_to(reach: Reach, address: str) -> bool:
    found = ipaddress.ip_address(address)
    if isinstance(found, ipaddress.IPv6Address):
        found = found.ipv4_mapped or found
    if reach == "public":
        return found.is_global and not found.is_multicast
    return reach == "any" or not (found.is_loopback or found.is_link_local or found.is_unspecified)


def loopback_address(host: str) -> str | None:
    """The address at which a program looks for that host, if it means the machine itself."""
    if host in ("localhost", "0.0.0.0"):
        return "127.0.0.1"
    try:
        return host if ipaddress.ip_address(host).is_loopback else None
    except ValueError:
        return None
