"""What a call of each of Gemini CLI's tools would do."""

from trio_swarm.engines import actions
from trio_swarm.engines.base import Json, as_object
from trio_swarm.protocol.records import Action

SHELL = "run_shell_command"
WEB = ("web_fetch", "google_web_search")


def name_in(call: Json) -> str | None:
    """The tool of an ACP call. ACP has no field for it, but Gemini begins the call's id with it."""
    match call:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}}:
            return f"mcp_{server}_{tool}"  # It may itself hold the separator.
    name, separator, _ = str(call["toolCallId"]).partition("__")
    return name if separator else None


def action_of(tool: object, arguments: object, folder: str | None) -> Action | None:
    """For a call whose arguments are known, as they are in its interface."""
    given = as_object(arguments)
    path = actions.absolute(given.get("file_path"), folder)
    if tool == SHELL:
        return actions.command(tool, given.get("command"))
    if tool in WEB:
        return actions.fetch(tool)
    match tool:
        case "write_file" | "replace":
            return actions.edit(tool, [path], diff=diff_of(tool, given | {"file_path": path}))
        case "read_file":
            return actions.read(tool, [path])
    return actions.other_tool(tool)


def diff_of(tool: object, arguments: object) -> str | None:
    given = as_object(arguments)
    path, texts = given.get("file_path"), (given.get("old_string"), given.get("new_string"))
    if tool == "replace":
        return actions.replacing(path, [texts], everywhere=given.get("allow_multiple"))
    return actions.replacing(path, [("", given.get("content"))]) if tool == "write_file" else None
