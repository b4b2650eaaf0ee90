"""What a call of each of Claude Code's tools would do."""

from trio_swarm.engines import actions
from trio_swarm.engines.base import as_object
from trio_swarm.protocol.records import Action


def action_of(tool: object, arguments: object, folder: object = None) -> Action | None:
    given = as_object(arguments)
    path = actions.absolute(given.get("file_path"), folder)
    match tool:
        case "Bash":
            return actions.command(tool, given.get("command"), folder)
        case "Monitor" if "command" in given:
            return actions.command(tool, given["command"])
        case "Write" | "Edit":
            return actions.edit(tool, [path], diff=diff_of(tool, given | {"file_path": path}))
        case "NotebookEdit":
            return actions.edit(tool, [given.get("notebook_path")], folder)
        case "Read":
            return actions.read(tool, [path])
        case "Glob" if _leaves_its_folder(str(given.get("pattern"))):
            return None
        case "Glob" | "Grep":
            return actions.read(tool, [given.get("path", ".")], folder)
        case "WebFetch" | "WebSearch":
            return actions.fetch(tool)
    return actions.other_tool(tool)


def diff_of(tool: object, arguments: object) -> str | None:
    given = as_object(arguments)
    path, texts = given.get("file_path"), (given.get("old_string"), given.get("new_string"))
    if tool == "Edit":
        return actions.replacing(path, [texts], everywhere=given.get("replace_all"))
    return actions.replacing(path, [("", given.get("content"))]) if tool == "Write" else None


def _leaves_its_folder(pattern: str) -> bool:
    return pattern.startswith(("/", "~")) or ".." in pattern
