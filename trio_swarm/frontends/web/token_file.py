"""`web.json`: the token, kept so that a bookmark outlives the server, and where it last served."""

import os
import secrets
from typing import Annotated

import msgspec

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places

_FORMAT = 1
_TOKEN_BYTES = 32


class _Versioned(msgspec.Struct):
    format: int


class Access(_Versioned):
    token: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{32,}\Z")]
    addresses: list[str]

    @property
    def links(self) -> list[str]:
        """A browser sends a fragment to no server, proxy or other site."""
        return [f"{address}#token={self.token}" for address in self.addresses]


class TokenFile:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._path = os.path.join(places.state, "web.json")

    def read(self) -> Access | None:
        try:
            data = files.read(self._path)
            if msgspec.json.decode(data, type=_Versioned).format > _FORMAT:
                newer = f"{self._path} is from a later version of trio-swarm."
                raise SwarmError(Code.NEWER_FORMAT, f"{newer} Upgrade, or delete it.")
            return msgspec.json.decode(data, type=Access)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError):
            cure = "Delete it, and `swarm web` makes a new token."
            raise SwarmError(Code.DAMAGED_RECORD, f"{self._path} is damaged. {cure}") from None

    def accepts(self, offered: str) -> bool:
        """The file is read each time, so that a new token shuts out the old one at once."""
        try:
            access = self.read()
        except SwarmError:
            return False
        return access is not None and secrets.compare_digest(
            offered.encode(), access.token.encode()
        )

    def update(self, *, addresses: list[str] | None = None, new_token: bool = False) -> Access:
        self._places.create()
        lock = os.path.join(self._places.state, "web.lock")
        with files.locked(lock):
            old = self.read()
            token = old.token if old and not new_token else secrets.token_urlsafe(_TOKEN_BYTES)
            access = Access(_FORMAT, token, addresses or (old.addresses if old else []))
            if access != old:
                files.replace(self._path, msgspec.json.encode(access) + b"\n")
        return access
