"""The text that OpenAI's models give their `apply_patch` tool, in Codex and in OpenCode."""

import re
from collections.abc import Callable

from trio_swarm.engines import actions

_PATCHED_FILE = re.compile(r"(?m)^[ \t]*\*\*\* (Add|Update|Delete) File: (.*?)\s*$\n?")
_MOVE = re.compile(r"\*\*\* Move to: (.*?)\s*\n")


def read(
    patch: str, place: Callable[[str], str | None] = str
) -> tuple[list[str | None], str | None]:
    """Return its paths and its diff. `place` turns each name that it has into a path."""
    _, *parts = _PATCHED_FILE.split(patch)
    paths, diffs = [], []
    for verb, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path, move = place(name), _MOVE.match(body)
        moved_to = place(move[1]) if move else None
        paths += [path, moved_to] if move else [path]
        hunks = "\n".join(line for line in body.split("\n") if not line.startswith("*** "))
        if not hunks.startswith("@@"):
            hunks = f"{actions.WHOLE_FILE if verb == 'Add' else '@@'}\n{hunks}"
        diff = (
            actions.deleting(path) if verb == "Delete" else actions.file_diff(path, hunks, moved_to)
        )
        diffs.append(diff)
    return paths, actions.joined(diffs)
