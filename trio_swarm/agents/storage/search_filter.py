"""Rule out, quickly, the stretches of a log that cannot have a text. `search.py` reads the rest.

A stretch is decoded in one call, into only the fields that have words, and its chunks are joined
whatever message they belong to. So it may pass a stretch that has no match, but never fails one
that has. One with damage is passed too, so that it is noticed.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from trio_swarm.agents.storage.log import Mapped, forward
from trio_swarm.system import checksums

# Small enough to stay in the processor's cache, and to hold the interpreter's lock only briefly.
STRETCH_BYTES = 256 * 1024
# A search that ignores case takes these for `i`, `k` and `s`.
_LIKE_ASCII = "İı\N{KELVIN SIGN}ſ"  # noqa: RUF001


class _Words(msgspec.Struct, gc=False):
    crc: str = ""
    text: str | None = None
    output: str | None = None
    prompt: Any = None
    title: Any = None
    input: Any = None
    request: Any = None
    error: Any = None


_decode = msgspec.json.Decoder(_Words).decode_lines
_OTHER_WORDS = attrgetter("prompt", "title", "input", "request", "error")
_UNREADABLE = (ValueError, RecursionError)


def stretches(log: Mapped, text: str, check_cancelled: Callable[[], None]) -> Iterator[range]:
    """The runs of whole lines in which a match may end."""
    is_in, start, said, printed = _finder(text), 0, "", ""
    while start < len(log):
        check_cancelled()
        end = log.find(b"\n", start + STRETCH_BYTES) + 1 or len(log)
        try:
            lines = _decode(stretch := log[start:end])
            is_damaged = not checksums.all_hold(
                stretch.split(b"\n")[:-1], [line.crc for line in lines]
            )
        except _UNREADABLE:
            lines, is_damaged = list(_readable(forward(log, start, end))), True
        said = said[-len(text) :] + "".join([line.text for line in lines if line.text])
        others = [line for line in lines if not line.text]
        printed = printed[-len(text) :] + "".join([line.output or "" for line in others])
        rest = list(filter(any, map(_OTHER_WORDS, others)))
        if is_damaged or is_in(said) or is_in(printed) or is_in("\n".join(strings_in(rest))):
            yield range(start, end)
        start = end


def _readable(lines: Iterator[bytes]) -> Iterator[_Words]:
    for line in lines:
        with contextlib.suppress(*_UNREADABLE):
            yield from _decode(line)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            if inner:
                yield from strings_in(inner)


def _finder(text: str) -> Callable[[str], object]:
    # The parts of a tool call are joined by newlines here too, but not in the same order.
    text = max(text.split("\n"), key=len)
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    if not text.isascii():
        return pattern.search
    wanted = text.lower().encode()

    def is_in(passage: str) -> object:
        if passage.isascii() or not any(letter in passage for letter in _LIKE_ASCII):
            return wanted in passage.encode().lower()  # Ten times as fast as the pattern.
        return pattern.search(passage)

    return is_in
