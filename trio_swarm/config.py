"""`config.toml`: its shape, and the last good reading of it."""

import codecs
import os
import re
import tomllib
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from trio_swarm.protocol import rules
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.protocol.methods.base import Amount, Count
from trio_swarm.protocol.records import Permissions

Seconds = Annotated[float, Meta(ge=0)]
Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Script = Annotated[str, Meta(pattern=r"^[^\x00]*$")]

_HOST = re.compile(
    r"(\*|(\*\.)?[\w-][\w.-]*|\[[\da-f:.]+\])(:(?P<port>[1-9]\d{0,4}))?", re.A | re.I
)
_PAGE = re.compile(
    r"(?P<page>https?://([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?(/[\w./~-]*)?)([?#].*)?", re.A | re.I
)


class SettingsTable(Struct, frozen=True):
    pass


class Defaults(SettingsTable, frozen=True):
    engine: str | None = None
    permissions: Permissions = "ask"
    worktree: bool = False
    sandbox: bool = False


class Graces(SettingsTable, frozen=True):
    initial_grace: Seconds = 10
    orphan_grace: Seconds = 30
    idle_linger: Seconds = 300
    start_timeout: Annotated[float, Meta(gt=0)] = 60


class Restore(SettingsTable, frozen=True):
    settle: Seconds = 10
    budget: Annotated[float, Meta(gt=0)] = 600
    continue_interrupted: bool = False


class Limits(SettingsTable, frozen=True):
    max_working: Count = 8
    max_agent_usd: Amount | None = None
    max_agent_tokens: Count | None = None
    max_daily_usd: Amount | None = None
    max_daily_tokens: Count | None = None
    request_timeout: Amount | None = None
    check_timeout: Amount = 3600
    max_depth: Annotated[int, Meta(ge=0)] = 3
    max_children: Annotated[int, Meta(ge=0)] = 32


class Power(SettingsTable, frozen=True):
    keep_awake: bool = True


class EngineSettings(SettingsTable, frozen=True):
    command: Command
    protocol: Literal["acp", "terminal"] | None = None
    """Only for an engine that is not built in."""
    resume: Command | None = None

    def __post_init__(self) -> None:
        if self.resume and self.protocol != "terminal":
            raise ValueError('resume is only for protocol = "terminal"')


class Profile(SettingsTable, frozen=True):
    base_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    key_file: str | None = None
    key_command: Command | None = None
    config_dir: str | None = None
    env: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.key_file and self.key_command:
            raise ValueError("Give key_file or key_command, not both")
        if self.base_url and not self.has_key:
            raise ValueError("A base_url needs key_file or key_command, or it would get your login")

    @property
    def has_key(self) -> bool:
        return bool(self.key_file or self.key_command)


class RuleLists(SettingsTable, frozen=True):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for text in (*self.allow, *self.deny):
            rules.parse(text)


class Repository(RuleLists, frozen=True):
    setup: Script | None = None
    check: Script | None = None
    protect: tuple[str, ...] = ()


class Worktrees(SettingsTable, frozen=True):
    setup: Script | None = None
    setup_timeout: Annotated[float, Meta(gt=0)] = 1800
    repositories: dict[str, Repository] = {}

    def of_repository(self, tops: Iterable[str], home: str) -> Repository:
        """Return the settings for the first of these folders that has any."""
        by_folder = {
            os.path.realpath(os.path.join(home, folder.removeprefix("~/"))): own
            for folder, own in self.repositories.items()
            if "\0" not in folder
        }
        return next((by_folder[top] for top in tops if top in by_folder), Repository())


class PullRequests(SettingsTable, frozen=True):
    checks_appear_within: Seconds = 60
    """After a push, checks that have passed are not taken to be all of them before this."""
    look_every: Annotated[float, Meta(gt=0)] = 10


class Environment(SettingsTable, frozen=True):
    store: tuple[str, ...] = ()
    """The secrets that may be kept on disk. In a name, * stands for any text."""


