"""Streamed text, remarks about it, and a status line, kept from running into each other."""

import time
from typing import TextIO

from trio_swarm.frontends.cli import output, table
from trio_swarm.frontends.shared.plain_text import one_line, plain

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.1
QUIET_SECONDS = 5
_STALL_SECONDS = 3


class Screen:
    """The reply goes to `text` and all else to `remarks`, so a pipe can take just the reply."""

    def __init__(self, text: TextIO, remarks: TextIO) -> None:
        self._text, self._remarks = text, remarks
        self._unfinished: tuple[TextIO, str | None] | None = None
        """The stream and style of a line that has no newline yet."""
        self._prompt: str | None = None
        self._written_at = 0.0
        self._has_status = False
        self._can_animate = output.is_terminal(remarks)
        self.patience = _FRAME_SECONDS if self._can_animate else QUIET_SECONDS
        """How long to wait for an event before the status is due again."""

    def reply(self, text: str) -> None:
        self._write(self._text, text, None)

    def thought(self, text: str) -> None:
        self._write(self._remarks, text, output.DIM)

    def remark(self, text: str, style: str | None = None) -> None:
        self.end_line()
        self._write(self._remarks, text + "\n", style)

    def prompt(self, text: str) -> None:
        """Show it, unless it is still the last thing on the screen."""
        if self._prompt != text:
            self.end_line()
            self._write(self._remarks, text, output.BOLD)
            self._prompt = text
        self.flush()

    def line_was_entered(self) -> None:
        self._unfinished = self._prompt = None

    def status(self, text: str) -> None:
        if not self._can_animate:
            return
        if self._unfinished and self._unfinished[0].isatty():
            if time.monotonic() - self._written_at < _STALL_SECONDS:
                return  # The words arriving show well enough that work goes on.
            self.end_line()
        frame = _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
        room = (table.columns(self._remarks.fileno()) or 80) - 1
        line = table.clip(f"{frame} {one_line(text)}", room)
        self.flush()
        self._remarks.write(f"\r{output.paint(line, output.DIM, self._remarks)}\x1b[K")
        self._remarks.flush()
        self._has_status = True

    def end_line(self) -> None:
        self._clear_status()
        if self._unfinished:
            self._unfinished[0].write("\n")
            self._unfinished = self._prompt = None
        self.flush()

    def flush(self) -> None:
        self._text.flush()
        self._remarks.flush()

    def _clear_status(self) -> None:
        if self._has_status:
            self._remarks.write("\r\x1b[K")
            self._remarks.flush()
            self._has_status = False

    def _write(self, stream: TextIO, text: str, style: str | None) -> None:
        if not text:
            return
        self._clear_status()
        if self._unfinished not in (None, (stream, style)):
            self.end_line()
        stream.write(output.paint(plain(text), style, stream))
        self._unfinished = None if text.endswith("\n") else (stream, style)
        self._written_at = time.monotonic()
