"""A digest of the files in a folder that is no worktree, to tell whether a try changed any."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterable

import trio

from trio_swarm.protocol.errors import SwarmError
from trio_swarm.sandbox import bubblewrap, command
from trio_swarm.system import git
from trio_swarm.worktrees import copying
from trio_swarm.worktrees.scripts import Script

_MOST_FILES = 20_000
_READ_BYTES = 64 << 20


async def of_folder(folder: str, check: Script) -> str | None:
    """None if there are too many files to tell. In a checkout, git narrows them down."""
    top = git.top_of(folder)
    head = ""
    paths: Iterable[str] = (f"{at}/{name}" for at, _, names in os.walk(top) for name in names)
    with contextlib.suppress(SwarmError):
        inside = git.Git(top, git.undirected(check.env))
        if check.sandbox:  # It may have written a filter. bubblewrap itself still starts outside.
            env = bubblewrap.for_outside(inside.env, check.sandbox.writable)
            inside = git.Git(top, env, prefix=command.offline(check.sandbox))
        status = await inside.fields("status", "--porcelain", "-z", "--no-renames", "-uall")
        head, paths = await inside.resolve("HEAD") or "", [f"{top}/{it[3:]}" for it in status]
    return await trio.to_thread.run_sync(_digest, head, paths, abandon_on_cancel=True)


def _digest(head: str, paths: Iterable[str]) -> str | None:
    if len(listed := sorted(itertools.islice(paths, _MOST_FILES + 1))) > _MOST_FILES:
        return None
    whole, room = hashlib.sha256(head.encode()), _READ_BYTES
    for path in listed:
        content = ""
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            content = f"{found.st_size} {found.st_mtime_ns}"
            if os.path.isfile(path) and found.st_size <= room:
                content, room = f"{found.st_mode} {copying.digest(path)}", room - found.st_size
        whole.update(os.fsencode(f"{path}\0{content}\0"))
    return whole.hexdigest()
