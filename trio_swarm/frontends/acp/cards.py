"""Tool calls and requests, as the cards that an editor shows for them. Pure."""

import os
from dataclasses import dataclass, field
from typing import Any

from trio_swarm.frontends.acp.markdown import verbatim
from trio_swarm.frontends.acp.wire import Json
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.protocol import events, limits
from trio_swarm.protocol.records import Request

_NAMES = {
    "execute": ("bash", "shell", "execute", "commandexecution"),
    "edit": ("edit", "write", "multiedit", "notebookedit", "filechange"),
    "read": ("read", "ls"),
    "search": ("grep", "glob", "find", "search"),
    "fetch": ("fetch", "webfetch", "websearch"),
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names}


@dataclass
class _Call:
    card: Json
    diff: list[Json] = field(default_factory=list)
    output: str = ""


class Cards:
    def __init__(self) -> None:
        self._calls: dict[str, _Call] = {}
        """Those that have not ended."""
        self._requests: dict[str, Json] = {}
        """The card of each open request: its tool call's, or one of its own."""

    def unfinished(self) -> list[Json]:
        cards = [*(call.card for call in self._calls.values()), *self._requests.values()]
        return list({card["toolCallId"]: card for card in cards}.values())

    def start(self, event: events.ToolStarted) -> list[Json]:
        # Some engines number their calls afresh in each process.
        card = _card(f"call-{event.seq}", event.title, "in_progress")
        card |= {"kind": _KINDS.get(event.name.lower(), "other"), "rawInput": event.input}
        path, diff = _path(event.input), _diff(event.input)
        card |= {"content": diff, "locations": [{"path": path}] if path else []}
        self._calls[event.call] = _Call(card, diff)
        return [card]

    def add_output(self, call: str, output: str) -> None:
        if (known := self._calls.get(call)) and len(known.output) <= limits.TEXT_CHARACTERS:
            known.output += output

    def end(self, event: events.ToolEnded) -> list[Json]:
        self.add_output(event.call, event.output)
        if (call := self._calls.pop(event.call, None)) is None:
            return []
        shown = call.output[: limits.TEXT_CHARACTERS]
        shown += "\n… `swarm logs --json` has the rest" if shown != call.output else ""
        content = (call.diff if event.ok else []) + ([verbatim(shown)] if shown else [])
        return [_change(call.card, "completed" if event.ok else "failed", content=content)]

    def cut_short(self) -> list[Json]:
        calls, self._calls = self._calls, {}
        return [_change(call.card, "failed") for call in calls.values()]

    def open(self, request: Request) -> list[Json]:
        """A request does not name its tool call. It shares a card only where that is plain."""
        if request.id in self._requests:
            return []
        alike = [call.card for call in self._calls.values() if _is_for(call.card, request)]
        if len(alike) == 1 and alike[0] not in self._requests.values():
            self._requests[request.id] = alike[0]
            return []
        self._requests[request.id] = _card(_own_id(request.id), request.title, "pending")
        return [self._requests[request.id]]

    def is_open(self, request: Request) -> bool:
        return request.id in self._requests

    def for_asking(self, request: Request, particulars: str) -> Json:
        card = self._requests[request.id]
        content = card.get("content", []) + ([verbatim(particulars)] if particulars else [])
        fields = {name: value for name, value in card.items() if name != "sessionUpdate"}
        return fields | {"status": "pending", "content": content}

    def close(self, event: events.RequestClosed) -> list[Json]:
        if (card := self._requests.pop(event.request, None)) is None:
            return []
        is_granted = event.outcome in ("allowed", "answered")
        if card["toolCallId"] == _own_id(event.request):
            said = verbatim(": ".join(filter(None, (event.outcome.capitalize(), event.text))))
            return [_change(card, "completed" if is_granted else "failed", content=[said])]
        if any(call.card is card for call in self._calls.values()):
            return [_change(card, "in_progress" if is_granted else "failed")]
        return []


def _own_id(request: str) -> str:
    return f"request-{request}"


def _is_for(card: Json, request: Request) -> bool:
    return request.kind == "approval" and card["title"] == plain(request.title)


def _card(id_: str, title: str, status: str) -> Json:
    card = {"sessionUpdate": "tool_call", "toolCallId": id_, "title": plain(title)}
    return card | {"kind": "other", "status": status}


def _change(card: Json, status: str, **fields: Any) -> Json:
    change = {"sessionUpdate": "tool_call_update", "toolCallId": card["toolCallId"]}
    return change | {"status": status} | fields


def _text(arguments: Any, *names: str) -> str | None:
    values = map(arguments.get, names) if isinstance(arguments, dict) else ()
    return next((value for value in values if isinstance(value, str)), None)


def _path(arguments: Any) -> str | None:
    path = _text(arguments, "file_path", "filePath", "notebook_path", "path")
    return path if path and os.path.isabs(path) else None


def _diff(arguments: Any) -> list[Json]:
    diff = {
        "type": "diff",
        "path": _path(arguments),
        "oldText": _text(arguments, "old_string", "oldString", "oldText"),
        "newText": _text(arguments, "new_string", "newString", "newText"),
    }
    return [] if None in diff.values() else [diff]
