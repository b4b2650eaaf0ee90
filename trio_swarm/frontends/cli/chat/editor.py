"""The bottom of the terminal, where a person types while the transcript scrolls by above.

Only whole lines go into the terminal's scrollback. The line that is still arriving is drawn with
the input, and so is a line of status. The terminal stays in raw mode throughout, so it neither
echoes a key into the output nor cuts a long line.
"""

import io
import os
import re
import sys
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from prompt_toolkit import PromptSession
from prompt_toolkit.data_structures import Size
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output.vt100 import Vt100_Output

from trio_swarm.frontends.cli import table

_STYLE = re.compile(r"\x1b\[\d+m")
_RESET = "\x1b[0m"
_ARRIVING_ROWS, _LONGEST_ARRIVING = 6, 20_000
# An Esc that is alone for this long is the key, and not the start of another's code.
_ESCAPE_SECONDS = 0.1


class Look(NamedTuple):
    prompt: str
    status: str
    is_secret: bool = False


class LineBuffer(io.StringIO):
    """A stream that poses as the terminal, and gives back what was written in whole lines."""

    def isatty(self) -> bool:
        return True

    def take_lines(self) -> str:
        text = self.getvalue()
        lines, newline, rest = text.rpartition("\n")
        if len(rest) > _LONGEST_ARRIVING:
            lines, newline, rest = text, "\n", ""
        if (style := (_STYLE.findall(lines) or [_RESET])[-1]) != _RESET:
            lines, rest = lines + _RESET, style + rest
        self.seek(0)
        self.truncate()
        self.write(rest if _STYLE.sub("", rest) else "")
        return lines + newline

    def arriving(self) -> str:
        return _STYLE.sub("", self.getvalue().rpartition("\n")[2]).expandtabs()


class _PasteKeepingOutput(Vt100_Output):
    """It would stop marking pastes each time that the input is erased to print above it."""

    def disable_bracketed_paste(self) -> None:
        pass

    def release(self) -> None:
        super().disable_bracketed_paste()
        self.flush()


class LineEditor:
    def __init__(
        self,
        look: Callable[[], Look],
        on_enter: Callable[[str, bool], None],
        on_escape: Callable[[], None],
        on_emptied: Callable[[], None],
    ) -> None:
        """`on_enter` gets the text, and whether the key for sending it now was used."""
        self.stream = LineBuffer()
        self._look, self._on_enter, self._on_escape = look, on_enter, on_escape
        self._output = _PasteKeepingOutput(sys.stderr, _size, enable_bell=False, enable_cpr=False)
        self._session = PromptSession[None](
            self._message,
            multiline=True,
            prompt_continuation="  ",
            is_password=Condition(lambda: look().is_secret),
            key_bindings=self._bindings(),
            reserve_space_for_menu=0,
            erase_when_done=True,
            enable_suspend=True,
            output=self._output,
        )
        self._app = self._session.app
        self._app.key_processor.after_key_press += lambda _: None if self.text else on_emptied()
        self._app.timeoutlen = self._app.ttimeoutlen = _ESCAPE_SECONDS

    @property
    def text(self) -> str:
        return self._session.default_buffer.text

    def replace_text(self, text: str) -> None:
        buffer = self._session.default_buffer
        buffer.reset()
        buffer.insert_text(text)

    def remember(self, text: str) -> None:
        """Add to what the up arrow brings back."""
        if self._session.history.get_strings()[-1:] != [text]:
            self._session.history.append_string(text)

    def run(self, beside: Coroutine[Any, Any, None]) -> None:
        """Until the person leaves, or `leave` is called."""
        self.print_lines()
        try:
            self._session.prompt(pre_run=lambda: self._start(beside))
        except (EOFError, KeyboardInterrupt):
            pass
        finally:
            self._output.release()

    def _start(self, beside: Coroutine[Any, Any, None]) -> None:
        self._app.create_background_task(beside)

    def leave(self, error: Exception | None = None) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit(exception=error or EOFError())

    def print_lines(self) -> None:
        """Print the whole lines that `stream` has, above the input."""
        if lines := self.stream.take_lines():
            if self._app.is_running:
                self._app.renderer.erase()
            self._output.write_raw(lines)
            self._output.flush()
        self._app.invalidate()

    def _message(self) -> StyleAndTextTuples:
        look, (rows, columns) = self._look(), _size()
        most = min(_ARRIVING_ROWS, rows // 3)
        above: StyleAndTextTuples = [
            ("", f"{row}\n") for row in _last_rows(self.stream.arriving(), columns - 1, most)
        ]
        if look.status:
            above.append(("dim", f"{table.clip(look.status, columns - 1)}\n"))
        return [*above, ("bold", look.prompt)]

    def _bindings(self) -> KeyBindings:
        keys, typing = KeyBindings(), has_focus(DEFAULT_BUFFER)

        @keys.add("enter", filter=typing)
        def send(event: KeyPressEvent) -> None:
            if _is_within_paste(event):
                event.current_buffer.insert_text("\n")
            else:
                self._on_enter(self.text, False)

        @keys.add("c-s", filter=typing)
        def send_now(event: KeyPressEvent) -> None:
            self._on_enter(self.text, True)

        @keys.add("c-j", filter=typing)
        @keys.add("escape", "enter", filter=typing)
        def break_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("tab", filter=typing)
        def keep_tab(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\t")

        @keys.add("escape", filter=typing)
        @keys.add("escape", "escape", filter=typing)
        def cancel(event: KeyPressEvent) -> None:
            self._on_escape()

        @keys.add("escape", Keys.Any, filter=typing)
        def ignore(event: KeyPressEvent) -> None:
            """Alt with a key that has no use would otherwise count as Esc."""

        @keys.add("c-c", filter=typing & Condition(lambda: bool(self.text)))
        def clear(event: KeyPressEvent) -> None:
            event.current_buffer.reset(append_to_history=not self._look().is_secret)

        return keys


def _is_within_paste(event: KeyPressEvent) -> bool:
    """A paste that the terminal does not mark has Enter for a line break, and text right behind."""
    event.key_processor.feed_multiple(event.app.input.read_keys())
    following = next(iter(event.key_processor.input_queue), None)
    return following is not None and (len(following.key) == 1 or following.data in ("\r", "\t"))


def _size() -> Size:
    columns, rows = os.get_terminal_size(sys.stderr.fileno())
    return Size(rows or 24, columns or 80)


def _last_rows(line: str, columns: int, most: int) -> list[str]:
    rows, room = [""], columns
    for character in line:
        if (room := room - table.width(character)) < 0:
            rows.append("")
            room = columns - table.width(character)
        rows[-1] += character
    return rows[-most:] if line and most else []
