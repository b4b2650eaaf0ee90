"""The end of one agent's transcript, kept in pieces of bounded size. No I/O.

The dashboard may stay on an agent for days, or meet a flood of output. So only the latest pieces
are kept, and a long reply is cut into several: a new chunk then costs the drawing of one piece.
"""

import itertools
import re
from dataclasses import dataclass, field, replace
from typing import Any

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import wording
from trio_swarm.frontends.shared.transcript import Kind, ToolText, Transcript, TranscriptEntry

MOST_PIECES = 1000
PIECE_CHARACTERS = 4000

# As on the page. A notice or a withdrawn prompt does not, or its Markdown would be cut in two.
_ENDS_A_MESSAGE = ("turn.started", "tool.started", "request.opened", "request.closed")
_FENCE = re.compile(r"^ {0,3}(`{3,20}|~{3,20})([^`\n]{0,40})$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Piece:
    """An entry or a part of one. It is replaced and never changed, so any thread may draw it."""

    number: int
    kind: Kind
    text: str
    status: str = ""
    input: Any = None
    output: ToolText = field(default_factory=ToolText)


class TranscriptTail:
    def __init__(self, *, is_markdown: bool) -> None:
        self._is_markdown = is_markdown
        self._numbers = itertools.count()
        self.begin_again()

    def begin_again(self) -> None:
        self.seq = 0
        self._transcript = Transcript()
        self._pieces: dict[int, Piece] = {}
        self._growing: Piece | None = None
        self._growing_turn: str | None = None
        self._tools: dict[int, int] = {}
        """The number of each open tool call's piece, by the `seq` at which the call began."""
        self._is_whole = True

    def entries(self) -> tuple[Piece, ...]:
        """The pieces in the order of their numbers, with the prompts that still wait last."""
        left_out = "· Earlier events are left out. `swarm logs` has them all."
        waiting = self._transcript.queued.items()
        queued = (f"· {turn} is queued: {entry.text[:200]}" for turn, entry in waiting)
        return (
            *([] if self._is_whole else [Piece(-1, "remark", left_out)]),
            *self._pieces.values(),
            *(Piece(2**62 + at, "remark", text) for at, text in enumerate(queued)),
        )

    def take(self, event: Json) -> None:
        """Add an event, unless it is a repeat. After a gap, start again and say so."""
        if event["seq"] <= self.seq:
            return
        if event["seq"] > self.seq + 1:
            self.begin_again()
            self._is_whole = False
        self.seq = event["seq"]
        if len(event.get("prompt", "")) > PIECE_CHARACTERS:  # It is kept for as long as it waits.
            event = event | {"prompt": event["prompt"][:PIECE_CHARACTERS] + " …"}
        if event["type"] in _ENDS_A_MESSAGE:
            self._growing = None
        for entry in self._transcript.take(event):
            self._take_entry(entry)

    def _take_entry(self, entry: TranscriptEntry) -> None:
        match entry.kind:
            case "text" | "thought":
                self._extend(entry.kind, entry.text, entry.event.get("turn"))
            case "prompt" | "outcome":
                self._add(entry.kind, entry.text, entry.status)
            case "tool":
                self._take_tool(entry)
            case "answer":
                closed = wording.joined(f"{entry.status}: {entry.text}", entry.event.get("text"))
                self._add("answer", f"  {closed[:PIECE_CHARACTERS]}", entry.status)
            case "notice":
                self._add("notice", f"! {entry.text[:PIECE_CHARACTERS]}", "held")
            case "remark":
                self._add("remark", f"· {entry.text[:PIECE_CHARACTERS]}", entry.status)

    def _add(self, kind: Kind, text: str, status: str = "", input: Any = None) -> Piece:
        piece = Piece(next(self._numbers), kind, text, status, input)
        self._pieces[piece.number] = piece
        if len(self._pieces) > MOST_PIECES:
            del self._pieces[next(iter(self._pieces))]
            self._is_whole = False
        return piece

    def _extend(self, kind: Kind, chunk: str, turn: str | None) -> None:
        last = self._growing and self._pieces.get(self._growing.number)  # It may have been dropped.
        if last is None or (last.kind, self._growing_turn) != (kind, turn):
            last, self._growing_turn = self._add(kind, ""), turn
        text = last.text + chunk
        while len(text) > PIECE_CHARACTERS:
            whole, text = _cut(text, self._is_markdown)
            self._pieces[last.number] = replace(last, text=whole)
            last = self._add(kind, "")
        self._growing = self._pieces[last.number] = replace(last, text=text)

    def _take_tool(self, tool: TranscriptEntry) -> None:
        began = tool.event["seq"]
        if began not in self._tools:
            self._tools[began] = self._add("tool", tool.text, input=tool.event.get("input")).number
        if piece := self._pieces.get(self._tools[began]):
            self._pieces[piece.number] = replace(piece, status=tool.status, output=tool.output)
        if tool.status in ("done", "failed"):
            del self._tools[began]


def _cut(text: str, is_markdown: bool) -> tuple[str, str]:
    """Split off one piece, between paragraphs if it can. A code block is opened again after it."""
    most = PIECE_CHARACTERS
    breaks = (text.rfind(mark, most // 2, most) for mark in ("\n\n", "\n", " "))
    at = next((found + 1 for found in breaks if found > 0), most)
    opened = None
    for fence in _FENCE.finditer(text, 0, at) if is_markdown else ():
        if opened is None:
            opened = fence
        elif fence[1].startswith(opened[1]) and not fence[2].strip():
            opened = None
    return text[:at], (f"{opened[0]}\n" if opened else "") + text[at:]
