"""A unit for the daemon or a pool's worker: its text, its place, and its manager's verbs."""

import os
import re
import time
import zlib
from collections.abc import Mapping, Sequence

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.places import Places

_MANAGER_SECONDS = 60
_UNLOAD_SECONDS = 30

_UNIT = """\
[Unit]
Description=trio-swarm, which keeps coding agents working
StartLimitIntervalSec=60
StartLimitBurst=10

[Service]
Type=exec
ExecStart={command}
{environment}
SyslogIdentifier=trio-swarm
# Keepers and tmux outlive the daemon, even where they could not get scopes of their own.
KillMode=process
OOMPolicy=continue
# `swarm daemon stop` ends it with 0. Wrong settings end it with 78, and a retry cannot help.
Restart=on-failure
RestartPreventExitStatus=78
RestartSec=1

[Install]
WantedBy=default.target
"""
_WORKER_UNIT = """\
[Unit]
Description=trio-swarm's worker, which takes tasks from a pool
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
{environment}
SyslogIdentifier=trio-swarm-pool
# A daemon that it has started outlives it.
KillMode=process
# It ends if the server or a remote is out of reach when it starts.
Restart=on-failure
RestartSec=10

[Install]
WantedBy=default.target
"""


class Systemd:
    manager = "systemd"
    program = "systemctl"
    comment = "# {}\n"

    def __init__(self, suffix: str, template: str = _UNIT) -> None:
        self.name, self._template = f"trio-swarm{suffix}.service", template
        config = os.environ.get("XDG_CONFIG_HOME", "")
        config = config if os.path.isabs(config) else os.path.expanduser("~/.config")
        self.path = os.path.join(config, "systemd", "user", self.name)
        self.diagnosis = f"journalctl --user -u {self.name}"

    def text(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        if re.search(r"""["'\\$]""", command[0]):  # systemd allows these only in arguments.
            command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
        return self._template.format(
            command=" ".join(_quoted(word.replace("$", "$$")) for word in command),
            environment="\n".join(f"Environment={_quoted('='.join(pair))}" for pair in env.items()),
        )

    def probe(self) -> None:
        self._ask("show", "--property=Version")

    def enable(self) -> None:
        # By path, which links it if the manager has another XDG_CONFIG_HOME than this shell.
        self._ask("enable", self.path)

    def disable(self) -> None:
        self._ask("disable", self.name)

    def reload(self) -> None:
        self._ask("daemon-reload")

    def start(self) -> None:
        self._forget_failures()
        self._ask("restart", self.name)  # It may not yet have seen the last daemon end.

    def stop(self) -> None:
        self._ask("stop", self.name, check=False)  # It refuses a unit that it never loaded.
        self._forget_failures()

    def pid(self) -> int | None:
        said = self._ask("show", "--property=MainPID", "--value", self.name).strip()
        return int(said or 0) or None

    def lingers(self) -> bool | None:
        asked = ("show-user", str(os.geteuid()), "--property=Linger", "--value")
        return _run("loginctl", *asked, check=False).strip() == "yes"

    def _forget_failures(self) -> None:
        """Also the count of starts, so that those asked for never reach the limit."""
        self._ask("reset-failed", self.name, check=False)

    def _ask(self, *words: str, check: bool = True) -> str:
        return _run(self.program, "--user", *words, check=check)


class Launchd:
    manager = "launchd"
    program = "launchctl"
    comment = "<!-- {} -->\n"

    def __init__(self, suffix: str) -> None:
        self.name = f"trio-swarm{suffix}"
        self.path = os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")
        self._domain = f"gui/{os.geteuid()}"
        self._target = f"{self._domain}/{self.name}"
        self.diagnosis = f"launchctl print {self._target}"

    def text(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        import plistlib  # The other verbs need not pay for it.

        agent = {
            "Label": self.name,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(env),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "AbandonProcessGroup": True,
            # Otherwise launchd throttles it, and every build that an agent runs.
            "ProcessType": "Interactive",
        }
        return plistlib.dumps(agent, sort_keys=False).decode()

    def probe(self) -> None:
        _run(self.program, "print", self._domain)

    def enable(self) -> None:
        _run(self.program, "enable", self._target)

    def disable(self) -> None:
        """Deleting the file does it. `launchctl disable` would leave a record for ever."""

    def reload(self) -> None:
        """launchd reads the file at each `start`."""

    def start(self) -> None:
        self.stop()
        _run(self.program, "bootstrap", self._domain, self.path)

    def stop(self) -> None:
        _run(self.program, "bootout", self._target, check=False)
        deadline = time.monotonic() + _UNLOAD_SECONDS
        while self._description() and time.monotonic() < deadline:  # bootout does not wait.
            time.sleep(0.1)

    def pid(self) -> int | None:
        found = re.search(r"^\s*pid = (\d+)$", self._description(), re.MULTILINE)
        return int(found[1]) if found else None

    def lingers(self) -> bool | None:
        return None

    def _description(self) -> str:
        return _run(self.program, "print", self._target, check=False)


Unit = Systemd | Launchd


def candidates(places: Places, *, of_worker: bool = False) -> tuple[Unit, ...]:
    """Each state folder has a unit of its own, as it has a daemon."""
    usual = os.path.realpath(os.path.expanduser("~/.local/state/trio-swarm"))
    suffix = "" if places.state == usual else f"-{zlib.crc32(os.fsencode(places.state)):08x}"
    if of_worker:
        return Systemd(f"-pool{suffix}", _WORKER_UNIT), Launchd(f"-pool{suffix}")
    return Systemd(suffix), Launchd(suffix)


def sealed(unit: Unit, text: str) -> bytes:
    """With a last line by which we know that we wrote it, and that nobody has edited it."""
    body = text.encode()
    seal = f"Written by `swarm service install`, checksum {zlib.crc32(body):08x}."
    return body + unit.comment.format(seal).encode()


def is_sealed(unit: Unit, content: bytes) -> bool:
    body = b"".join(content.splitlines(keepends=True)[:-1])
    return content == sealed(unit, body.decode(errors="replace"))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.:=-]+", word, re.ASCII):
        return word
    return '"{}"'.format(word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))


def _run(*command: str, check: bool = True) -> str:
    """Its output. Without `check`, a failure gives none."""
    import subprocess  # The other verbs need not pay for it.

    try:
        ran = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_MANAGER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        complaint = str(error)
    else:
        if ran.returncode == 0:
            return ran.stdout
        complaint = ran.stderr.strip() or f"status {ran.returncode}"
    if check:
        raise SwarmError(Code.SYSTEM_ERROR, f"`{' '.join(command)}` failed: {complaint}")
    return ""
