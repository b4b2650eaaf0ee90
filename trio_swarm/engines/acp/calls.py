"""What is known of one ACP tool call, which an agent describes a few fields at a time."""

import posixpath
from typing import Any

from msgspec import Struct

from trio_swarm.engines import guards, titles
from trio_swarm.engines.base import Json, Report


class AcpCall(Struct, omit_defaults=True):
    kind: str = "other"
    subject: str = ""
    arguments: Any = None
    paths: list[str] = []
    content: str = ""
    is_announced: bool = False
    is_background: bool = False
    """Whether it began outside a turn."""

    def revise(self, update: Json) -> None:
        """A field that is left out keeps its value."""
        if update.get("kind") not in (None, "other"):
            self.kind = str(update["kind"])
        self.subject = str(update.get("title") or self.subject)
        if (given := update.get("rawInput")) is not None:
            are_tables = isinstance(given, dict) and isinstance(self.arguments, dict)
            self.arguments = self.arguments | given if are_tables else given
        blocks = _tables(update.get("content"))
        places = _tables(update.get("locations")) + [b for b in blocks if b.get("type") == "diff"]
        self.paths = list(dict.fromkeys([*self.paths, *(str(p.get("path")) for p in places)]))
        if update.get("content") is not None:
            self.content = "\n".join(map(_text_of, blocks))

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

    def stays_inside(self, folder: str, report: Report) -> bool:
        paths = [posixpath.join(folder, path) for path in self.paths]
        return bool(paths) and all(guards.may_edit(p, folder, report.real_path) for p in paths)


def _tables(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text_of(block: Json) -> str:
    if block.get("type") != "diff":
        return titles.text_of(block.get("content", block))
    # One hunk, since finding the smallest difference can take long enough to stall the daemon.
    old, new = (str(block.get(side) or "").splitlines() for side in ("oldText", "newText"))
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    removed = [f"-{line}" for line in old[start : len(old) - end]]
    added = [f"+{line}" for line in new[start : len(new) - end]]
    return "\n".join([f"{block.get('path')}, from line {start + 1}", *removed, *added])


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both begin with."""
    most = min(len(old), len(new))
    return next((line for line in range(most) if old[line] != new[line]), most)
