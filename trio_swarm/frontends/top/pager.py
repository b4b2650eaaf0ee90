"""A page to read: the keys, the jobs, a diff, a whole request."""

import time
from collections.abc import Callable, Sequence

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen

from trio_swarm.frontends.top import lines, panels
from trio_swarm.frontends.top.canvas import Canvas
from trio_swarm.frontends.top.view_state import READING_SECONDS

Offer = tuple[str, str, Callable[[], object]]
"""A further key, its name, and what it does once the page is closed."""

_STEPS = {"down": 1, "j": 1, "up": -1, "k": -1}
_PAGES = {"pagedown": 1, "space": 1, "pageup": -1, "b": -1}
_ENDS = {"end": 1, "G": 1, "home": -1, "g": -1}


class Pager(ModalScreen[None]):
    DEFAULT_CSS = "Pager { background: ansi_default; }"

    def __init__(
        self,
        title: str,
        page: Sequence[lines.Span],
        offer: Offer | None = None,
    ) -> None:
        super().__init__()
        self._title, self._page, self._offer = title, page, offer
        self._canvas = Canvas()
        self._opened_at = time.monotonic()
        self._wrapped: list[tuple[int, int]] = []
        """For each line of the screen, the page's line and which part of it."""
        self._first = 0

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_canvas_resized(self, message: Canvas.Resized) -> None:
        message.stop()
        room = self.size.width - 2
        self._wrapped = []
        for at, (text, _) in enumerate(self._page):
            is_short = len(text) <= room and text.isascii() and text.isprintable()
            parts = 1 if is_short else len(lines.wrapped(text, room))
            self._wrapped += [(at, part) for part in range(parts)]
        self._scroll_by(0)

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self.is_active:
            return
        if event.key in ("escape", "q", "question_mark"):
            self.dismiss()
        elif self._offer and event.key == self._offer[0]:
            if event.time >= self._opened_at + READING_SECONDS:  # Not the key that opened it, held.
                self.dismiss()
                self._offer[2]()
        else:
            pages = _PAGES.get(event.key, 0) * (self.size.height - 3)
            ends = _ENDS.get(event.key, 0) * len(self._wrapped)
            self._scroll_by(_STEPS.get(event.key, 0) + pages + ends)

    def on_mouse_scroll_down(self) -> None:
        self._scroll_by(3)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_by(-3)

    def _scroll_by(self, down: int) -> None:
        width, room, total = self.size.width, max(self.size.height - 2, 1), len(self._wrapped)
        self._first = max(min(self._first + down, total - room), 0)
        shown = self._wrapped[self._first : self._first + room]
        parts = {
            at: lines.wrapped(self._page[at][0], width - 1, self._page[at][1], (" ", ""))
            for at in dict(shown)
        }
        body = [strip for at, part in shown for strip in parts[at][part : part + 1]]
        offer = [self._offer[:2]] if self._offer else []
        bar = panels.hints([*offer, *[("↑ ↓ space", "scroll")] * (total > room), ("esc", "back")])
        if total > room:
            bar += lines.line((f"  {self._first + 1} to {self._first + room} of {total}", "dim"))
        title = lines.line((f" {self._title}".ljust(width), "reverse"))
        self._canvas.show([title, *body, *[lines.line()] * (room - len(body)), bar])
