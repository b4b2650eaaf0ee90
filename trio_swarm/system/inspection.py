"""Read another process's environment, command line and open files, where the system allows it.

Any of these can be withheld. The process may have ended or be another user's, and macOS hides the
environment of its own programs, such as `/bin/sh` and `sleep`. So each reader gives an empty answer
instead of an error, and an empty environment never shows that a process is not ours.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

import psutil

# On macOS, psutil lets an OSError or a SystemError through when the kernel gives no cause.
WITHHELD = (psutil.Error, OSError, SystemError)
"""What to suppress around any call of psutil about another process. Even `name()` raises these."""


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    env: dict[str, str]


def environment(pid: int) -> dict[str, str]:
    with contextlib.suppress(*WITHHELD):
        return psutil.Process(pid).environ()
    return {}


def command_line(pid: int) -> list[str]:
    with contextlib.suppress(*WITHHELD):
        return psutil.Process(pid).cmdline()
    return []


def open_files(pid: int) -> list[str]:
    """The paths that the process and its children have open."""
    with contextlib.suppress(*WITHHELD):
        process = psutil.Process(pid)
        return [file.path for each in (process, *process.children()) for file in each.open_files()]
    return []


def describe(pid: int) -> Process | None:
    """None if it has ended."""
    env: dict[str, str] = {}
    with contextlib.suppress(*WITHHELD):
        process = psutil.Process(pid)
        with contextlib.suppress(*WITHHELD):
            env = process.environ()
        return Process(pid, process.ppid(), os.getsid(pid), env)
    return None


def all_processes() -> Iterator[Process]:
    # macOS lists its kernel as pid 0, which to `getsid` would mean this process.
    return filter(None, map(describe, filter(None, psutil.pids())))


def lineage(pid: int) -> Iterator[Process]:
    """The process, its parent and so on, up to but without the system's first process."""
    while pid > 1 and (process := describe(pid)):
        yield process
        pid = process.parent
