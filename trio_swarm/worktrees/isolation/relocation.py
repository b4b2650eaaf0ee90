"""Rewriting the paths in a piece of text, so that they name another folder. Pure."""

import functools
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

_IN_A_NAME = r"[\w.+@%~-]"
# A path does not begin in the middle of another or at a URL's host, but may follow a flag: -I/x.
_BEGINS = rf"(?:(?<!{_IN_A_NAME})(?<!:/)|(?<=(?<![^\s,=])-[A-Za-z])|(?<=-isystem))"
# The second form is what pip and uv write when the path does not fit in the first.
_PYTHON_HEADER = re.compile(
    r"#!(?P<plain>/\S*/(?:python|pypy)[\d.]*)(?P<flags> -\w+)?\n"
    r"|#!/bin/sh\n'''exec' (?P<quoted>.*(?:python|pypy).*) \"\$0\" \"\$@\"\n' '''.*\n"
)
_LONGEST_SHEBANG = 127


@dataclass(frozen=True)
class Relocation:
    moves: Mapping[str, str]
    """Folders and where they go. The longest match wins, so a folder can be kept by naming it."""

    def plus(self, moves: Mapping[str, str]) -> "Relocation":
        return Relocation({**self.moves, **moves})

    def path(self, path: str) -> str:
        folder = path
        while folder and folder not in self.moves:
            folder = folder.rpartition("/")[0]
        return self.moves[folder] + path[len(folder) :] if folder else path

    def changes(self, path: str) -> bool:
        return self.path(path) != path

    def text(self, text: str) -> str:
        if not any(folder in text for folder in self.moves):  # Far quicker than the pattern.
            return text
        return self._pattern.sub(lambda found: self.moves[found[0]], text)

    def file(self, text: str) -> str:
        """Rewrite a file's content. A Python script stays runnable if its path gains a space."""
        python = python_of(text)
        if python and self.changes(python):
            text = with_python(text, self.path(python))
        return self.text(text)

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        folders = "|".join(map(re.escape, sorted(self.moves, key=len, reverse=True)))
        return re.compile(f"{_BEGINS}(?:{folders})(?!{_IN_A_NAME})")


def python_of(script: str) -> str | None:
    """Return the interpreter that an installed Python script names, if it is such a script."""
    header = _PYTHON_HEADER.match(script)
    return (header["plain"] or header["quoted"].strip("'\"")) if header else None


def with_python(script: str, python: str) -> str:
    """Return an installed Python script with another interpreter."""
    header = _PYTHON_HEADER.match(script)
    assert header is not None
    flags, body = header["flags"] or "", script[header.end() :]
    if len(line := f"#!{python}{flags}") <= _LONGEST_SHEBANG and shlex.quote(python) == python:
        return f"{line}\n{body}"
    return f"#!/bin/sh\n'''exec' {shlex.quote(python)}{flags} \"$0\" \"$@\"\n' '''\n{body}"
