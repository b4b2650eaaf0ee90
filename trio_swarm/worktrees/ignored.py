"""Ignored files that the agent wrote. They may be secrets or huge, so they stay out of git."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import PurePath

import trio

from trio_swarm.system import files
from trio_swarm.worktrees.site import Site

# Folders that a tool makes again: by name, or by a file that is in them.
_CACHES = {"node_modules", "__pycache__"}
_CACHE_MARKS = {"CACHEDIR.TAG", "pyvenv.cfg"}


async def set_aside(site: Site, destination: str) -> None:
    """The worktree keeps them too, in case it turns out to stay."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    await trio.to_thread.run_sync(_link, site, await site.inside.fields(*listing), destination)


def _link(site: Site, entries: list[str], destination: str) -> None:
    top = site.worktree.path
    outermost = (
        entry
        for entry in entries
        if not any(_is_cache(f"{top}/{above}") for above in PurePath(entry).parents[:-1])
    )
    for path in {path for entry in outermost for path in _files(f"{top}/{entry}".rstrip("/"))}:
        name = os.path.relpath(path, top)
        if os.lstat(path).st_ctime_ns < site.record.ready_ns:
            continue
        if _is_same(path, os.path.join(site.worktree.repository, name)):
            continue
        copy = os.path.join(destination, name)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        files.remove(copy)
        try:
            os.link(path, copy, follow_symlinks=False)
        except OSError:
            shutil.copy2(path, copy, follow_symlinks=False)


def _files(path: str) -> Iterator[str]:
    if os.path.islink(path) or os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and not _is_cache(path):
        for name in os.listdir(path):
            yield from _files(f"{path}/{name}")


def _is_cache(folder: str) -> bool:
    is_marked = any(os.path.exists(f"{folder}/{mark}") for mark in _CACHE_MARKS)
    return is_marked or os.path.basename(folder) in _CACHES


def _is_same(path: str, original: str) -> bool:
    with contextlib.suppress(OSError):
        if os.path.islink(path):
            return os.readlink(path) == os.readlink(original)
        return filecmp.cmp(path, original, shallow=False)
    return False
