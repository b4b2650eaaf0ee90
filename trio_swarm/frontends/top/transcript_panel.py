"""The part of the screen that shows a transcript. Only the pieces in view are drawn, each once."""

import bisect
import functools
import json

from textual.strip import Strip

from trio_swarm.frontends.shared import wording
from trio_swarm.frontends.shared.transcript import KEPT_OUTPUT
from trio_swarm.frontends.top import lines, markdown, patches
from trio_swarm.frontends.top.transcript_tail import Piece

_FOLDED_PATCH, _UNFOLDED_PATCH, _FOLDED_FAILURE = 6, 1000, 2
_MARGIN = ("  │ ", "dim")


class TranscriptPanel:
    def __init__(self, *, is_markdown: bool = True, is_unfolded: bool = False) -> None:
        self.entries: tuple[Piece, ...] | None = None
        self.is_markdown, self.is_unfolded = is_markdown, is_unfolded
        self.bottom: tuple[int, int] | None = None
        """The last entry in view, and how many of its lines are. None follows the end."""
        self.height = 1
        self._width = 80

    def view(self, width: int, height: int) -> list[Strip]:
        self._width, self.height = width, height
        if not self.entries or height < 1:
            return []
        at, count = self._position()
        shown = self._lines(at)[:count]
        while at and len(shown) < height:
            at -= 1
            shown = self._lines(at) + shown
        return shown[-height:]

    def scroll(self, down: int) -> None:
        if not self.entries:
            return
        at, count = self._position()
        count += down
        while count < 1 and at:
            at -= 1
            count += len(self._lines(at))
        above = 0
        for earlier in reversed(range(at)):
            if (above := above + len(self._lines(earlier))) >= self.height:
                break
        count = max(count, self.height - above)  # No further up than fills the window.
        while count > len(self._lines(at)) and at < len(self.entries) - 1:
            count -= len(self._lines(at))
            at += 1
        is_end = at == len(self.entries) - 1 and count >= len(self._lines(at))
        self.bottom = None if is_end else (self.entries[at].number, count)

    def _position(self) -> tuple[int, int]:
        entries = self.entries or ()
        if self.bottom and entries[0].number < 0 and self.bottom[0] < entries[1].number:
            self.bottom = None  # What was in view has been dropped.
        if self.bottom is None:
            return len(entries) - 1, len(self._lines(-1))
        at = bisect.bisect_left(entries, self.bottom[0], key=lambda entry: entry.number)
        return min(at, len(entries) - 1), self.bottom[1]

    def _lines(self, at: int) -> list[Strip]:
        assert self.entries
        entry = self.entries[at]
        drawn = _draw(entry, self._width, self.is_markdown, self.is_unfolded)
        return [lines.line(), *drawn] if entry.kind == "prompt" and at else drawn


@functools.lru_cache(128)
def _draw(entry: Piece, width: int, is_markdown: bool, is_unfolded: bool) -> list[Strip]:
    match entry.kind:
        case "prompt":
            return lines.wrapped(entry.text, width, "bold", ("> ", "bold"))
        case "text" if is_markdown:
            return markdown.drawn(entry.text, width)
        case "text":
            return lines.wrapped(entry.text.removesuffix("\n"), width)
        case "thought":
            thought = lines.wrapped(entry.text.strip(), width - 2, "dim italic")
            is_cut = len(thought) > 1 and not is_unfolded
            return [thought[0] + lines.line(("…", "dim"))] if is_cut else thought
        case "tool":
            return _tool(entry, width, is_unfolded)
    return lines.wrapped(entry.text, width, lines.STYLES.get(entry.status, "dim"))


def _tool(entry: Piece, width: int, is_unfolded: bool) -> list[Strip]:
    _, end, newlines = entry.output
    patch = patches.of_call(entry.input) or patches.of_output(end)
    output = end.removesuffix("\n").split("\n") if end and not patches.of_output(end) else []
    total = newlines + (not end.endswith("\n")) if output else 0
    added, removed = (sum(line.startswith(sign) for line in patch) for sign in "+-")
    size = f"+{added} -{removed}" if patch else wording.counted(total, "line") if total else ""
    size = wording.joined(entry.status if entry.status in ("failed", "unfinished") else "", size)
    title = lines.clip(entry.text, width - len(size) - 4)
    mark = ("▾ " if is_unfolded else "▸ ", lines.STYLES.get(entry.status, "dim"))
    drawn = [lines.line(mark, (title, ""), (f"  {size}", "dim"))]

    most = _UNFOLDED_PATCH if is_unfolded else _FOLDED_PATCH
    body = list(patches.coloured(patch[:most]))
    if len(patch) > most:
        body.append((f"… {wording.counted(len(patch) - most, 'more line')}", "dim"))
    if not is_unfolded:
        body += [(text, "red") for text in output[-_FOLDED_FAILURE:] if entry.status == "failed"]
        return drawn + [lines.line(_MARGIN, (text[:width].expandtabs(4), s)) for text, s in body]
    if entry.input and not patch:
        body.append((json.dumps(entry.input, ensure_ascii=False), "dim"))
    if total > len(output):
        body.append((f"… {wording.counted(total - len(output), 'earlier line')}", "dim"))
    for text, style in [*body, *((text, "") for text in output)]:
        drawn += lines.wrapped(lines.clip(text, KEPT_OUTPUT), width, style, _MARGIN)
    return drawn