class SandboxSettings(SettingsTable, frozen=True):
    hosts: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """The secrets that a sandbox gets. In a name, * stands for any text."""

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not (found := _HOST.fullmatch(host)) or int(found["port"] or 0) > 65535:
                forms = "docs.example, *.example or localhost:5432"
                raise ValueError(f"hosts has {host!r}. Give only a host, such as {forms}")
        for path in (*self.read, *self.write):
            if not f"{path}/".startswith(("/", "~/")) or "\0" in path or not path:
                raise ValueError(f"the path {path!r} must begin with / or ~/")


class Web(SettingsTable, frozen=True):
    address: str | None = None
    """Where a phone finds the page."""

    def __post_init__(self) -> None:
        if self.address is not None and not _PAGE.fullmatch(self.address.strip()):
            # It is not quoted, since it may hold the token.
            raise ValueError("address must be a URL such as https://laptop.example/swarm/")

    @property
    def page(self) -> str | None:
        """The address without the token, which a link that was pasted whole has."""
        found = _PAGE.fullmatch((self.address or "").strip())
        return found and found["page"].rstrip("/") + "/"


class Pool(SettingsTable, frozen=True):
    """Only `swarm pool` reads these."""

    address: Annotated[str, Meta(pattern=r"^([\w.-]+|\[[0-9a-fA-F:]+\]):\d+$")] = "127.0.0.1:7233"
    namespace: str = "default"
    tls: bool | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    api_key_file: str | None = None
    silent_after: Annotated[float, Meta(ge=2, le=86400)] = 30

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("Give cert_file and key_file together")


class Settings(SettingsTable, frozen=True):
    defaults: Defaults = Defaults()
    permissions: RuleLists = RuleLists()
    pull_requests: PullRequests = PullRequests()
    lifecycle: Graces = Graces()
    restore: Restore = Restore()
    limits: Limits = Limits()
    power: Power = Power()
    worktrees: Worktrees = Worktrees()
    environment: Environment = Environment()
    sandbox: SandboxSettings = SandboxSettings()
    web: Web = Web()
    pool: Pool = Pool()
    engines: dict[str, EngineSettings] = {}
    profiles: dict[str, Profile] = {}


class SettingsFile:
    """Read afresh at each use, so that an edit needs neither a restart nor a watcher."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.error: SwarmError | None = None
        self._good = Settings()
        self._source = b""

    def current(self) -> Settings:
        """The file's settings, or the last good ones while `error` says what is wrong with it."""
        try:
            source = self._read()
            if source != self._source:
                self._good, self._source = parse(source), source
            self.error = None
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.error = SwarmError(Code.INVALID_SETTINGS, f"{self.path}: {cause}")
        return self._good

    def _read(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return b""


_T = TypeVar("_T", bound=SettingsTable)


def parse(source: bytes) -> Settings:
    return parse_as(source, Settings)


def parse_as(source: bytes, kind: type[_T]) -> _T:
    """Raises ValueError, with the key or the line."""
    return _convert(tomllib.loads(decode(source)), kind, "")


def decode(source: bytes) -> str:
    wide = source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return source.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file as UTF-8.") from None


def _convert(table: Any, kind: type[_T], where: str) -> _T:
    """Convert table by table, because msgspec's errors leave out the keys of a dict."""
    if not isinstance(table, dict):
        raise ValueError(f"{where.rstrip('.')} must be a table.")
    fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for key, value in table.items():
        if key not in fields:
            hint = suggestion(key, list(fields)) or f" Known here: {', '.join(fields)}."
            raise ValueError(f"unknown key {where}{key}.{hint}")
        if _is_table(fields[key]):
            _convert(value, fields[key], f"{where}{key}.")
        for inner in filter(_is_table, get_args(fields[key])):
            for name, entry in value.items() if isinstance(value, dict) else ():
                _convert(entry, inner, f"{where}{key}.{name}.")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$.")
        key = re.split(r"[`\[]", path)[0]
        choices = _choices(fields[key]) if cause.startswith("Invalid enum") else ()
        hint = f" Choose from: {', '.join(choices)}." if choices else ""
        raise ValueError(f"{(where + key).rstrip('.')}: {cause}.{hint}") from None


def _choices(kind: Any) -> list[str]:
    """The words of a Literal, which may be optional."""
    if isinstance(kind, str):
        return [kind]
    return [word for inner in get_args(kind) for word in _choices(inner)]


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, SettingsTable)
