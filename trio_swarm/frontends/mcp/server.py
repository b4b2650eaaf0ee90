"""The tools, served on standard input and output."""

import json
import logging
from collections.abc import AsyncIterator
from typing import Any, cast

import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from trio_swarm import __version__
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.mcp import caller
from trio_swarm.frontends.mcp.delegation import Delegation
from trio_swarm.frontends.mcp.tools import TOOLS, Tool
from trio_swarm.frontends.shared import stdin
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError, line_too_long
from trio_swarm.protocol.records import Permissions

_INSTRUCTIONS = (
    "Run other coding agents, of any engine. They work at the same time as you, on the same files "
    "unless given a worktree, and go on if you stop. Only a person can approve what they ask."
)


async def serve(ceiling: Permissions) -> None:
    delegation = Delegation(caller.find_own_agent(), ceiling)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(*tool) for tool in TOOLS.items()])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            asked = _parse(call.name, call.arguments or {})
            said = json.dumps(await getattr(delegation, call.name)(asked), ensure_ascii=False)
        except SwarmError as error:
            return _result(f"{error.code}: {error.message}", is_error=True)
        return _result(said, is_error=False)

    server: Server[Any] = Server(
        "trio-swarm",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    logging.getLogger("mcp").setLevel(logging.ERROR)  # `_checked_lines` has said it already.
    async with stdio_server(stdin=cast(Any, _checked_lines())) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _checked_lines() -> AsyncIterator[str]:
    """The SDK passes over most malformed lines in silence, and its own reader ignores Ctrl-C."""
    async for line in stdin.lines():
        if line is None:
            output.complain(line_too_long().message)
        elif line.strip():
            try:
                line = codec.encode(codec.decode(line))
                types.jsonrpc_message_adapter.validate_json(line, by_name=False)
            except SwarmError as error:
                output.complain(error.message)
            except ValueError:
                output.complain("The line is not a JSON-RPC 2.0 message.")
            yield line.decode(errors="replace")


def _describe(name: str, tool: type[Tool]) -> types.Tool:
    schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
    return types.Tool(
        name=name,
        description=" ".join(schema.pop("description").split()),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=tool.is_read_only),
    )


def _parse(name: str, arguments: dict[str, Any]) -> Tool:
    if name not in TOOLS:
        unknown = f"There is no tool {name[:100]!r}. There are: {', '.join(TOOLS)}."
        raise SwarmError(Code.METHOD_NOT_FOUND, unknown)
    try:
        return msgspec.convert(arguments, TOOLS[name], strict=False)
    except msgspec.ValidationError as error:
        takes = ", ".join(TOOLS[name].__struct_fields__) or "nothing"
        raise SwarmError(Code.INVALID_PARAMS, f"{str(error)[:300]}. It takes: {takes}.") from None


def _result(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
