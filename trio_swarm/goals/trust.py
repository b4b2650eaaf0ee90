"""Whether a check's verdict can be taken at its word, and whose fault a failure is. Pure.

A check runs code that the agent wrote, so an agent can pass it by changing it. That cannot be ruled
out. But a change to a file that the command itself names, or that the person has listed under
`protect`, is left for the person to land.
"""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable

from trio_swarm.engines import guards

# What the shell answers for a program that it cannot run, and for one that it cannot find.
_NOT_RUN = (126, 127)
_SEPARATORS = re.compile(r"""[\s;&|<>()`'"=:,]+""")
_SHELL_COMPLAINT = re.compile(r"(?m)^\S*sh: (?:(?:line )?\d+: )?(.+?): [^:]+$")


def protected(changed: Iterable[str], command: str, patterns: Collection[str]) -> tuple[str, ...]:
    """Pick the paths that the check rests on. They are from the top of the checkout."""
    named = words_of(command)
    return tuple(
        sorted(
            path
            for path in set(changed)
            if _is_named(path, named) or any(guards.glob_covers(it, path) for it in patterns)
        )
    )


def words_of(command: str) -> set[str]:
    """All that could be a path in the command, also inside a quoted one such as `sh -c`'s."""
    words = set(_SEPARATORS.split(command))
    with contextlib.suppress(ValueError):  # The shell will refuse it too.
        words.update(shlex.split(command))
    return {posixpath.normpath(word) for word in words if word}


def missing_program(command: str, status: int | None, output: str) -> str | None:
    """The word of the command that the shell could not run, if that is why it failed."""
    if status not in _NOT_RUN:
        return None
    named = words_of(command)
    complaints = reversed(_SHELL_COMPLAINT.findall(output))
    return next((word for word in complaints if posixpath.normpath(word) in named), None)


def is_agents_fault(program: str, changed: Iterable[str]) -> bool:
    """Whether the agent deleted or spoilt that program. If not, it must not write one."""
    return any(_is_named(path, {posixpath.normpath(program)}) for path in changed)


def _is_named(path: str, words: Collection[str]) -> bool:
    """By its end, since the command may change folders or spell the top as `$PWD`."""
    tails = (re.sub(r"^(\.\./)+|^\$\{?\w+\}?/", "", word) for word in words)
    return any(path == tail or path.endswith(f"/{tail}") for tail in tails)
