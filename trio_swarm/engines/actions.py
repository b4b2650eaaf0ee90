"""Build a request's `Action`: what an approval would allow, in the same terms on every engine.

A title is for a person to read. An action is for a program to decide by, so it is whole or absent:
each builder takes an engine's values as they came, and gives None if one is missing or malformed.
"""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from trio_swarm.protocol import limits
from trio_swarm.protocol.records import Action, ActionKind

WHOLE_FILE = "@@ The whole file, in place of any that is there"


def command(tool: object, script: object, folder: object = None) -> Action | None:
    """`folder` is where it would run, if that is known."""
    if not isinstance(script, str):
        return None
    return Action("command", _name(tool), command=script, cwd=absolute(folder, None))


def edit(
    tool: object, paths: Sequence[object], folder: object = None, diff: str | None = None
) -> Action | None:
    """`folder` is where the engine's relative paths start, if that is known."""
    return _on_files("edit", tool, paths, folder, diff)


def read(tool: object, paths: Sequence[object], folder: object = None) -> Action | None:
    return _on_files("read", tool, paths, folder, None)


def fetch(tool: object) -> Action:
    """For reading a page from the web, or searching it."""
    return Action("fetch", _name(tool))


def other_tool(tool: object) -> Action:
    return Action("tool", _name(tool))


def absolute(path: object, folder: object) -> str | None:
    """Make a path absolute. `..` stays, since where it leads after a link depends on the link."""
    if not (isinstance(path, str) and path) or path.startswith("~"):  # Only some engines expand it.
        return None
    placed = PurePosixPath(folder if isinstance(folder, str) else "", path)
    return str(placed) if placed.is_absolute() else None


def replacing(
    path: object, texts: Iterable[tuple[object, object]], *, everywhere: object = False
) -> str | None:
    """The diff of one file in which each old text is replaced by its new one."""
    hunks = []
    for old, new in texts:
        if not (isinstance(old, str) and isinstance(new, str)):
            return None
        _, changed = changed_lines(_lines(old), _lines(new))
        if old and new and old.endswith("\n") != new.endswith("\n"):
            how = "removed" if old.endswith("\n") else "added"
            changed.append(f"\\ The newline at the end is {how}")
        if not old:
            hunks += [WHOLE_FILE, *changed]
        elif changed:
            hunks += ["@@ Every occurrence" if everywhere else "@@", *changed]
    return joined([file_diff(_name(path), "\n".join(hunks))])


def deleting(path: str | None, text: str = "") -> str | None:
    return file_diff(
        path, "\n".join(["@@ The file is deleted", *(f"-{it}" for it in _lines(text))])
    )


def file_diff(path: str | None, hunks: str, moved_to: str | None = None) -> str | None:
    if not (path and hunks):
        return None
    return f"--- {path}\n+++ {moved_to or path}\n" + hunks.removesuffix("\n") + "\n"


def joined(diffs: Iterable[str | None]) -> str | None:
    """The diffs of several files as one, unless any is unknown or the whole is too long to keep."""
    whole = ""
    for diff in diffs:
        if diff is None or len(whole := whole + diff) > limits.TEXT_CHARACTERS:
            return None
    return whole or None


def changed_lines(old: list[str], new: list[str]) -> tuple[int, list[str]]:
    """How many lines both begin with, and the lines that differ, marked with `-` and `+`.

    It is one hunk, since finding the smallest difference can take long enough to stall the daemon.
    """
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    removed = [f"-{line}" for line in old[start : len(old) - end]]
    added = [f"+{line}" for line in new[start : len(new) - end]]
    return start, removed + added


def _common_start(old: list[str], new: list[str]) -> int:
    most = min(len(old), len(new))
    return next((line for line in range(most) if old[line] != new[line]), most)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _on_files(
    kind: ActionKind, tool: object, paths: Sequence[object], folder: object, diff: str | None
) -> Action | None:
    placed = [found for path in paths if (found := absolute(path, folder))]
    if not paths or len(placed) < len(paths):
        return None
    return Action(kind, _name(tool), paths=tuple(dict.fromkeys(placed)), diff=joined([diff]))


def _name(tool: object) -> str | None:
    return tool if isinstance(tool, str) and tool else None
