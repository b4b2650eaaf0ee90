"""What a call that our extension asks about would do."""

from trio_swarm.engines import actions
from trio_swarm.engines.base import Json, as_object
from trio_swarm.protocol.records import Action


def action_of(call: Json) -> Action | None:
    """The extension says whose tool it is, and each file that pi may take its path to mean."""
    tool, given = call["tool"], as_object(call["input"])
    if "isBuiltIn" not in call:  # The extension of release 0.1.0 does not.
        return None
    if not call["isBuiltIn"] or tool not in ("bash", "write", "edit"):
        return actions.other_tool(tool)
    if tool == "bash":
        return actions.command(tool, given.get("command"), call.get("cwd"))
    if not (isinstance(paths := call.get("paths"), list) and paths):
        return None
    return actions.edit(tool, paths, diff=diff_of(tool, given | {"path": paths[0]}))


def diff_of(tool: object, arguments: object) -> str | None:
    given = as_object(arguments)
    if tool == "write":
        return actions.replacing(given.get("path"), [("", given.get("content"))])
    edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
    texts = [(each.get("oldText"), each.get("newText")) for each in map(as_object, edits)]
    return actions.replacing(given.get("path"), texts) if tool == "edit" else None
