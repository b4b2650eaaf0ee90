"""`relays.toml`: its shape, reading it, and changing it without losing a person's comments."""

import os
import re
import shlex
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import asdict

from trio_swarm import config
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import RelayKind
from trio_swarm.system import clock, files

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_TOPIC = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NEW_FILE = "format = 1\n"


class Destination(config.SettingsTable, frozen=True):
    url: str
    """For a command, its command line."""
    kind: RelayKind | None = None
    token_file: str | None = None
    secret_file: str | None = None
    paused: bool = False

    def __post_init__(self) -> None:
        """Check the entry. No error repeats the URL, which may hold a secret."""
        if self.real_kind == "command":
            _check_command(self.url)
        else:
            _check_url(self.url, self.real_kind)
        if self.secret_file and self.real_kind != "webhook":
            raise ValueError("Only a webhook is signed. Give the others a token file")
        for path in filter(None, (self.token_file, self.secret_file)):
            if not path.startswith(("/", "~")) or "\0" in path:
                raise ValueError("A token or secret file needs a path that begins with / or ~")

    @property
    def real_kind(self) -> RelayKind:
        if self.kind is not None:
            return self.kind
        if self.url.lower().startswith(("ws://", "wss://")):
            return "websocket"
        return "ntfy" if re.match(r"https?://ntfy\.sh(/|$)", self.url, re.I) else "webhook"

    @property
    def shown_url(self) -> str:
        """The URL without its query, in which some services take a token."""
        if self.real_kind == "command" or "?" not in self.url:
            return self.url
        return self.url.partition("?")[0] + "?..."


class _File(config.SettingsTable, frozen=True):
    format: Literal[1] = 1
    relays: dict[str, Destination] = {}

    def __post_init__(self) -> None:
        for name in self.relays:
            check_name(name)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        rule = "Use up to 64 letters, digits, '.', '_' and '-', beginning with a letter or digit"
        raise ValueError(f"{name[:100]!r} cannot be a name. {rule}")


def _check_command(line: str) -> None:
    try:
        words = shlex.split(line)
    except ValueError:
        raise ValueError("The command has a quote or a backslash that is not closed") from None
    if not words or "\0" in line:
        raise ValueError("The command must name a program, and hold no NUL character")


def _check_url(url: str, kind: RelayKind) -> None:
    plain, secure = ("ws", "wss") if kind == "websocket" else ("http", "https")
    if not re.fullmatch(r"[!-~]*", url):
        cure = "Percent-encode them, or for a program use the kind `command`"
        raise ValueError(f"The URL has spaces or characters that are not ASCII. {cure}")
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in (plain, secure) and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError("The URL's host or port is not valid") from None
    if not is_whole:
        cure = "For a program, use the kind `command`"
        raise ValueError(f"The URL must begin with {secure}://HOST or {plain}://HOST. {cure}")
    if "@" in parts.netloc:
        raise ValueError("The URL holds a login, which would be shown. Use a token file")
    if kind == "ntfy" and not _TOPIC.fullmatch(parts.path.rstrip("/").rpartition("/")[2]):
        raise ValueError("An ntfy URL ends in a topic of up to 64 letters, digits, '_' and '-'")


class DestinationsFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self._source = b""
        self._parsed = _File()

    def read(self) -> dict[str, Destination]:
        try:
            if (source := self._read()) != self._source:
                self._parsed, self._source = config.parse_as(source, _File), source
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise SwarmError(Code.INVALID_SETTINGS, f"{self.path}: {cause}") from None
        return self._parsed.relays

    def changed_at(self) -> datetime:
        """When the file or a link to it last changed, by ctime, which a copy cannot keep."""
        try:
            seconds = max(os.stat(self.path).st_ctime, os.lstat(self.path).st_ctime)
        except OSError:
            return clock.now()
        return min(datetime.fromtimestamp(seconds, UTC), clock.now())

    def put(self, name: str, destination: Destination | None) -> None:
        """Write one destination into the file, or with None delete it."""
        before = self._read()
        try:
            wanted = {**config.parse_as(before, _File).relays, name: destination}
            after = _edited(config.decode(before), name, destination).encode()
            found = config.parse_as(after, _File).relays
        except ValueError:
            found = None
        # tomlkit can misplace what it adds among dotted keys.
        if found is None or found != {key: value for key, value in wanted.items() if value}:
            cure = "Edit it by hand, or give each destination a [relays.NAME] table."
            raise SwarmError(Code.INVALID_SETTINGS, f"{self.path} could not be changed. {cure}")
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        files.replace(os.path.realpath(self.path), after)

    def _read(self) -> bytes:
        try:
            return files.read(self.path)
        except FileNotFoundError:
            return b""


def _edited(text: str, name: str, destination: Destination | None) -> str:
    import tomlkit  # Most daemons never need it.

    text = text or _NEW_FILE
    document = tomlkit.parse(text)
    relays: Any = document.get("relays", {})
    fields = asdict(destination) if destination else {}
    if destination is None:
        relays.pop(name, None)
    elif name in relays or isinstance(relays, tomlkit.items.InlineTable):
        if name not in relays:
            relays[name] = {}
        for key, value in fields.items():
            if not value:
                relays[name].pop(key, None)
            elif relays[name].get(key) != value:
                relays[name][key] = value
    else:  # At the end, a table is right whatever style came before it.
        table = {key: value for key, value in fields.items() if value}
        return f"{text.rstrip()}\n\n{tomlkit.dumps({'relays': {name: table}})}"
    return tomlkit.dumps(document)
