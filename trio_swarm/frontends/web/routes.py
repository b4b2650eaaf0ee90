"""What each HTTP request gets: a file of the page, a refusal, or the socket."""

import json
import os
from importlib import resources
from typing import NamedTuple

import h11

from trio_swarm.frontends.web.hosts import Hosts
from trio_swarm.frontends.web.token_file import TokenFile

SUBPROTOCOL = "trio-swarm"

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; manifest-src 'self'; "  # `data:` is for a photo that has yet to be sent.
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With no policy to make trusted values, the browser refuses to parse any string as HTML.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_EVERY_RESPONSE = (
    ("Content-Security-Policy", _POLICY),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
    ("Connection", "close"),
)


class Response(NamedTuple):
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...]


class Upgrade(NamedTuple):
    """The request may have the socket."""

    token: str


def respond(status: int, body: bytes, kind: str, *extra: tuple[str, str]) -> Response:
    own = (("Content-Type", kind), ("Content-Length", str(len(body))))
    return Response(status, body, (*own, *extra, *_EVERY_RESPONSE))


def say(status: int, sentence: str, *extra: tuple[str, str]) -> Response:
    return respond(status, f"{sentence}\n".encode(), "text/plain; charset=utf-8", *extra)


class Routes:
    def __init__(self, hosts: Hosts, token_file: TokenFile, host_name: str | None = None) -> None:
        self._hosts = hosts
        self._token_file = token_file
        # The same for everyone, so they need no token. No request's path reaches the disk.
        self._files = {
            f"/{file.name}": respond(200, file.read_bytes(), kind)
            for file in resources.files(__package__).joinpath("page").iterdir()
            if (kind := _TYPES.get(os.path.splitext(file.name)[1]))
        }
        self._files["/"] = self._files.pop("/index.html")
        place = self._files["/place.js"].body.replace(b"null", json.dumps(host_name).encode())
        self._files["/place.js"] = respond(200, place, _TYPES[".js"])

    def answer(self, request: h11.Request, own_ip: str) -> Response | Upgrade:
        path = request.target.decode("latin-1").partition("?")[0]
        # Behind a proxy that is not allowed yet, the page must load to say so.
        origin = _header(request, b"origin") if path == "/rpc" else None
        if objection := self._hosts.objection(_header(request, b"host") or "", origin, own_ip):
            return say(403, objection)
        if path == "/rpc":
            return self._guard_socket(request)
        if path not in self._files:
            return say(404, "There is no such page.")
        if request.method not in (b"GET", b"HEAD"):
            return say(405, "This can only be read.", ("Allow", "GET, HEAD"))
        return self._files[path]

    def _guard_socket(self, request: h11.Request) -> Response | Upgrade:
        token = _offered_token(request)
        if not self._token_file.accepts(token):
            wrong = "The token is missing or wrong. `swarm web --link` prints the right one."
            return say(401, wrong, ("WWW-Authenticate", "Bearer"))
        # A browser hides why a WebSocket was refused, so the page asks again without upgrading.
        if (_header(request, b"upgrade") or "").lower() != "websocket":
            return say(426, "This is a WebSocket.", ("Upgrade", "websocket"))
        return Upgrade(token)


def _offered_token(request: h11.Request) -> str:
    """A browser can put it only among the subprotocols, and a proxy may want `Authorization`."""
    for protocol in (_header(request, b"sec-websocket-protocol") or "").split(","):
        if protocol.strip().startswith("token."):
            return protocol.strip().removeprefix("token.")
    scheme, _, token = (_header(request, b"authorization") or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else _header(request, b"swarm-token") or ""


def _header(request: h11.Request, name: bytes) -> str | None:
    values = [value for found, value in request.headers if found == name]
    return b",".join(values).decode("latin-1") if values else None
