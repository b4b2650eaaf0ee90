"""A model's Markdown as nodes. HTML in it stays text, and an image is only ever a link."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from pygments.lexer import Lexer

from trio_swarm.frontends.web import highlighting
from trio_swarm.frontends.web.nodes import Node, element

_WEB_ADDRESS = re.compile(r"https?://[^/]", re.IGNORECASE)
_TASK = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
# The first level is the screen's own.
_HEADINGS = {f"h{level}": f"h{level + 1}" for level in range(1, 6)}

_IN_A_NAME = re.compile(r"[A-Za-z0-9/.]")
_GOES_ON = re.compile(r"\.?[A-Za-z0-9]")


class _Parser(MarkdownIt):
    def normalizeLinkText(self, link: str) -> str:  # noqa: N802 (the library's name)
        """An address is shown as it was written, or a copy of it would be wrong."""
        return link


def _keep_backslashes(state: StateCore) -> None:
    """As in a Windows path or a regular expression. Only a mark of emphasis or code loses its."""
    for token in (child for block in state.tokens for child in block.children or ()):
        if token.type == "text_special" and token.info == "escape" and token.content not in "*_`":
            token.content = token.markup


# A line such as `[FAILED]: test_login` would be taken for a link's definition, and vanish.
_PARSER = _Parser("gfm-like", {"html": False, "maxNesting": 40}).disable("reference")
_PARSER.core.ruler.before("text_join", "keep_backslashes", _keep_backslashes)
assert _PARSER.linkify is not None
_PARSER.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # Or `main.py` is a site.
_PARSER.linkify.test("https://example.com")  # It compiles its patterns at the first use.


class Document:
    def __init__(self, text: str) -> None:
        self._tokens = _PARSER.parse(text)
        if any(token.level >= _PARSER.options["maxNesting"] - 1 for token in self._tokens):
            raise RecursionError("The parser has left out what is nested deeper.")
        self._lexers: dict[str, Lexer | None] = {}
        self._lines = re.split(r"\r\n?|\n", text)

    def load_lexers(self) -> None:
        """Until this is called, code has no colours. It imports a module for each language."""
        languages = {_language(token) for token in self._tokens if token.type == "fence"}
        self._lexers = {name: highlighting.lexer_for(name) for name in sorted(languages)[:20]}

    def nodes(self) -> list[Node]:
        return self._all(SyntaxTreeNode(self._tokens).children)

    def _all(self, parts: Sequence[SyntaxTreeNode]) -> list[Node]:
        # A part can name its own neighbours, but searches all of its siblings to do so.
        texts = ["", *(part.content if part.type == "text" else "" for part in parts), ""]
        beside = zip(parts, texts, texts[2:], strict=False)
        return [node for it in beside for node in self._nodes_of(*it)]

    def _nodes_of(self, part: SyntaxTreeNode, before: str, after: str) -> Iterator[Node]:
        match part.type:
            case "text" | "text_special":
                yield part.content
            case "softbreak" | "hardbreak":
                yield "\n"
            case "code_inline":
                yield element("code", part.content)
            case "fence" | "code_block":
                language = _language(part)
                spans = highlighting.code(part.content, self._lexers.get(language))
                yield element("pre", *spans, language=language)
            case "link" if _is_a_call(part, before):
                arguments = unquote(str(part.attrs["href"]))
                yield from ("[", *self._all(part.children), f"]({arguments})")
            case "link" | "image":
                yield from _link(part, self._all(part.children))
            case "inline":
                yield from self._all(part.children)
            case "table" if source := self._source_if_ragged(part):
                yield element("pre", source, language="")
            case "em" | "strong" if _is_part_of_code(part, before, after):
                yield from (part.markup, *self._all(part.children), part.markup)
            case "list_item":
                yield element("li", *_with_task_mark(self._all(part.children)))
            case "paragraph" if part.hidden:
                yield from self._all(part.children)
            case _:
                align = str(part.attrs.get("style", "")).removeprefix("text-align:")
                selector = _HEADINGS.get(part.tag, part.tag) + (f".{align}" if align else "")
                start = {"start": part.attrs["start"]} if "start" in part.attrs else {}
                yield element(selector, *self._all(part.children), **start)

    def _source_if_ragged(self, table: SyntaxTreeNode) -> str | None:
        """The parser drops the cells of a row that has too many, as from a `|` in a command."""
        lines = self._lines[slice(*table.map or (0, 0))]
        counts = [len(escapedSplit(line.strip("> \t").strip("|"))) for line in lines]
        return "\n".join(lines) if max(counts) > counts[1] else None


def _is_part_of_code(marked: SyntaxTreeNode, before: str, after: str) -> bool:
    """As in `__init__`, `src/*.py, tests/*.py` or `a**2 + b**3`, written without backticks."""
    return bool(marked.markup == "__" or _IN_A_NAME.match(before[-1:]) or _GOES_ON.match(after))


def _is_a_call(link: SyntaxTreeNode, before: str) -> bool:
    """As in `handlers[i](event)`, written without backticks."""
    is_to_the_web = _WEB_ADDRESS.match(str(link.attrs["href"]))
    return bool(_IN_A_NAME.match(before[-1:])) and not (is_to_the_web or link.info == "auto")


def _language(part: Token | SyntaxTreeNode) -> str:
    return "".join(part.info.split()[:1]).lower()[:40]


def _link(part: SyntaxTreeNode, words: list[Node]) -> list[Node]:
    address = str(part.attrs.get("href", part.attrs.get("src")))
    if part.type == "image":
        words = ["[image: ", *words, "]"] if any(words) else ["[image]"]
    if _WEB_ADDRESS.match(address):
        return [element("a", *(words if any(words) else [address]), href=address)]
    shown = unquote(address)
    return words if part.info == "auto" or words == [shown] else [*words, f" ({shown})"]


def _with_task_mark(nodes: list[Node]) -> list[Node]:
    if nodes and isinstance(first := nodes[0], str) and first[:4] in _TASK:
        return [_TASK[first[:4]] + first[4:], *nodes[1:]]
    return nodes
