"""Printing. Text from engines and from other people reaches a terminal only through `plain`."""

import json
import os
import sys
from collections.abc import Iterable
from typing import TextIO

from trio_swarm.client.route import aimed
from trio_swarm.frontends.shared.plain_text import UNSAFE, plain

DONE, FAILED, WRONG_USAGE, BLOCKED, CUT_SHORT, TIMED_OUT, DETACHED = 0, 1, 2, 3, 4, 124, 130
EXIT_STATUS = {"done": DONE, "failed": FAILED, "cancelled": CUT_SHORT, "interrupted": CUT_SHORT}
WORST_FIRST = ("failed", "interrupted", "cancelled", "done")
READER_SECONDS = 1
"""How often a command that follows for ever checks that its output is still read."""

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
COLOURS = {
    "blocked": YELLOW,
    "held": YELLOW,
    "interrupted": YELLOW,
    "failed": RED,
    "failing": RED,
    "working": CYAN,
    "done": GREEN,
    "stopped": DIM,
    "asleep": DIM,
    "cancelled": DIM,
}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_screen() -> bool:
    return sys.stdin.isatty() and is_terminal(sys.stdout) and sys.stderr.isatty()


def paint(text: str, style: str | None, stream: TextIO) -> str:
    if not (style and text and is_terminal(stream)) or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[{style}m{text}\x1b[0m"


def say(text: str, style: str | None = None) -> None:
    print(paint(plain(text), style, sys.stdout))


def hint(text: str, style: str | None = DIM) -> None:
    """For a person, and out of the way of a script that reads stdout."""
    aside(aimed(text), style)


def aside(text: str, style: str | None = DIM) -> None:
    """A hint that quotes an engine, so that commands in it are left as they are."""
    sys.stdout.flush()
    print(paint(plain(text), style, sys.stderr), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    try:
        sys.stdout.flush()
    except OSError:  # Perhaps the very complaint. What is buffered would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    hint(f"swarm: {text}", RED)


def check_for_reader() -> None:
    """A pipe's writer learns that the reader has left only by writing, which may be never."""
    import select  # The other verbs need not pay for it.

    pipe = select.poll()
    pipe.register(sys.stdout, 0)
    if any(news & (select.POLLERR | select.POLLHUP) for _, news in pipe.poll(0)):
        raise BrokenPipeError


def exit_status(outcomes: Iterable[str]) -> int:
    """By the worst of them."""
    return EXIT_STATUS[min(outcomes, key=WORST_FIRST.index, default="done")]


def print_json(value: object, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    print(UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
