"""The sandbox's way to the network: an HTTP proxy for the hosts that `hosts.py` allows.

It takes CONNECT, and plain requests with a whole URL. A connection is tied to the one host that its
first request names, and what passes through is not read. If the person has a proxy of their own,
the connection goes on through that.
"""

import binascii
import contextlib
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from trio_swarm.sandbox.wrapper import hosts
from trio_swarm.sandbox.wrapper.hosts import Reach, Target

_CHUNK = 64 * 1024
_LONGEST_HEAD = 64 * 1024
_CONNECT_SECONDS = 30
_MOST_CONNECTIONS = 256
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
_FIELD = re.compile(r"([\w.-]+):(.*)", re.ASCII)
_OF_THIS_HOP = ("proxy-authorization", "proxy-connection", "connection", "keep-alive", "host")


class HostRefusedError(Exception):
    def __init__(self, target: Target, why: str = "") -> None:
        named, entry = (hosts.spelled(target, exactly=it) for it in (False, bool(why)))
        cure = f'To allow it, add "{entry}" to `hosts` under [sandbox] in the settings.'
        super().__init__(f"The sandbox refused a connection to {named}{why}. {cure}")
        self.host = named


class Proxy:
    def __init__(
        self,
        entries: Sequence[str],
        upstream: Mapping[str, str],
        on_refusal: Callable[[str, str], None],
    ) -> None:
        """`upstream` has the person's proxy for "http" and "https", and its exceptions as "no"."""
        self._entries, self._upstream, self._on_refusal = entries, upstream, on_refusal
        self._room = threading.Semaphore(_MOST_CONNECTIONS)

    def serve(self, descriptor: int, host: str | None) -> None:
        """Accept connections in a thread. With a `host` and its port, each goes straight there."""
        listener, target = socket.socket(fileno=descriptor), hosts.split(host) if host else None

        def accept() -> None:
            while self._room.acquire():
                try:
                    _in_thread(self._handle, listener.accept()[0], target)
                except (OSError, RuntimeError):  # Descriptors or threads have run out for now.
                    self._room.release()
                    time.sleep(0.1)

        _in_thread(accept)

    def _handle(self, client: socket.socket, target: Target | None) -> None:
        try:
            with client, contextlib.suppress(OSError):
                if target:
                    _join(client, _connect(target, "any"))
                else:
                    self._answer(client)
        finally:
            self._room.release()

    def _answer(self, client: socket.socket) -> None:
        try:
            (start, *headers), rest = _read_head(client)
            if not (asked := _REQUEST_LINE.fullmatch(start)):
                raise ValueError("its first line is no request")
            method, url, version = asked.groups()
            if method == "CONNECT":
                server = self._tunnel_to(_checked(hosts.split(url)))
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                limit = None
            else:
                server, limit = self._request(method, url, version, headers)
        except HostRefusedError as refusal:
            self._on_refusal(str(refusal), refusal.host)
            _reply(client, "403 Forbidden", str(refusal))
        except ValueError as error:
            _reply(client, "400 Bad Request", f"The sandbox's proxy cannot take this: {error}")
        except OSError as error:
            _reply(client, "502 Bad Gateway", f"The sandbox's proxy could not connect: {error}")
        else:
            _join(client, server, rest, limit)

    def _tunnel_to(self, target: Target) -> socket.socket:
        reach = self._reach_of(target)
        if not (upstream := self._upstream_for("https", target, reach)):
            return _connect(target, reach)
        named = hosts.spelled(target, exactly=True)
        server = _ask_proxy(upstream, [f"CONNECT {named} HTTP/1.1", f"Host: {named}"])
        (status, *_), _ = _read_head(server, step=1)  # What follows is the tunnel's.
        if status.split(" ")[1:2] != ["200"]:
            server.close()
            raise OSError(f"your own proxy answered {status!r}")
        return server

    def _request(
        self, method: str, url: str, version: str, headers: list[str]
    ) -> tuple[socket.socket, int | None]:
        """Send a plain request's head. Also returns how much more the client may send."""
        parts = urlsplit(url)
        if parts.scheme != "http":
            raise ValueError("only CONNECT and whole http:// addresses are served")
        target = _checked(((parts.hostname or "").rstrip("."), parts.port or 80))
        reach, named = self._reach_of(target), hosts.spelled(target, exactly=target[1] != 80)
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        fields = [_field(line) for line in headers]
        names = [name for name, _ in fields]
        kept = [line for line, name in zip(headers, names, strict=True) if name not in _OF_THIS_HOP]
        kept += [f"Host: {named}", f"Connection: {'upgrade' if 'upgrade' in names else 'close'}"]
        if not (upstream := self._upstream_for("http", target, reach)):
            server = _connect(target, reach)
            server.sendall(_head([f"{method} {path} {version}", *kept]))
            return server, None
        # Another proxy would take whatever follows the body for a request to any host.
        lengths = [value for name, value in fields if name == "content-length"] or ["0"]
        if "transfer-encoding" in names or lengths[1:] or not lengths[0].isdigit():
            raise ValueError("a body must have one Content-Length")
        limit = int(lengths[0])
        return _ask_proxy(upstream, [f"{method} http://{named}{path} {version}", *kept]), limit

    def _reach_of(self, target: Target) -> Reach:
        if reach := hosts.reach_of(target, self._entries):
            return reach
        raise HostRefusedError(target)

    def _upstream_for(self, scheme: str, target: Target, reach: Reach) -> str | None:
        host, upstream = target[0], self._upstream.get(scheme)
        if not upstream or hosts.loopback_address(host):
            return None
        for exception in self._upstream.get("no", "").lower().replace(",", " ").split():
            name = exception.lstrip("*.")
            if not name or f".{host}".endswith(f".{name}") or name == f"{host}:{target[1]}":
                return None
        # That proxy may well be on this machine. A name that only it can look up is left to it.
        with contextlib.suppress(socket.gaierror):
            _addresses(target, reach)
        return upstream


