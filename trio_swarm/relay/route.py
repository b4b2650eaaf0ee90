"""A destination together with its credentials, as they are in their files just now."""

import base64
import hashlib
import os
import re
from dataclasses import dataclass, field

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import RelayKind
from trio_swarm.relay.destinations import Destination
from trio_swarm.system import files

_LONGEST = 16384


@dataclass(frozen=True)
class Endpoint:
    kind: RelayKind
    url: str = field(repr=False)
    token: str | None = field(default=None, repr=False)
    secret: bytes | None = field(default=None, repr=False)

    @property
    def fingerprint(self) -> str:
        """Return a hash by which the next daemon sees a change, and no credential."""
        whole = ascii((self.kind, self.url, self.token, self.secret))
        return hashlib.sha256(whole.encode()).hexdigest()[:16]


def route_to(destination: Destination) -> Endpoint:
    token = _read(destination.token_file) if destination.token_file else None
    secret = _read_secret(destination.secret_file) if destination.secret_file else None
    return Endpoint(destination.real_kind, destination.url, token, secret)


def _read(path: str) -> str:
    try:
        # Not blocking, since a pipe with no writer would stop the whole daemon.
        with files.opened(os.path.expanduser(path), os.O_RDONLY | os.O_NONBLOCK) as file:
            text = os.read(file, _LONGEST + 1).decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise _unusable(path, f"cannot be read: {error.strerror}") from None
    if not text:
        raise _unusable(path, "is empty")
    if len(text) > _LONGEST or not re.fullmatch(r"[!-~]+", text):
        raise _unusable(path, "must hold one word of ASCII and nothing else")
    return text


def _read_secret(path: str) -> bytes:
    text = _read(path).removeprefix("whsec_").rstrip("=")
    try:
        if secret := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return secret
    except ValueError:
        pass
    raise _unusable(path, "must hold a secret in base64, with or without whsec_ before it")


def _unusable(path: str, why: str) -> SwarmError:
    return SwarmError(Code.CREDENTIAL_REQUIRED, f"{path} {why}. Nothing is sent until it is fixed.")
