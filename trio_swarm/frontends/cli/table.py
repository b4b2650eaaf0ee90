"""Aligned columns that fit the terminal."""

import os
import sys
import unicodedata
from collections.abc import Sequence

from trio_swarm.frontends.cli import output
from trio_swarm.frontends.shared.plain_text import one_line

_GAP = 2
_ROOM_FOR_LAST = 36
_NARROWEST = 10
_IF_ANY = ("GOAL", "CHANGE")
_COLOURED = ("STATE", "PHASE", "STATUS")


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], expendable: Sequence[str] = ()
) -> None:
    """The last column gets what room is left. `expendable` ones go, in order, to make it some."""
    cells = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    widths = {name: max(width(row[at]) for row in cells) for at, name in enumerate(header[:-1])}
    for name in [*widths]:
        is_optional = name in expendable or name in _IF_ANY
        if is_optional and not any(row[header.index(name)] for row in cells[1:]):
            del widths[name]
    room = columns()
    for name in expendable:
        if room and room - sum(widths.values()) - _GAP * len(widths) < _ROOM_FOR_LAST:
            widths.pop(name, None)
    while room and widths and sum(widths.values()) + _GAP * len(widths) > room - _NARROWEST:
        widest = max(widths, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    left = max(room - sum(widths.values()) - _GAP * len(widths), _NARROWEST) if room else 200
    lines = []
    for row in cells:
        line = ""
        for name, cell in zip(header, row, strict=True):
            if name in widths:
                style = output.COLOURS.get(cell) if name in _COLOURED else None
                shown = (clip_name if name == "NAME" else clip)(cell, widths[name])
                padding = " " * (widths[name] - width(shown) + _GAP)
                line += output.paint(shown, style, sys.stdout) + padding
        line = (line + clip(row[-1], left)).rstrip()
        lines.append(output.paint(line, output.BOLD if row is cells[0] else None, sys.stdout))
    print("\n".join(lines))  # On a terminal, each print is a write.


def columns(descriptor: int = 1) -> int:
    """0 for a pipe."""
    try:
        return os.get_terminal_size(descriptor).columns
    except OSError:
        return 0


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def clip(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    text = text[:room]
    while text and width(text) >= room:
        text = text[:-1]
    return text + "…"


def clip_name(name: str, room: int) -> str:
    """Leave out the middle, since the names of one batch of agents differ at the end."""
    if width(name) <= room:
        return name
    end = clip(name[::-1], room // 2 + 1).removesuffix("…")[::-1]
    return clip(name, room - width(end)) + end


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
