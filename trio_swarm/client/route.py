"""The way to a daemon: this machine's socket, or a bridge on a host. Either is a plain socket."""

import contextlib
import json
import math
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from trio_swarm.client import autostart, hosts
from trio_swarm.client.hosts import LOCAL
from trio_swarm.client.retry import PATIENCE_SECONDS, Retry
from trio_swarm.client.silence import Silence
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places
from trio_swarm.system.platforms import this_system

HOST_FAILURES = (
    Code.HOST_NOT_FOUND,
    Code.HOST_UNREACHABLE,
    Code.HOST_REFUSED,
    Code.HOST_INCOMPATIBLE,
)

_SUSPENDED_SECONDS = 0.05
_QUICK_SECONDS = 2
# With no `env`, these would use the daemon's, which is that of whoever happened to start it.
_USE_AN_ENVIRONMENT = (
    *("agent.spawn", "agent.merge", "agent.fork", "engine.check", "engine.options"),
    *("repository.find", "parcel.make"),
)


class RouteDefaults:
    """For every client of this process. The command line sets them once, ahead of the verb."""

    host: str | None = None
    may_prompt = False
    report: Callable[[str], None] | None = None
    deadline: float | None = None


defaults = RouteDefaults()


class Login(NamedTuple):
    """What a person has on the daemon's machine."""

    env: dict[str, str]
    umask: int
    skew: float = 0.0
    """How many seconds that clock is ahead of ours."""
    has_service: bool | None = None
    """Known only of another machine."""

    @classmethod
    def here(cls) -> "Login":
        os.umask(umask := os.umask(0o077))
        return cls(dict(os.environ), umask)


