"""The settings that leave to a person what Codex would decide by itself.

It runs a tool of an MCP server or an app unasked if the tool calls itself harmless, and an app may
name a model as its reviewer. What the person has allowed in their own settings stays allowed,
unless a deny rule names a tool.
"""

from collections.abc import Iterator, Sequence

from trio_swarm.engines.base import Json, as_object

MODE, _REVIEWER = "default_tools_approval_mode", "approvals_reviewer"


def overrides(layers: Sequence[Json], *, also_allowed: bool = False) -> Json:
    """The settings to add, by dotted name. `layers` are the person's, and the last one wins."""
    own = {name: value for layer in layers for name, value in _flattened(layer)}
    servers = {name for layer in layers for name in as_object(layer.get("mcp_servers"))}
    # A dotted name cannot reach a table whose own name has a dot.
    modes = [f"mcp_servers.{name}.{MODE}" for name in sorted(servers) if "." not in name]
    modes += [f"apps._default.{MODE}", *(name for name in own if name.endswith(f".{MODE}"))]
    reviewers = [name for name in own if name.startswith("apps.") and name.endswith(_REVIEWER)]
    modes += [name for name in own if also_allowed and name.endswith(".approval_mode")]
    asking = {name: "prompt" for name in modes if also_allowed or own.get(name, "auto") == "auto"}
    return asking | dict.fromkeys(reviewers, "user")


def _flattened(table: Json, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if value is None or "." in name:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
