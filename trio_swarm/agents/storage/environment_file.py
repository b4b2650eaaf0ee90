"""An agent's `env.json`, and the file in a runtime folder that holds the secrets left out of it.

`core/environment.py` decides what goes where. The secrets are also kept in memory, since a logout
may clear the runtime folder under a daemon that goes on.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict

from trio_swarm.agents.core import environment
from trio_swarm.agents.core.environment import StoredEnvironment
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files, logins, runtime_folder


class EnvironmentFile:
    def __init__(self, folder: str) -> None:
        self.login_path: str | None = None
        """The login shell's PATH, once the engine has been found only there."""
        self.notices: set[str] = set()
        """What this daemon has said about it, so that each launch does not say it again."""
        self.path = f"{folder}/env.json"
        self._state = os.path.dirname(os.path.dirname(folder))
        self._secrets_name = f"{os.path.basename(folder)}-{zlib.crc32(os.fsencode(folder)):08x}"
        self._secrets: dict[str, str] | None = None
        self._secrets_file: str | None = None
        """Remembered in case `env.json` is damaged."""

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def current(self) -> dict[str, str]:
        """The environment for a program that starts now."""
        stored = self.read()[0]
        env = environment.assemble(stored, self.secrets(stored), os.path.exists)
        if self.login_path:
            env["PATH"] = f"{env.get('PATH', os.defpath)}:{self.login_path}"
        return logins.renewed(self._state, env)

    def read(self) -> tuple[StoredEnvironment, bool]:
        """Also returns whether it is as 0.1.0 wrote it: the variables alone, secrets included."""
        try:
            found = dict(json.loads(files.read(self.path)))
            is_whole = not isinstance(found.get("variables"), dict)
            fields = {"variables": found} if is_whole else found
            return msgspec.convert(fields, StoredEnvironment), is_whole
        except (FileNotFoundError, ValueError, TypeError):
            cure = "`swarm resume --refresh-env` stores this shell's instead."
            raise SwarmError(Code.DAMAGED_RECORD, f"{self.path} cannot be read. {cure}") from None

    def secrets(self, stored: StoredEnvironment) -> dict[str, str]:
        """Those of the withheld variables that are still known."""
        self._secrets_file = stored.secrets_file
        if self._secrets is None and stored.secrets_file:
            with contextlib.suppress(OSError, ValueError, TypeError):
                self._secrets = dict(json.loads(runtime_folder.read(stored.secrets_file)))
        return self._secrets or {}

    def save(
        self, env: Mapping[str, str], secrets: Mapping[str, str], *, is_new: bool = False
    ) -> None:
        """Store `env`, but keep `secrets` off the disk. A new one is synced by `Store.create`."""
        variables = {name: value for name, value in env.items() if name not in secrets}
        links = environment.links_in(variables, os.path.realpath)
        self._write(variables, list(secrets), links, secrets, is_new=is_new)
        self.login_path, self.notices = None, set()

    def store_all_but(self, secrets: Mapping[str, str]) -> None:
        """Put on disk the withheld variables that are known, and no longer among `secrets`."""
        stored = self.read()[0]
        known = self.secrets(stored)
        if freed := {name: value for name, value in known.items() if name not in secrets}:
            withheld = [name for name in stored.withheld if name not in freed]
            rest = {name: value for name, value in known.items() if name not in freed}
            self._write(stored.variables | freed, withheld, stored.links, rest)

    def recover(self, stored: StoredEnvironment, found: Mapping[str, str]) -> None:
        """Take these in the place of secrets that were lost."""
        self._secrets = self.secrets(stored) | dict(found)
        with contextlib.suppress(OSError, SwarmError):  # The next daemon can ask for them again.
            self._write(stored.variables, stored.withheld, stored.links, self._secrets)

    def delete(self) -> None:
        """The secrets go first, since only `env.json` says where they are."""
        self.forget_secrets()
        files.remove(self.path)

    def forget_secrets(self) -> None:
        try:
            if path := self._secrets_file or self.read()[0].secrets_file:
                runtime_folder.remove(path)
        except (SwarmError, OSError):
            runtime_folder.remove_by_name(self._secrets_name)
        self._secrets = self._secrets_file = None

    def _write(
        self,
        variables: dict[str, str],
        withheld: list[str],
        links: dict[str, str],
        secrets: Mapping[str, str],
        *,
        is_new: bool = False,
    ) -> None:
        before, path = None if is_new else self._secrets_file or self._recorded_secrets_file(), None
        # The standard library's encoder keeps values that are not UTF-8.
        if secrets:
            login = logins.renewed(self._state, variables)
            path = runtime_folder.write(self._secrets_name, json.dumps(secrets).encode(), login)
        try:
            stored = StoredEnvironment(variables, withheld, path, links)
            (files.write if is_new else files.replace)(
                self.path, json.dumps(asdict(stored)).encode()
            )
        except OSError:
            if path and path != before:
                runtime_folder.remove(path)
            raise
        self._secrets, self._secrets_file = dict(secrets), path
        if before and before != path:
            runtime_folder.remove(before)

    def _recorded_secrets_file(self) -> str | None:
        try:
            return self.read()[0].secrets_file
        except (SwarmError, OSError):
            return None
