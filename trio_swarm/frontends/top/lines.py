"""Text as lines of the screen. Nothing here reads markup, and all of it goes through `plain`."""

import io

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.theme import Theme
from textual.strip import Strip

from trio_swarm.frontends.shared.plain_text import plain

Span = tuple[str, str]
"""Some text and its style."""

STYLES = {
    "blocked": "yellow",
    "held": "yellow",
    "interrupted": "yellow",
    "failed": "red",
    "working": "cyan",
    "starting": "cyan",
    "done": "green",
}

# Only the terminal's own colours, and no background, so that it suits a light one too.
_THEME = {"markdown.code": "cyan", "markdown.block_quote": "italic", "markdown.list": "none"}
_THEME |= {f"markdown.h{level}": "bold" for level in range(1, 7)}
_CONSOLE = Console(file=io.StringIO(), theme=Theme(_THEME), markup=False, emoji=False)


def line(*spans: Span) -> Strip:
    return Strip(
        Segment(plain(text).replace("\n", " ").replace("\t", " "), Style.parse(style or "none"))
        for text, style in spans
    )


def clip(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"


def fit(strip: Strip, width: int) -> Strip:
    if strip.cell_length > width:
        return strip.crop(0, max(width - 1, 0)) + line(("…", "dim"))
    return strip + line((" " * (width - strip.cell_length), ""))


def wrapped(text: str, width: int, style: str = "", margin: Span = ("", "")) -> list[Strip]:
    """Every character of it, broken between words where that can be done."""
    room = max(width - cell_len(margin[0]), 4)
    edge, look = list(line(margin)), Style.parse(style or "none")
    return [
        Strip([*edge, Segment(part, look)])
        for whole in plain(text).expandtabs(4).split("\n")
        for part in _fold(whole, room)
    ]


def _fold(text: str, room: int) -> list[str]:
    parts, at = [], 0
    while cell_len(ahead := text[at : at + 2 * room]) > room or at + len(ahead) < len(text):
        part = ahead[:room] if ahead.isascii() else chop_cells(ahead, room)[0]
        parts.append(part[: part.rfind(" ", room // 2) + 1] or part)
        at += len(parts[-1])
    return [*parts, text[at:]]


def rendered(renderable: RenderableType, width: int) -> list[Strip]:
    options = _CONSOLE.options.update_width(max(width, 4))
    return [
        Strip(Segment(text, style or Style.null()) for text, style, _ in segments)
        for segments in _CONSOLE.render_lines(renderable, options, pad=False)
    ]
