"""Giving an agent MCP servers, and choosing those of them that a launch can have."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.stored import McpLauncher, Spec
from trio_swarm.agents.running import launch_plan
from trio_swarm.agents.storage.mcp_launchers import McpLaunchers
from trio_swarm.agents.storage.store import Store
from trio_swarm.config import Settings
from trio_swarm.protocol.methods import McpServer


class ServerChoice(NamedTuple):
    scripts: dict[str, str]
    notices: list[str]


def give(
    change: Change,
    store: Store,
    servers: Sequence[McpServer],
    env: Mapping[str, str],
    settings: Settings,
) -> None:
    """The engine is restarted before its next turn if they differ, or one had been cleared."""
    had_all = all(map(store.mcp_launchers.exists, change.spec.mcp_servers))
    kept = store.mcp_launchers.keep(servers, env, settings.environment.store)
    change.spec, change.needs_sync = replace(change.spec, mcp_servers=kept), True
    launch = change.ledger.launch
    if launch and launch.ready and not launch.resumable and launch.mcp_servers != kept:
        change.notice("The engine cannot resume, so it keeps the MCP servers that it started with.")
        change.revise_launch(mcp_servers=kept)
    elif launch and launch.resumable and not had_all:
        change.revise_launch(mcp_servers=())
    change.announce()


def choose(spec: Spec, launchers: McpLaunchers, env: Mapping[str, str]) -> ServerChoice:
    choice = ServerChoice({}, [])
    for server in spec.mcp_servers:
        if why := _why_left_out(spec, server, launchers, env):
            choice.notices.append(f"It goes on without the MCP server {server.name}, since {why}.")
        else:
            choice.scripts[server.name] = launchers.path(server)
    return choice


def _why_left_out(
    spec: Spec, server: McpLauncher, launchers: McpLaunchers, env: Mapping[str, str]
) -> str | None:
    if spec.engine == "shell":
        return "a shell has no use for one"
    if spec.sandbox or spec.terminal:
        return f"a {'sandbox' if spec.sandbox else 'terminal'} gets only the engine's own"
    if not launchers.exists(server):
        return "a reboot or a logout cleared its secrets. A prompt from the editor brings it back"
    if launch_plan.which([server.command], env, spec.cwd) is None:
        return f"its program {server.command} is gone"
    return None
