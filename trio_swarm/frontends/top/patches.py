"""Diffs: those that a tool call amounts to, and their colours."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from trio_swarm.frontends.top.lines import Span

# As Claude Code and Gemini CLI, OpenCode, and pi name them.
_SIDES = (("old_string", "new_string"), ("oldString", "newString"), ("oldText", "newText"))
_PATHS = ("file_path", "filePath", "path")
_STYLES = {"+": "green", "-": "red", "@": "cyan"}
# Finding the smallest difference takes quadratic time.
_MOST_COMPARED = 500


def of_call(arguments: Any) -> list[str]:
    """Empty unless the call edits or writes a file."""
    if isinstance(arguments, list):
        return [line for each in arguments for line in of_call(each)]
    if not isinstance(arguments, dict):
        return []
    for old, new in _SIDES:
        if isinstance(arguments.get(old), str) and isinstance(arguments.get(new), str):
            return _difference(arguments[old].splitlines(), arguments[new].splitlines())
    if isinstance(content := arguments.get("content"), str) and arguments.keys() & _PATHS:
        return _difference([], content.splitlines())
    match arguments:
        case {"path": str(path), "kind": {"type": str(kind)}, "diff": str(text)}:  # Codex's.
            sign = {"add": "+", "delete": "-"}.get(kind, "")
            return [f"@@ {path}", *(sign + line for line in text.splitlines())]
    return of_call(arguments.get("edits") or arguments.get("changes"))


def of_output(output: str) -> list[str]:
    """An ACP agent's edit may come as its call's output, under a line that says where."""
    where, _, rest = output.partition("\n")
    return rest.split("\n") if rest[:1] in ("+", "-") and ", from line " in where else []


def _difference(old: list[str], new: list[str]) -> list[str]:
    if max(len(old), len(new)) > _MOST_COMPARED:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]


def coloured(patch: Iterable[str]) -> Iterator[Span]:
    in_header = False
    for line in patch:
        in_header = line.startswith("diff ") or (in_header and not line.startswith("@@"))
        yield line, "bold" if in_header else _STYLES.get(line[:1], "")
