"""The parameters and results of the methods about the daemon and its engines."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from trio_swarm.protocol.methods.base import Method, Nothing, Word
from trio_swarm.protocol.records import (
    EngineCheck,
    ModelChoice,
    Permissions,
    Problem,
    RestoreSummary,
)


class DaemonInfo(Struct):
    pid: int
    version: str
    protocol: int
    host: str
    socket: str
    log: str
    problems: list[Problem]
    restore: RestoreSummary


class EngineChecks(Struct):
    engines: list[EngineCheck]


class SystemReport(Struct):
    keychain: Annotated[str | None, Meta(description="Why engines cannot read the keychain")]
    folders: Annotated[list[str], Meta(description="Why each folder is closed to the daemon")]
    keep_awake: Annotated[str | None, Meta(description="Why idle sleep cannot be held off")]
    sandbox: Annotated[str | None, Meta(description="Why no sandbox can be made")] = None


class Ping(Method[Nothing]):
    """Check that the daemon answers."""

    method = "daemon.ping"


class Info(Method[DaemonInfo]):
    """Describe the daemon, what is wrong, and what it restored."""

    method = "daemon.info"


class CheckSystem(Method[SystemReport]):
    """Find what the system withholds from the daemon. `cwd` and agents' folders are tried."""

    method = "daemon.check"
    cwd: str | None = None
    path: Annotated[str, Meta(description="The PATH to find bubblewrap on")] | None = None


class StopDaemon(Method[Nothing]):
    """End the daemon. Engines run on, unless `agents` is true."""

    method = "daemon.stop"
    agents: bool = False
    restart: Annotated[bool, Meta(description="Let waiting clients start the next one")] = False


class Discover(Method[dict[str, Any]]):
    """Return this document."""

    method = "rpc.discover"


class EngineOptions(Struct):
    permissions: Permissions
    """The level that a new agent gets unless it is given one."""
    models: list[ModelChoice]


class ListOptions(Method[EngineOptions]):
    """Say what a new agent can choose from. To learn its models, the engine is started briefly."""

    method = "engine.options"
    engine: Word | None = None
    profile: Word | None = None
    provider: Word | None = None
    model: Word | None = None
    env: dict[str, str] | None = None


class CheckEngines(Method[EngineChecks]):
    """Start each engine in `env` with no prompt, and end it again."""

    method = "engine.check"
    env: dict[str, str] | None = None
