"""What is known of one ACP tool call.

An agent describes a call a few fields at a time, over several updates and its request for
permission. They are merged here, so that a person is asked about the whole call.
"""

import posixpath
from typing import Any

from msgspec import Struct

from trio_swarm.engines import actions, guards, titles
from trio_swarm.engines.base import Json, Report, as_object
from trio_swarm.protocol.records import Action


class AcpCall(Struct, omit_defaults=True):
    kind: str = "other"
    subject: str = ""
    arguments: Any = None
    paths: list[str] = []
    content: str = ""
    diff: str | None = None
    tool: str | None = None
    """The name of its tool. ACP has no field for that, so only some dialogues know it."""
    is_announced: bool = False
    is_background: bool = False
    """Whether it began outside a turn."""
    was_announced_with_diff: bool = False

    def revise(self, update: Json, folder: str) -> None:
        """Take in an update. A field that it leaves out keeps its value."""
        if update.get("kind") not in (None, "other"):
            self.kind = str(update["kind"])
        self.subject = str(update.get("title") or self.subject)
        if (given := update.get("rawInput")) is not None:
            are_tables = isinstance(given, dict) and isinstance(self.arguments, dict)
            self.arguments = self.arguments | given if are_tables else given
        blocks = _tables(update.get("content"))
        diffs = [block for block in blocks if block.get("type") == "diff"]
        places = _tables(update.get("locations")) + diffs
        self.paths = list(dict.fromkeys([*self.paths, *(str(p.get("path")) for p in places)]))
        if update.get("content") is not None:
            self.content = "\n".join(map(_text_of, blocks))
            self.diff = actions.joined(_diff_of(block, folder) for block in diffs)

    def title(self) -> str:
        known = self.arguments if self.kind != "other" and isinstance(self.arguments, dict) else {}
        label = "Tool" if self.kind == "other" else self.kind.capitalize()
        return titles.title(label, known | ({"description": self.subject} if self.subject else {}))

    def detail(self) -> str:
        arguments = self.arguments if isinstance(self.arguments, dict) else {}
        described = {
            "call": None if self.subject in arguments.values() else self.subject,
            "input": None if arguments else self.arguments,
            "paths": "\n".join(path for path in self.paths if path not in arguments.values()),
            "content": self.content,
        }
        parts = (arguments, {name: value for name, value in described.items() if value})
        return "\n".join(titles.detail(part) for part in parts if part)

    def action(self, kind: object, folder: str) -> Action | None:
        """What it would do as a call of that kind. Its title is prose, so nothing rests on that."""
        match kind:
            case "execute":
                return actions.command(self.tool, as_object(self.arguments).get("command"))
            case "edit" | "delete" | "move":
                return actions.edit(self.tool, self.paths, folder, self.diff)
            case "read" | "search":
                return actions.read(self.tool, self.paths, folder)
            case "fetch":
                return actions.fetch(self.tool)
        return actions.other_tool(self.tool)

    def stays_inside(self, folder: str, report: Report) -> bool:
        paths = [posixpath.join(folder, path) for path in self.paths]
        return bool(paths) and all(guards.may_edit(p, folder, report.real_path) for p in paths)


def _tables(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text_of(block: Json) -> str:
    if block.get("type") != "diff":
        return titles.text_of(block.get("content", block))
    old, new = (str(block.get(side) or "").splitlines() for side in ("oldText", "newText"))
    start, changed = actions.changed_lines(old, new)
    return "\n".join([f"{block.get('path')}, from line {start + 1}", *changed])


def _diff_of(block: Json, folder: str) -> str | None:
    texts = (block.get("oldText") or "", block.get("newText"))
    return actions.replacing(actions.absolute(block.get("path"), folder), [texts])
