"""The rules that `approve --always` offers for a request. Pure.

An offer covers the same kind of work with other arguments, such as `git diff *`. For a program that
does whatever its arguments say, such as `rm` or `python`, it covers that command alone.
"""

import posixpath
import re
import shlex

from trio_swarm.agents.core.rules import Judge
from trio_swarm.agents.core.shell_parts import SPACE
from trio_swarm.protocol import rules
from trio_swarm.protocol.records import Action

_MOST = 5
_BUILDING = ("build", "test", "check", "lint", "fmt", "format", "typecheck")
# Only these, since with other arguments `git push` forces and `gh repo` deletes.
_HARMLESS_VERBS = {
    "git": (
        *("status", "diff", "log", "show", "blame", "ls-files", "rev-parse", "add", "commit"),
        "mv",
    ),
    "cargo": (*_BUILDING, "clippy", "doc", "bench"),
    "go": (*_BUILDING, "vet", "list", "doc"),
    "uv": ("sync", "lock", "build"),
    "pip": ("list", "show"),
    "docker": ("ps", "images", "logs"),
    "kubectl": ("describe", "logs"),
    "terraform": ("fmt", "validate"),
    "swarm": ("ls", "show", "logs", "wait", "diff"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "dotnet", "mvn", "gradle"), _BUILDING),
}
# The word after each is a task that the project defines.
_RUNNING_A_TASK = ("make", "just", "npm run", "pnpm run", "yarn run")
# The word after each is the real program.
_RUNNING_A_PROGRAM = (
    *("python -m", "python3 -m", "uv run", "poetry run", "bundle exec", "npm exec", "pnpm exec"),
    *("npx", "uvx"),
)
_SAME_WITH_ANY_ARGUMENTS = {
    *("pytest", "mypy", "ruff", "tox", "tsc", "eslint", "prettier", "jest", "vitest", "rspec"),
    *("ls", "cat", "head", "tail", "wc", "grep", "diff", "echo", "pwd", "cd", "mkdir", "touch"),
}
_VERB = re.compile(r"[a-z][\w:.-]*")


def offered(judge: Judge, action: Action) -> tuple[str, ...]:
    """Return rules that would allow the action, or none if it can only be allowed as it is."""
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
    if kept := _words_that_name_the_work(words):
        return f"{shlex.join(words[:kept])} *"
    return "" if any("*" in word for word in words) else shlex.join(words)


def _words_that_name_the_work(words: list[str]) -> int:
    """Count those after which any arguments may follow. 0 means that none may."""
    if "=" in words[0]:  # `PAGER=/bin/cat` is no program, and any could follow it.
        return 0
    program = posixpath.basename(words[0])
    if program in _SAME_WITH_ANY_ARGUMENTS:
        return 1
    for at, word in enumerate(words[1:3], 1):
        before = " ".join((program, *words[1:at]))
        if (
            word in _HARMLESS_VERBS.get(before, ())
            or (before in _RUNNING_A_TASK and _VERB.fullmatch(word))
            or (before in _RUNNING_A_PROGRAM and word in _SAME_WITH_ANY_ARGUMENTS)
        ):
            return at + 1
    return 0