class Route:
    def __init__(self, places: Places, host: str | None = None) -> None:
        self.places = places
        host = defaults.host if host is None else host
        self.host = None if host == LOCAL else host
        self.may_prompt = defaults.may_prompt
        """Whether ssh may ask on the terminal for a password, or about a host key."""
        self.report = defaults.report
        """Is told when a link drops, and when it is back."""
        self.patience = PATIENCE_SECONDS
        """For how long a dropped link is tried again."""
        self.timeout: float | None = None
        """For ssh to log in, in place of the usual limit."""
        self.deadline = defaults.deadline
        """By `time.monotonic`. A daemon that does not answer is waited for until then."""
        self._login: Login | None = None
        self._connected_at = 0.0

    @property
    def login(self) -> Login:
        """The environment and umask here, or on a host as of the latest connection."""
        if self.host is None:
            return Login.here()
        assert self._login is not None
        return self._login

    def connect(self, start: autostart.Start) -> socket.socket:
        if self.host is None:
            return self._connect_here(start)
        began = time.monotonic()
        try:
            return self._open_link(self.host, start)
        except SwarmError as error:
            if error.code != Code.HOST_UNREACHABLE or time.monotonic() > began + _QUICK_SECONDS:
                raise
        return self._open_link(self.host, start)  # The shared connection may have dropped just now.

    def _connect_here(self, start: autostart.Start) -> socket.socket:
        """Connect locally. A suspended daemon is refused, or it would act after we gave up."""
        while True:
            connection = autostart.connect(self.places, start)
            silence = self.silence_on(connection)
            if not silence.is_suspended():
                self._connected_at = time.monotonic()
                return connection
            connection.close()
            with contextlib.closing(silence):
                while silence.is_suspended():
                    time.sleep(_SUSPENDED_SECONDS)
                    self.check(silence, has_asked=False)

    def silence_on(self, connection: socket.socket) -> Silence:
        return Silence(self.places, None if self.host else this_system.listener_pid(connection))

    def check(self, silence: Silence, *, has_asked: bool) -> None:
        """Raise if the daemon does not answer, unless the caller is to wait for it.

        Call it whenever a wait of up to `LOOK_SECONDS` has brought nothing. A host's daemon is
        watched by the bridge there, which hangs up.
        """
        is_late = self.deadline is not None and time.monotonic() >= self.deadline
        if self.host is not None or not silence.is_too_long(in_a_hurry=is_late):
            return
        error = silence.error()
        if is_late or (self.deadline is None and self.patience != math.inf):
            unsure = " If it goes on instead, it may still do what was asked." if has_asked else ""
            raise SwarmError(error.code, error.message + unsure)
        if self.report and not silence.was_reported:
            silence.was_reported = True
            self.report(error.message)

    def _open_link(self, name: str, start: autostart.Start) -> socket.socket:
        from trio_swarm.client.ssh import remote_bridge  # A local command need not import it.

        try:
            host = hosts.find(self.places, name)
            bridge = remote_bridge.RemoteBridge(self.places, host, may_prompt=self.may_prompt)
            reply = bridge.ask({"start": start}, self.timeout)
        except OSError as error:
            raise files.explain(error, self.places.state) from None
        except SwarmError as error:
            raise SwarmError(error.code, aimed_at(self.host, error.message)) from None
        self._login = Login(reply["env"], reply["umask"], bridge.skew, reply["has_service"])
        self._connected_at = time.monotonic()
        return bridge.release()

    def reconnect(self, start: autostart.Start) -> Iterator[socket.socket | float]:
        """Yield the seconds to pause after each failure, and at last the socket. It blocks.

        A host that has never been reached is tried only once.
        """
        retry, began = Retry(self.patience if self._login else 0), time.monotonic()
        was_down = False
        while True:
            try:
                found = self._open_link(self.host, start) if self.host else self.connect(start)
                break
            except SwarmError as error:
                pause = retry.after_connecting(error.code, time.monotonic() - began)
                if pause is None or self.host is None:
                    raise
                if self.report and not was_down:
                    down = f"The link to {self.host} is down. Trying again…"
                    self.report(down if error.code == Code.HOST_UNREACHABLE else error.message)
            was_down = True
            yield pause
        if self.report and was_down:
            self.report(f"The link to {self.host} is back.")
        yield found

    def pause_after(self, error: SwarmError, retry: Retry) -> float:
        """The seconds to pause before repeating a request. Raises `error` if it is time to stop."""
        pause = retry.after_request(error.code, time.monotonic() - self._connected_at)
        if pause is None:
            raise error
        return pause

    def lost(self) -> SwarmError:
        if self.host is None:
            return autostart.lost()
        lost = f"The connection to {self.host} was lost. What was asked may have been done."
        return SwarmError(Code.CONNECTION_LOST, lost)

    def complete(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """For a host, what is left out is the login's, and a folder starts from its home."""
        if self.host is None or method not in _USE_AN_ENVIRONMENT:
            return params
        if params.get("env") is None:
            params = params | {"env": self.login.env}
        if method == "agent.spawn" and isinstance(cwd := params.get("cwd"), str):
            params = {"umask": self.login.umask} | params | {"cwd": self.from_home(cwd)}
        return params

    def from_home(self, folder: str) -> str:
        folder = "." + folder[1:] if folder.partition("/")[0] == "~" else folder
        return os.path.normpath(os.path.join(self.login.env.get("HOME", "/"), folder))

    def decode(self, line: bytes) -> Any:
        if self.host is None:
            return json.loads(line)
        try:
            message = json.loads(line)
        except ValueError:
            message = None
        if not isinstance(message, dict) or "jsonrpc" not in message:
            raise self.lost()  # Something that a login script left running has printed.
        if b"swarm " in line:
            _aim_cures(self.host, message)
        return message


def _aim_cures(host: str, found: Any) -> None:
    """Point the commands in errors, reasons and notices at the host. Engines' text stays."""
    if isinstance(found, list):
        for item in found:
            _aim_cures(host, item)
    elif isinstance(found, dict):
        ours = ["message", "detail"] * ("code" in found)
        ours += ["text"] * (found.get("type") == "notice")
        for field, value in found.items():
            if field in ours and isinstance(value, str):
                found[field] = aimed_at(host, value)
            elif field != "input":  # A tool's input has whatever shape the model gave it.
                _aim_cures(host, value)


def aimed(text: str) -> str:
    """`text`, with the commands that it suggests made to act on this process's host."""
    return aimed_at(defaults.host, text)


def aimed_at(host: str | None, text: str) -> str:
    """`text`, with the commands that it suggests made to act on `host`. Indented lines quote."""
    if host in (None, LOCAL):
        return text
    # `swarm host` is for this machine, and a line for cron is for the host's own.
    command = re.compile(r"(?<!cron run )(^|`|: |  or  )swarm (?=[a-z])(?!host )")
    return "\n".join(
        line if line.startswith(" ") else command.sub(lambda at: f"{at[0]}--host {host} ", line)
        for line in text.split("\n")
    )
