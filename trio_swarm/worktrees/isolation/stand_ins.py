"""Reading and writing the small files from which a worktree's private stand-ins are made."""

import contextlib
import os
import shlex
import stat

_LARGEST_BYTES = 1 << 20


def text_of(path: str, beginning: bytes = b"") -> str:
    """Return the content of a small text file that begins so, and "" for anything else."""
    with contextlib.suppress(OSError):
        found = os.stat(path)
        if stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_BYTES:
            with open(path, "rb") as file:
                if file.read(len(beginning)) == beginning and b"\0" not in (rest := file.read()):
                    return os.fsdecode(beginning + rest)
    return ""


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def write(path: str, text: str) -> None:
    """Write a file whole, and never through a link. It can be run if it begins with `#!`."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(draft := f"{path}.draft", "wb") as file:
        file.write(os.fsencode(text))
    os.chmod(draft, 0o700 if text.startswith("#!") else 0o600)
    os.replace(draft, path)


def write_launcher(path: str, program: str) -> None:
    """Write a script that runs `program`. A search of PATH would pass over a dangling link."""
    write(path, f'#!/bin/sh\nexec {shlex.quote(program)} "$@"\n')
