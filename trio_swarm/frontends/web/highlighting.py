"""Colour code by its language, and a program's output by its escape sequences."""

import functools
import itertools
import re
from collections.abc import Iterable

from pygments import lexers, token
from pygments.lexer import Lexer
from pygments.util import ClassNotFound
from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.style import Style

from trio_swarm.frontends.web.nodes import Node, element

# A token has the class of the first of these that it is a kind of.
_CLASSES = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.Name.Tag: "keyword",
    token.String: "string",
    token.Number: "literal",
    token.Name.Constant: "literal",
    token.Name.Builtin: "literal",
    token.Name.Variable: "literal",
    token.Name.Attribute: "literal",
    token.Name.Function: "callable",
    token.Name.Class: "callable",
    token.Name.Decorator: "callable",
    token.Generic.Inserted: "green",
    token.Generic.Deleted: "red",
    token.Generic.Heading: "comment",
    token.Generic.Subheading: "comment",
    token.Generic.Prompt: "comment",
}
# Black and white are left out, since either would vanish in one of the page's themes.
_COLOURS = {1: "red", 2: "green", 3: "yellow", 4: "blue", 5: "magenta", 6: "cyan"}
_RESTART = re.compile(r"\r|\x1b\[[01]?G")


@functools.lru_cache(maxsize=64)
def lexer_for(language: str) -> Lexer | None:
    try:
        return lexers.get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None


def code(text: str, lexer: Lexer | None) -> list[Node]:
    pieces = [(_class_of(kind), piece) for kind, piece in lexer.get_tokens(text)] if lexer else []
    # Some lexers drop or change characters, and code must be shown as it was written.
    return _spans(pieces) if "".join(piece for _, piece in pieces) == text else [text]


@functools.cache
def _class_of(kind: token._TokenType) -> str:
    known = (name for parent, name in _CLASSES.items() if token.is_token_subtype(kind, parent))
    return next(known, "")


def terminal(text: str) -> list[Node]:
    """Of a line that was written over, as a progress bar's is, only the last state is kept."""
    decoder, pieces = AnsiDecoder(), list[tuple[str, str]]()
    for line in text.split("\n"):
        states = [decoder.decode_line(state) for state in _RESTART.split(line)]
        last, at = next((state for state in reversed(states) if state.plain), states[-1]), 0
        for start, end, style in last.spans:
            pieces += [("", last.plain[at:start]), (_look_of(style), last.plain[start:end])]
            at = end
        pieces += [("", last.plain[at:]), ("", "\n")]
    return _spans(pieces[:-1])


def _look_of(style: Style | str) -> str:
    assert isinstance(style, Style)
    colours = (it.downgrade(ColorSystem.STANDARD) for it in (style.bgcolor, style.color) if it)
    names = (_COLOURS.get((colour.number or 0) % 8) for colour in colours)
    looks = (next(filter(None, names), None), style.bold and "bold", style.dim and "comment")
    return ".".join(look for look in looks if look)


def _spans(pieces: Iterable[tuple[str, str]]) -> list[Node]:
    nodes: list[Node] = []
    for look, run in itertools.groupby((it for it in pieces if it[1]), key=lambda it: it[0]):
        text = "".join(piece for _, piece in run)
        nodes.append(element(f"span.{look}", text) if look else text)
    return nodes
