"""The rules that `approve --always` offers for a request. Pure.

An offer covers the same kind of work with other arguments, such as `git diff *`. For a program that
does whatever its arguments say, such as `rm` or `python`, it covers that command alone.
"""

import posixpath
import re
import shlex

from trio_swarm.agents.core.rules import WRAPPERS, Judge
from trio_swarm.agents.core.shell_parts import SPACE
from trio_swarm.protocol import rules
from trio_swarm.protocol.records import Action

_MOST = 5
_WITH_VERBS = {
    *("git", "gh", "npm", "pnpm", "yarn", "bun", "cargo", "go", "make", "just", "pip", "poetry"),
    *("uv", "npx", "docker", "kubectl", "terraform", "dotnet", "mvn", "gradle", "bundle", "swarm"),
}
# After these, the next word is the real program or task.
_RUNNING = ("run", "exec", "-m")
_SAME_WITH_ANY_ARGUMENTS = {
    *("pytest", "mypy", "ruff", "tox", "tsc", "eslint", "prettier", "jest", "vitest", "rspec"),
    *("ls", "cat", "head", "tail", "wc", "grep", "diff", "echo", "pwd", "cd", "mkdir", "touch"),
}
_VERB = re.compile(r"[a-z][\w:.-]*")


def offered(judge: Judge, action: Action | None) -> tuple[str, ...]:
    """Return rules that would allow the action, or none if it can only be allowed as it is."""
    if action is None:
        return ()
    if action.kind not in ("command", "edit"):
        return (f"tool:{action.tool}",) if action.kind == "tool" and action.tool else ()
    lacking = [part for part, rule in judge.cover(action) if rule is None]
    offers = tuple(dict.fromkeys(_offer(part, judge.folder) for part in lacking))
    try:
        added = tuple(rules.parse(offer, judge.folder) for offer in offers)
    except ValueError:
        return ()
    covered = judge.allowing(added).cover(action)
    return offers if len(offers) <= _MOST and all(it is not None for _, it in covered) else ()


def _offer(part: list[str] | str | None, folder: str) -> str:
    if isinstance(part, list):
        return _for_command([word.replace(SPACE, " ") for word in part])
    if part is None or "*" in part:
        return ""
    if not part.startswith(f"{folder}/"):
        return f"edit:{part}"
    inner = posixpath.dirname(part.removeprefix(f"{folder}/"))
    return f"edit:{inner}/**" if inner else "edit:**"


def _for_command(words: list[str]) -> str:
    program, kept = posixpath.basename(words[0]), 0
    if program in _SAME_WITH_ANY_ARGUMENTS:
        kept = 1
    elif len(words) > 2 and words[1] in _RUNNING and _VERB.fullmatch(words[2]):
        is_task = program in ("npm", "pnpm", "yarn", "bun") and words[1] == "run"
        kept = 3 if is_task or words[2] in _SAME_WITH_ANY_ARGUMENTS else 0
    elif program in _WITH_VERBS and len(words) > 1 and _VERB.fullmatch(words[1]):
        is_open = program in WRAPPERS and words[1] not in (*_SAME_WITH_ANY_ARGUMENTS, "sync")
        kept = 0 if is_open or words[1] in _RUNNING else 2
    if kept:
        return f"{shlex.join(words[:kept])} *"
    return "" if any("*" in word for word in words) else shlex.join(words)
