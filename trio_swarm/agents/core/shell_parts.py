"""Split a shell script into the commands that it would run and the files that it would write. Pure.

tree-sitter's grammar is made for editors, and is more lenient than bash. So only the constructs
that are listed here count as understood, and anything else makes the whole script unsure.

A word is given without its quotes. What is not known before the script runs is marked in it by
control characters, which no script that is understood can hold.
"""

import functools
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

SPACE = "\x01"
"""A space inside a word."""
FILE_NAMES = "\x02"
"""The wildcard of a pattern that the shell matches against files."""
OUTPUT = "\x03"
"""The output of a command, which is itself one of the script's."""
UNKNOWN = "\x04"
"""A variable, or anything else that could be any text."""

# The daemon serves nobody else while it judges, and the grammar's time can grow with the square.
_LONGEST, _MOST_COMMANDS = 10_000, 200
_ODD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_DASH = "\ue000"
_SEQUENCES = {
    *("program", "list", "pipeline", "redirected_statement", "subshell", "compound_statement"),
    *("negated_command", "if_statement", "elif_clause", "else_clause", "while_statement"),
    *("do_group", "command_substitution", "process_substitution", "comment"),
}
_OWN_COMMANDS = ("declaration_command", "unset_command")
_NO_FILES = re.compile(r"/dev/(null|stdout|stderr)")


@dataclass
class ScriptParts:
    commands: list[list[str]] = field(default_factory=list)
    """The words of each, with any assignments that go before it."""
    writes: list[str] = field(default_factory=list)
    is_parsed: bool = True
    """If not, it may run more than `commands`."""
    is_plain: bool = True
    """If not, it runs no more than `commands`, but may do more, as a loop sets its variable."""


def split(script: str) -> ScriptParts:
    if len(script) > _LONGEST or script.count("|") > _MOST_COMMANDS or _ODD.search(script):
        return ScriptParts(is_parsed=False)
    try:
        parts = _split(script, _parser())
    except (ImportError, AttributeError):  # An upgrade has the library's files away just now.
        return ScriptParts(is_parsed=False)
    return parts if len(parts.commands) <= _MOST_COMMANDS else ScriptParts(is_parsed=False)


@functools.lru_cache(maxsize=16)  # An open request is judged at each commit, and by each rule.
def _split(script: str, parser: "Parser") -> ScriptParts:
    # The grammar loses the dash of `python - <<END`, so it gets a letter in its place.
    source = script if _DASH in script else re.sub(r"(?<=[ \t])-(?=[ \t]*<<)", _DASH, script)
    parts, root = ScriptParts(), parser.parse(source.encode(errors="replace")).root_node
    # The grammar takes a backslash before a newline for a space, where bash joins the two sides.
    parts.is_parsed = not (root.has_error or re.search(r"\S\\\n|\\\n[^ \t\w-]", script))
    # It also skips an escaped space at the start, which to bash begins the program's name.
    parts.is_parsed &= not re.match(r"\s*\\[ \t]", script)
    try:
        _walk(root, parts)
    except RecursionError:
        parts.is_parsed = False
    if source != script:
        for words in (*parts.commands, parts.writes):
            words[:] = [word.replace(_DASH, "-") for word in words]
    return parts


@functools.cache
def _parser() -> "Parser":
    import tree_sitter  # Only a daemon that is asked about a command pays for it.
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _walk(node: "Node", parts: ScriptParts) -> None:
    _check_gaps(node, parts)
    match node.type:
        case "command":
            words = [it for it in node.named_children if not it.type.endswith("_redirect")]
            parts.commands.append([_word(word, parts) for word in words])
            inner = [it for it in node.named_children if it.type.endswith("_redirect")]
        case kind if kind in _OWN_COMMANDS:
            parts.commands.append([_word(word, parts) for word in node.children])
            inner = []
        case "variable_assignment":
            parts.commands.append([_word(node, parts)])
            inner = []
        case "file_redirect":
            return _redirect(node, parts)
        case "herestring_redirect":
            parts.is_plain &= not any(UNKNOWN in _word(it, parts) for it in node.named_children)
            inner = []
        case "heredoc_redirect":
            inner = _after_heredoc(node, parts)
        case kind:
            parts.is_plain &= kind in _SEQUENCES
            # To bash, a brace with no space after it is part of a program's name.
            parts.is_parsed &= kind != "compound_statement" or not re.match(r"\{\S", _text(node))
            parts.is_parsed &= kind != "word" or "`" not in _text(node)
            inner = node.named_children
    for child in inner:
        _walk(child, parts)
    return None


def _check_gaps(node: "Node", parts: ScriptParts) -> None:
    """Notice text between two tokens, which the grammar skips as if it were white space."""
    text, start = node.text or b"", node.start_byte
    for before, after in zip(node.children, node.children[1:], strict=False):
        gap = text[before.end_byte - start : after.start_byte - start].replace(b"\\\n", b"")
        is_one_line = node.type in ("command", "file_redirect", *_OWN_COMMANDS)
        if gap.strip(b" \t" if is_one_line else b" \t\n"):
            parts.is_parsed &= node.type == "heredoc_body"
        if not gap and (after.type == "comment" or (node.type == "command" and _is_word(after))):
            parts.is_parsed = False