def _field(line: str) -> tuple[str, str]:
    if not (found := _FIELD.fullmatch(line)):
        raise ValueError("it has a line that is no header")
    return found[1].lower(), found[2].strip()


def _checked(target: Target) -> Target:
    if not (_HOST.fullmatch(target[0]) and target[1]):
        raise ValueError("it names no host and port")
    return target


def _addresses(target: Target, reach: Reach) -> list[str]:
    found = [str(it[4][0]) for it in socket.getaddrinfo(*target, type=socket.SOCK_STREAM)]
    if allowed := [address for address in found if hosts.may_lead_to(reach, address)]:
        return allowed
    raise HostRefusedError(target, f", which leads to the local address {found[0]}")


def _connect(target: Target, reach: Reach) -> socket.socket:
    """Connect to an address that was checked, since a second look-up could give another."""
    *others, last = _addresses(target, reach)
    for address in others:
        with contextlib.suppress(OSError):
            return socket.create_connection((address, target[1]), _CONNECT_SECONDS)
    return socket.create_connection((last, target[1]), _CONNECT_SECONDS)


def _ask_proxy(address: str, lines: list[str]) -> socket.socket:
    parts = urlsplit(address)
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        encoded = binascii.b2a_base64(login, newline=False).decode()
        lines = [*lines, f"Proxy-Authorization: Basic {encoded}"]
    server = _connect((parts.hostname or "", parts.port or 80), "any")
    server.sendall(_head(lines))
    return server


def _head(lines: Sequence[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _read_head(peer: socket.socket, step: int = _CHUNK) -> tuple[list[str], bytes]:
    """Return the lines of a message's head, and what came after it."""
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _LONGEST_HEAD or not (more := peer.recv(step)):
            raise ValueError("its head does not end")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    lines = head.decode("latin-1").split("\r\n")
    if any("\n" in line or "\r" in line for line in lines):
        raise ValueError("its lines must end in CR LF")
    return lines, rest


def _reply(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    fields = ["Content-Type: text/plain", f"Content-Length: {len(body)}", "Connection: close"]
    client.sendall(_head([f"HTTP/1.1 {status}", *fields]) + body)
    client.shutdown(socket.SHUT_WR)
    client.settimeout(1)
    while client.recv(_CHUNK):  # Closing on an unread body would reset the reply away.
        pass


def _join(
    client: socket.socket, server: socket.socket, first: bytes = b"", limit: int | None = None
) -> None:
    """Copy both ways until both have ended. At most `limit` bytes go to the server."""
    with server:
        for peer in (client, server):
            peer.settimeout(None)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sending = _in_thread(_copy, client, server, first, limit)
        _copy(server, client, b"", None)
        sending.join()


def _copy(source: socket.socket, sink: socket.socket, data: bytes, limit: int | None) -> None:
    try:
        while data := data or source.recv(_CHUNK):
            sink.sendall(data[:limit])
            data, limit = b"", limit and max(limit - len(data), 0)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for peer in (source, sink):  # This wakes the thread that copies the other way.
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)


def _in_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
