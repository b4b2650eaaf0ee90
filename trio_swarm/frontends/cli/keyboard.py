"""Lines typed while events keep coming."""

import contextlib
import os
import select
import sys
import termios
from collections.abc import Iterator

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli import output

# A terminal that edits lines itself drops the bytes past this many, on Linux.
_TERMINALS_LINE = 4095


class Keyboard:
    def __init__(self) -> None:
        self.has_ended = False
        self._typed = b""

    @staticmethod
    def is_person() -> bool:
        """Reading a terminal from the background would suspend us."""
        try:
            return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False

    def discard(self) -> None:
        """What was typed before a question appeared is not its answer."""
        self._typed = b""
        with contextlib.suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """The terminal shows nothing of what is typed meanwhile, but for the end of the line."""
        before = termios.tcgetattr(0)
        modes = before[3] & ~termios.ECHO | termios.ECHONL
        termios.tcsetattr(0, termios.TCSANOW, [*before[:3], modes, *before[4:]])
        try:
            yield
        finally:
            termios.tcsetattr(0, termios.TCSANOW, before)

    def read_line(self, client: BlockingClient) -> str | None:
        """None if the daemon spoke first, or the input has ended."""
        if b"\n" not in self._typed and 0 in select.select([0, client.fileno()], [], [])[0]:
            data = os.read(0, 65536)
            self.has_ended = not data
            self._typed += data or b"\n" * bool(self._typed)
        line, newline, rest = self._typed.partition(b"\n")
        if not newline:
            return None
        self._typed = rest
        if len(line) >= _TERMINALS_LINE and os.isatty(0):
            output.hint("The terminal cut that line short, so it was not sent.", output.RED)
            return ""
        return line.decode(errors="replace").strip()

    def rest_of_paste(self) -> str:
        """Lines that came together with the last one belong to it."""
        while select.select([0], [], [], 0.02)[0] and (data := os.read(0, 65536)):
            self._typed += data
        pasted, self._typed = self._typed, b""
        return pasted.decode(errors="replace")
