"""An engine's Markdown, drawn so that none of it is hidden and none of it acts."""

from collections import Counter

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.syntax import Syntax
from rich.table import Table
from textual.strip import Strip

from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.frontends.top import lines

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["entity", "image", "reference", "autolink"])


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Reply(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading, "fence": _Code, "code_block": _Code}
    elements |= {"table_open": _Table}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # A link's address is shown beside it.
        self.parsed = _PARSER.parse(plain(text))
        for block in self.parsed:
            for token in block.children or ():
                if token.type == "softbreak":  # Engines mean the line breaks that they write.
                    token.type = "hardbreak"


def drawn(text: str, width: int) -> list[Strip]:
    """As it was written, if Markdown would drop words: a table's spare cells, a link's title."""
    reply = _Reply(text)
    strips = lines.rendered(reply, width)
    shown = "".join([*(strip.text for strip in strips), *(block.info for block in reply.parsed)])
    return lines.wrapped(text.strip("\n"), width) if _letters(text) - _letters(shown) else strips


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalpha, text))
