"""The person's own `.rules` files for Codex, by which it runs commands without asking.

No setting turns them off, so a deny rule would never see such a command.
"""

import ast
import posixpath
from collections.abc import Iterator

from trio_swarm.engines.base import Setup, unsupported
from trio_swarm.engines.codex import own_settings
from trio_swarm.protocol.rules import Rule


def check_none_hides_denied(setup: Setup) -> None:
    """Raise if Codex would run unasked a command that a deny rule names."""
    denied = [rule for rule in setup.deny if rule.kind == "command"]
    for folder in own_settings.folders(setup) if denied else ():
        for path in setup.find(f"{folder}/rules", ".rules"):
            for line, prefix in _allowed_prefixes(setup.read(path) or ""):
                if rule := next((it for it in denied if _overlaps(prefix, it)), None):
                    cure = f"Line {line} of {path} may allow it unasked. Remove that rule."
                    raise unsupported("codex", f"way to deny `{rule.text}`", cure)


def _allowed_prefixes(text: str) -> Iterator[tuple[int, list[str | list[str]]]]:
    """The files are Starlark, which Python can parse. What is computed could be any prefix."""
    try:
        calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError):
        return  # Codex loads none of such a file either.
    for call in (it for it in calls if ast.unparse(it.func) == "prefix_rule"):
        given = dict(zip(("pattern", "decision"), call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        try:
            if "decision" not in given or ast.literal_eval(given["decision"]) == "allow":
                yield call.lineno, list(ast.literal_eval(given["pattern"]))
        except (KeyError, TypeError, ValueError):
            yield call.lineno, []


def _overlaps(prefix: list[str | list[str]], rule: Rule) -> bool:
    for place, (choices, word) in enumerate(zip(prefix, rule.words, strict=False)):
        words = [str(it) for it in choices] if isinstance(choices, list) else [str(choices)]
        fixed, star, _ = word.partition("*")
        words += [posixpath.basename(it) for it in words if place == 0]
        if not any(it.startswith(fixed) if star else it == fixed for it in words):
            return False
        if star:
            break
    return True
