"""What a call of OpenCode's editing tools would change."""

from trio_swarm.engines import actions, apply_patch
from trio_swarm.engines.base import as_object


def diff_of(tool: object, arguments: object) -> str | None:
    given = as_object(arguments)
    match tool:
        case "write":
            return actions.replacing(given.get("filePath"), [("", given.get("content"))])
        case "edit":
            texts, everywhere = (
                (given.get("oldString"), given.get("newString")),
                given.get("replaceAll"),
            )
            return actions.replacing(given.get("filePath"), [texts], everywhere=everywhere)
        case "apply_patch":
            return apply_patch.read(str(given.get("patchText")))[1]
    return None
