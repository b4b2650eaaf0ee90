"""The end of one agent's transcript, as entries of bounded size. No I/O."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import wording

MOST_ENTRIES = 1000
MOST_OUTPUT = 8000
# Text is cut into pieces, so that a new chunk costs the drawing of one piece and no more.
PIECE = 4000

Kind = Literal["prompt", "text", "thought", "tool", "remark"]

_FENCE = re.compile(r"^ {0,3}(`{3,20}|~{3,20})([^`\n]{0,40})$", re.MULTILINE)
_MARKS = {"done": "✓", "failed": "✗"}
_STATES = {"held": "is held", "stopped": "was stopped", "failed": "failed to start"}


@dataclass(frozen=True, eq=False)
class StoryEntry:
    """It is replaced and never changed, so another thread may draw it."""

    number: int
    kind: Kind
    text: str
    status: str = ""
    input: Any = None
    output: str = ""
    """The end of a tool's output."""
    newlines: int = 0
    """In all of that output."""


class TranscriptTail:
    def __init__(self, *, is_markdown: bool) -> None:
        self.seq = 0
        self._is_markdown = is_markdown
        self._entries: dict[int, StoryEntry] = {}
        self._numbers = itertools.count()
        self._growing: StoryEntry | None = None
        self._calls: dict[str, int] = {}
        self._prompts: dict[str, str] = {}
        self._titles: dict[str, str] = {}
        self._is_whole = True

    def entries(self) -> tuple[StoryEntry, ...]:
        left_out = "· Earlier events are left out. `swarm logs` has them all."
        queued = (f"· {turn} is queued: {text[:200]}" for turn, text in self._prompts.items())
        return (
            *([] if self._is_whole else [StoryEntry(-1, "remark", left_out)]),
            *self._entries.values(),
            *(StoryEntry(2**62 + at, "remark", text) for at, text in enumerate(queued)),
        )

    def begin_again(self) -> None:
        self.seq, self._entries, self._prompts = 0, {}, {}
        self._growing, self._is_whole = None, True

    def take(self, event: Json) -> None:
        """One that was taken before is ignored. After a gap, the story starts again and says so."""
        if event["seq"] <= self.seq:
            return
        if event["seq"] > self.seq + 1:
            self.begin_again()
            self._is_whole = False
        self.seq = event["seq"]
        match event["type"]:
            case "text" | "thought":
                self._extend(event["type"], event["text"])
            case "turn.queued" | "turn.started" | "turn.ended":
                self._take_turn(event)
            case "tool.started":
                started = self._add("tool", event["title"], "working", event["input"])
                self._calls[event["call"]] = started.number
            case "tool.output" | "tool.ended":
                self._take_output(event)
            case "request.opened":
                self._titles[event["request"]["id"]] = event["request"]["title"]
            case "request.closed":
                title = self._titles.pop(event["request"], event["request"])
                closed = wording.joined(f"{event['outcome']}: {title}", event.get("text"))
                self._add("remark", f"  {closed[:PIECE]}")
            case "notice":
                self._add("remark", f"! {event['text'][:PIECE]}", "held")
            case "background":
                tasks = "; ".join(event["tasks"]) or "nothing any more"
                self._add("remark", f"· In the background: {tasks[:PIECE]}")
            case "wakeups":
                wakeups = "; ".join(event["wakeups"]) or "not any more"
                self._add("remark", f"· Will wake itself: {wakeups[:PIECE]}")
            case "agent.state" if event["state"] in _STATES:
                why = f": {event['reason']['detail']}" if event["reason"] else "."
                self._add("remark", f"· The agent {_STATES[event['state']]}{why}", event["state"])

    def _add(self, kind: Kind, text: str, status: str = "", input: Any = None) -> StoryEntry:
        entry = StoryEntry(next(self._numbers), kind, text, status, input)
        self._entries[entry.number], self._growing = entry, None
        if len(self._entries) > MOST_ENTRIES:
            del self._entries[next(iter(self._entries))]
            self._is_whole = False
        return entry

    def _extend(self, kind: Kind, chunk: str) -> None:
        last = self._growing
        if last is None or last.kind != kind:
            last = self._add(kind, "")
        text = last.text + chunk
        while len(text) > PIECE:
            piece, text = _cut(text, self._is_markdown)
            self._entries[last.number] = replace(last, text=piece)
            last = self._add(kind, "")
        self._growing = self._entries[last.number] = replace(last, text=text)

    def _take_turn(self, event: Json) -> None:
        turn = event["turn"]
        if event["type"] == "turn.queued":
            prompt = event["prompt"].strip() or "(the engine went on by itself)"
            self._prompts[turn] = prompt[:PIECE] + " …" * (len(prompt) > PIECE)
            return
        if turn in self._prompts:
            self._add("prompt", self._prompts.pop(turn))
        if event["type"] == "turn.ended":
            status, outcome = event["status"], wording.outcome(turn, event, event["time"])
            self._add("remark", f"{_MARKS.get(status, '■')} {outcome}", status)

    def _take_output(self, event: Json) -> None:
        has_ended = event["type"] == "tool.ended"
        number = (self._calls.pop if has_ended else self._calls.get)(event["call"], -1)
        if entry := self._entries.get(number):
            self._entries[number] = replace(
                entry,
                status=("done" if event["ok"] else "failed") if has_ended else entry.status,
                output=(entry.output + event["output"])[-MOST_OUTPUT:],
                newlines=entry.newlines + event["output"].count("\n"),
            )


def _cut(text: str, is_markdown: bool) -> tuple[str, str]:
    """Between paragraphs or else lines. A block of code that is cut is opened again."""
    breaks = (text.rfind(mark, PIECE // 2, PIECE) for mark in ("\n\n", "\n", " "))
    at = next((found + 1 for found in breaks if found > 0), PIECE)
    opened = None
    for fence in _FENCE.finditer(text, 0, at) if is_markdown else ():
        if opened is None:
            opened = fence
        elif fence[1].startswith(opened[1]) and not fence[2].strip():
            opened = None
    return text[:at], (f"{opened[0]}\n" if opened else "") + text[at:]
