"""The MCP servers that a client has given an agent, each as a script that starts it.

An engine is told only to run that script. So a server's arguments and variables, which often hold a
token, are in no frame and on no engine's command line. A script with anything that looks secret is
kept in a runtime folder, like the secrets of the agent's environment, and a reboot clears it.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from trio_swarm.agents.core import environment
from trio_swarm.agents.core.stored import McpLauncher
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.methods import McpServer
from trio_swarm.system import files, runtime_folder

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")  # Engines make it part of a tool's name.
_NAMED_VALUE = re.compile(r"""(?<![\w-])([\w-]+)["']?[=:] *["']?(?=([^\s"']{1,200}))""")


class McpLaunchers:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def path(self, launcher: McpLauncher) -> str:
        return os.path.join(self._folder, launcher.script)

    def keep(
        self, servers: Sequence[McpServer], env: Mapping[str, str], may_store: Sequence[str]
    ) -> tuple[McpLauncher, ...]:
        """Write the scripts. The same server always gets the same file."""
        _check(servers)
        kept = []
        for server in servers:
            script = _script(server)
            digest = hashlib.sha256(os.fsencode(self._folder) + script).hexdigest()
            place = f"mcp-{digest[:16]}.sh"
            if _has_secret(server, may_store):
                place = runtime_folder.write(place, script, env)
            else:
                files.replace(os.path.join(self._folder, place), script)
            kept.append(McpLauncher(_name_of(server), server.command, place))
        return tuple(kept)

    def exists(self, launcher: McpLauncher) -> bool:
        read = runtime_folder.read if os.path.isabs(launcher.script) else files.read
        try:
            return bool(read(self.path(launcher)))
        except OSError:
            return False

    def forget(self, launchers: Iterable[McpLauncher]) -> None:
        for launcher in launchers:
            remove = runtime_folder.remove if os.path.isabs(launcher.script) else files.remove
            remove(self.path(launcher))


def _name_of(server: McpServer) -> str:
    return _NOT_IN_A_NAME.sub("_", server.name)


def _check(servers: Sequence[McpServer]) -> None:
    names = [*map(_name_of, servers)]
    for server in servers:
        if names.count(_name_of(server)) > 1:
            raise SwarmError(Code.INVALID_PARAMS, f"Two MCP servers are named {_name_of(server)}.")
        has_nul = "\0" in "".join([*server.args, *server.env.values()])
        if has_nul or not all(name.isascii() and name.isidentifier() for name in server.env):
            unusable = f"The MCP server {server.name} has an argument or a variable"
            raise SwarmError(Code.INVALID_PARAMS, f"{unusable} that no program could be given.")


def _script(server: McpServer) -> bytes:
    exports = [f"export {name}={shlex.quote(value)}" for name, value in server.env.items()]
    return "\n".join([*exports, f"exec {shlex.join([server.command, *server.args])}", ""]).encode()


def _has_secret(server: McpServer, may_store: Sequence[str]) -> bool:
    """An argument is judged as a variable, named by the flag before it or by its own first part."""
    flags = (arg if arg.startswith("-") else "" for arg in ("", *server.args))
    named = [*zip(flags, server.args, strict=False)]
    named += [pair for arg in server.args for pair in _NAMED_VALUE.findall(arg)]
    return bool(environment.secrets_in(server.env, may_store, os.path.exists)) or any(
        environment.looks_secret(name.replace("-", "_"), value, os.path.exists)
        for name, value in named
    )