def _is_word(node: "Node") -> bool:
    return not node.type.endswith("_redirect")


def _redirect(node: "Node", parts: ScriptParts) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    targets = [_word(target, parts) for target in node.children_by_field_name("destination")]
    parts.is_parsed &= len(targets) <= 1  # In `git >log push`, the grammar has two.
    for target in targets[:1]:
        if operator in (">&", "<&") and re.fullmatch(r"\d+|-", target):
            continue
        if operator == "<":  # Through /dev/tcp, bash would reach the network.
            parts.is_plain &= not re.search(rf"^/dev/(tcp|udp)|[{OUTPUT}{UNKNOWN}]", target)
        elif not _NO_FILES.fullmatch(target):
            parts.writes.append(target.replace(SPACE, " "))


def _after_heredoc(node: "Node", parts: ScriptParts) -> list["Node"]:
    """Return what follows on the line of a here-document, whose body must be mere text."""
    texts = {child.type: _text(child) for child in node.named_children}
    opening, body = texts.get("heredoc_start", ""), texts.get("heredoc_body", "")
    is_quoted = re.fullmatch(r"'\w+'|\"\w+\"", opening) is not None
    # A variable's value is only text there, though no allow rule covers a script that uses one.
    parts.is_plain &= is_quoted or "$" not in body
    body = re.sub(r"\$\w+|\$\{\w+\}", "", body)
    is_text = is_quoted or (re.fullmatch(r"\w+", opening) and not re.search(r"[$`\\]", body))
    # The grammar also ends the body at a line that only begins with the word, or is indented.
    word, rest = opening.strip("'\""), _text(node).partition("\n")[2]
    lines = [line for line in rest.split("\n") if line.lstrip().startswith(word)]
    parts.is_parsed &= bool(is_text) and lines == [word] and rest.endswith(word)
    parts.is_parsed &= not node.children_by_field_name("argument")
    return [child for child in node.named_children if not child.type.startswith("heredoc_")]


def _word(node: "Node", parts: ScriptParts) -> str:
    text = _text(node)
    match node.type:
        case "command_name" | "concatenation" | "variable_assignment":
            word = "".join(_word(child, parts) for child in node.children)
            parts.is_parsed &= sum(len(_text(child)) for child in node.children) == len(text)
            return _without_brace_lists(word) if "{" in _bare(node) else word
        case "raw_string":
            return _literal(text[1:-1])
        case "string":
            return _string(node, parts)
        case "command_substitution" | "process_substitution":
            # Inside backticks a backslash has other rules.
            parts.is_parsed &= not (text.startswith("`") and "\\" in text)
            parts.is_parsed &= not text.startswith("$`")
            _walk(node, parts)
            return OUTPUT
        case kind if kind in ("word", "number", "variable_name") or not node.is_named:
            return _unquoted(text, parts) if not node.named_children else _unknown(node, parts)
    return _unknown(node, parts)


def _without_brace_lists(word: str) -> str:
    before, _, rest = word.partition("{")
    inside, _, after = rest.rpartition("}")
    return f"{before}{UNKNOWN}{after}" if "," in inside or ".." in inside else word


def _unknown(node: "Node", parts: ScriptParts) -> str:
    """An expansion is not looked into, so it must have nothing in it that could run."""
    parts.is_parsed &= not re.search(r"`|[$<>]\(", _text(node).removeprefix("$(("))
    parts.is_parsed &= not re.search(r"\$\s", _text(node))  # The grammar takes `$ a` for `$a`.
    return UNKNOWN


def _string(node: "Node", parts: ScriptParts) -> str:
    source, start = node.text or b"", node.start_byte
    word, at = "", 1
    for child in (it for it in node.named_children if it.type != "string_content"):
        word += _in_quotes(source[at : child.start_byte - start], parts) + _word(child, parts)
        at = child.end_byte - start
    return word + _in_quotes(source[at:-1], parts)


def _in_quotes(source: bytes, parts: ScriptParts) -> str:
    text = source.decode(errors="replace")  # With no closing quote, a character may be cut.
    parts.is_parsed &= not re.search(r"[`\"]|\$[\w({\[@*#?!$-]", re.sub(r"\\.", "", text))
    return _literal(re.sub(r"\\([$`\"\\])", r"\1", text))


def _unquoted(text: str, parts: ScriptParts) -> str:
    parts.is_parsed &= not re.search(r"[\s`$'\"();&|<>]", re.sub(r"\\.", "", text))
    return re.sub(r"\\(.)|[*?]|\[.*\]?", lambda it: _literal(it[1]) if it[1] else FILE_NAMES, text)


def _literal(text: str) -> str:
    return text.replace(" ", SPACE)


def _bare(node: "Node") -> str:
    return "".join(_text(child) for child in node.children if child.type == "word")


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
