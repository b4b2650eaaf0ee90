"""The form of a rule, which allows or denies requests without asking. Pure.

    pytest *          a command, in which * stands for any text
    edit:src/**       an edit of a file
    tool:WebFetch     any other tool

`agents/core/rules.py` decides what they cover.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable
from typing import Literal, NamedTuple

_LONGEST = 1000
_PREFIX = re.compile(r"(\w+):(.*)")
_PUNCTUATION = "[^a-zA-Z0-9]*"
_OF_CLAUDE_CODE = re.compile(r"[A-Z]\w*\(.*\)")
_TOOL_OF_CLAUDE_CODE = re.compile(r"mcp__.*|Bash|Edit|Write|Read|WebFetch|WebSearch|Agent")


class Rule(NamedTuple):
    text: str
    """As the person wrote it."""
    kind: Literal["command", "edit", "tool"]
    words: tuple[str, ...]
    """Of a command, without their quotes. Otherwise the one pattern."""
    folder: str = ""
    """Where a relative pattern for edits begins."""

    @property
    def whole_pattern(self) -> str:
        """The pattern of an `edit:` rule, from the root. One with no slash is for any depth."""
        pattern = self.words[0] if "/" in self.words[0].rstrip("/") else f"**/{self.words[0]}"
        return posixpath.normpath(posixpath.join(self.folder, pattern))


def parse(text: str, folder: str = "") -> Rule:
    """Raises ValueError, which names the rule and what is wrong with it."""
    try:
        return _parse(text, folder)
    except ValueError as error:
        raise ValueError(f"{text[:100]!r} cannot be a rule: {error}") from None


def tool_pattern(rules: Iterable[Rule]) -> str | None:
    """Return a regular expression for the tools that the rules name, for Python and JavaScript.

    Case and punctuation do not count, since each engine spells a tool in its own way:
    `mcp__demo__ping`, `demo.ping`, `demo_ping`.
    """
    names = (rule.words[0].lower() for rule in rules if rule.kind == "tool")
    plain = (re.sub(r"^mcp_+|[^a-z0-9*]", "", name) for name in names)
    spelled = [
        "".join(".*" if it == "*" else f"[{it}{it.upper()}]{_PUNCTUATION}" for it in name)
        for name in plain
    ]
    return f"^(mcp_)?{_PUNCTUATION}({'|'.join(spelled)})$" if spelled else None


def _parse(text: str, folder: str) -> Rule:
    if not text.strip() or len(text) > _LONGEST or not text.isprintable():
        raise ValueError(f"it must be one line of 1 to {_LONGEST} characters")
    if _OF_CLAUDE_CODE.fullmatch(text.strip()):
        raise ValueError("that is Claude Code's form. Write `pytest *`, `edit:GLOB` or `tool:NAME`")
    if prefixed := _PREFIX.fullmatch(text.strip()):
        kind, pattern = prefixed[1], prefixed[2].strip()
        if kind not in ("edit", "tool"):
            raise ValueError(f"`{kind}:` is no kind of rule. There are `edit:` and `tool:`")
        if not pattern or ".." in pattern.split("/"):
            raise ValueError(f"`{kind}:` needs a pattern after it, with no `..`")
        if kind == "tool" and not re.fullmatch(r"[\w.*/-]+", pattern, re.ASCII):
            raise ValueError("`tool:` takes one name, such as `tool:WebFetch`")
        if kind == "tool" and not re.search(r"[a-z0-9*]", re.sub("^mcp_+", "", pattern.lower())):
            raise ValueError("`tool:` needs a name after it")
        if kind == "edit" and not pattern.strip("./"):
            raise ValueError("it names no file. `edit:**` covers the whole folder")
        if kind == "edit" and re.search(r"""^[!'"]|^\$\{?[A-Z]+\}?/|\{.*,.*\}|, """, pattern):
            raise ValueError("`edit:` takes one pattern, with no quotes, variable, `!` or `{a,b}`")
        return Rule(text, "edit" if kind == "edit" else "tool", (pattern,), folder)
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("a quote is not closed") from None
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\$`])*\"""", "", text)
    if re.search(r"[;&|<>()`$]", unquoted):
        raise ValueError("it is for one plain command. Give each part of a script its own")
    _check_could_match(words)
    return Rule(text, "command", tuple(words), folder)


def _check_could_match(words: list[str]) -> None:
    """Refuse the usual slips, since a deny rule that matches nothing would go unnoticed."""
    if not words[0] or words[0].startswith("-"):
        raise ValueError("it must begin with a program")
    if _TOOL_OF_CLAUDE_CODE.fullmatch(words[0]):
        raise ValueError(f"that is a tool. Write `tool:{words[0]}`")
    if "*," in words:
        raise ValueError("it is for one command. Give each its own rule")
    if words[-1].endswith(":*"):
        start = " ".join(words).removesuffix(":*")
        cure = f"Write `{start} *`, or `{start}:* *` if the colon is meant"
        raise ValueError(f"a last `:*` is Claude Code's form. {cure}")
