"""Questions for the person, in a strip at the bottom of the screen."""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static, TextArea

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.frontends.top import panels
from trio_swarm.frontends.top.lines import Span
from trio_swarm.frontends.top.pager import Offer
from trio_swarm.frontends.top.view_state import Note
from trio_swarm.protocol.errors import SwarmError

Submit = Callable[[Json, str], Awaitable[object]]
"""It is given the form's values, and a key that stays the same for as long as they do."""

_KEYS_IGNORED = ("Keys are ignored until Esc, in case you are typing.", "dim")
_COMPLAINT_LINES = 8


class Dialog(ModalScreen[None]):
    DEFAULT_CSS = """
    Dialog { align: left bottom; background: transparent; }
    Dialog > Vertical {
        height: auto; max-height: 100%; background: ansi_default; border-top: heavy ansi_cyan;
    }
    Dialog .said { padding: 0 1; max-height: 12; }
    Dialog Horizontal { height: auto; padding: 0 1; }
    Dialog .label { width: 13; text-style: dim; }
    Dialog .label.current { color: ansi_cyan; text-style: bold; }
    Dialog Field, Dialog Choice { width: 1fr; height: auto; max-height: 8; }
    Dialog Field { padding: 0; scrollbar-size: 0 0; }
    Dialog Field .text-area--placeholder { color: ansi_default; text-style: dim; }
    Dialog Field .text-area--cursor {
        color: ansi_default; background: ansi_default; text-style: reverse;
    }
    """


def said(spans: Iterable[Span]) -> Static:
    text = Text("\n").join(Text(plain(text[:2000]), style) for text, style in spans)
    return Static(text, classes="said")


def hint_bar(*pairs: tuple[str, str]) -> Static:
    return Static(Text.assemble(*((part.text, part.style or "") for part in panels.hints(pairs))))


class Confirm(Dialog):
    """Only `y` goes ahead, and not after another letter: then it is part of a word."""

    def __init__(
        self, question: str, effect: str, go_ahead: Callable[[], object], *others: Offer
    ) -> None:
        super().__init__()
        self._words = [(question, "bold"), (effect, "")]
        self._offers = [("y", "yes", go_ahead), *others]

    def compose(self) -> ComposeResult:
        hints = [*(offer[:2] for offer in self._offers), ("n", "no")]
        yield Vertical(said(self._words), hint_bar(*hints if self._offers else [("esc", "back")]))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self.is_active:
            return
        chosen = [act for key, _, act in self._offers if key == event.key]
        if chosen or event.key == "escape" or (self._offers and event.key in ("n", "q")):
            self.dismiss()
            for act in chosen:
                act()
        elif event.is_printable and self._offers:
            self._offers, self._words = [], [self._words[0], ("Not done.", "yellow"), _KEYS_IGNORED]
            self.refresh(recompose=True)


class Refusal(Dialog):
    """In place of a form, so that what is typed for it is not taken as keys."""

    def __init__(self, why: str) -> None:
        super().__init__()
        self._why = why

    def compose(self) -> ComposeResult:
        yield Vertical(said([(self._why, "yellow"), _KEYS_IGNORED]), hint_bar(("esc", "back")))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if self.is_active and event.key == "escape":
            self.dismiss()


class Field(TextArea):
    """Unlike an `Input`, it keeps every line of what is pasted."""

    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__(
            name=name, placeholder=placeholder, compact=True, highlight_cursor_line=False
        )
        self.cursor_blink = False

    @property
    def value(self) -> str:
        return self.text.strip()

    def on_key(self, event: events.Key) -> None:
        # Here and not by bindings, which would be overtaken by the letters typed after them.
        edits: dict[str, Callable[[], object]] = {
            "ctrl+j": lambda: self.insert("\n"),
            "backspace": self.action_delete_left,
            "ctrl+u": self.action_delete_to_start_of_line,
        }
        if event.key == "enter":
            event.prevent_default()  # It goes on to the form.
        elif event.key in edits:
            event.prevent_default().stop()
            edits[event.key]()


class Choice(Widget, can_focus=True):
    def __init__(self, name: str, *options: str) -> None:
        super().__init__(name=name)
        self._options, self.value = options, options[0]

    def render(self) -> Text:
        chosen = "reverse" if self.has_focus else "bold"
        shown = [Text(plain(it), chosen if it == self.value else "dim") for it in self._options]
        return Text("  ").join([*shown, Text("← →" * self.has_focus, "cyan")])

    def on_key(self, event: events.Key) -> None:
        if step := {"right": 1, "space": 1, "left": -1}.get(event.key):
            at = self._options.index(self.value) + step
            self.value = self._options[at % len(self._options)]
            self.refresh()


class Form(Dialog):
    """It stays open until the daemon has accepted it, so a refusal loses nothing that was typed."""

    BINDINGS = [
        Binding("tab", "step(1)", priority=True),
        Binding("shift+tab", "step(-1)", priority=True),
    ]

    def __init__(
        self,
        words: Sequence[Span],
        verb: str,
        fields: Sequence[Field | Choice],
        submit: Submit,
        run: Callable[[Awaitable[None]], object],
    ) -> None:
        """`run` sees the call through, and reports its failure, even if the form is closed."""
        super().__init__()
        self._run = run
        self._words, self._verb, self._fields, self._submit = words, verb, fields, submit
        self._complaint = Static(classes="said")
        self._complaint.display = False
        self._sent: tuple[Json, str] = ({}, "")
        self._is_sending = False

    def compose(self) -> ComposeResult:
        rows = (
            Horizontal(Static(str(field.name).capitalize(), classes="label"), field)
            for field in self._fields
        )
        more = [("tab", "next field")] * (len(self._fields) > 1)
        hints = hint_bar(("enter", self._verb), *more, ("ctrl+j", "new line"), ("esc", "back"))
        yield Vertical(said(self._words), *rows, self._complaint, hints)

    def on_mount(self) -> None:
        self.set_focus(self._fields[0])

    def on_descendant_focus(self) -> None:
        for label, field in zip(self.query(".label"), self._fields, strict=True):
            label.set_class(field is self.focused, "current")

    def action_step(self, step: int) -> None:
        at = next((at for at, field in enumerate(self._fields) if field is self.focused), 0)
        self.set_focus(self._fields[(at + step) % len(self._fields)])

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape" and self.is_active:
            self.dismiss()
        elif event.key == "enter" and not self._is_sending:
            self._is_sending = True
            self._run(self._send())

    async def _send(self) -> None:
        values = {str(field.name): field.value for field in self._fields}
        if values != self._sent[0]:
            self._sent = values, os.urandom(16).hex()
        self._tell(Text("Waiting for the daemon…", "dim"))
        try:
            await self._submit(*self._sent)
        except SwarmError as error:
            self._is_sending = False
            if not self.is_active:
                raise
            told = panels.note(Note(error.message), self.size.width - 2, _COMPLAINT_LINES)
            self._tell(Text("\n".join(strip.text[1:] for strip in told), "red"))
        else:
            if self.is_active:
                self.dismiss()

    def _tell(self, text: Text) -> None:
        self._complaint.update(text)
        self._complaint.display = True
