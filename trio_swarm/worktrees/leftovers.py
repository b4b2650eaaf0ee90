"""Files that a worktree's snapshot lacks. They may be secrets or huge, so they stay out of git.

They are found by looking, since git passes over more than it calls ignored: whatever is named
`.git`, names that it thinks unsafe, and anything written since the snapshot.
"""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath

import trio

from trio_swarm.system import files
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

# Folders that a tool makes again: by name, or by a file that is in them.
_CACHES = {"node_modules", "__pycache__"}
_CACHE_MARKS = {"CACHEDIR.TAG", "pyvenv.cfg"}


async def set_aside(
    worktree: AgentWorktree, work: Snapshot, taken_ns: int, destination: str
) -> None:
    """Link or copy such files to `destination`. They are not moved, as the worktree may stay."""
    held = set(await worktree.repository.fields("ls-tree", "-rz", "--name-only", work.tree))
    for path in work.submodules:
        inner = worktree.git_at(f"{worktree.spec.path}/{path}")
        listing = await inner.fields("ls-files", "-z", "--recurse-submodules")
        held |= {f"{path}/{name}" for name in listing}

    def link_all() -> None:
        for name in list(_unsaved(worktree, held, taken_ns)):
            _link(f"{worktree.spec.path}/{name}", f"{destination}/{name}")

    await trio.to_thread.run_sync(link_all)


def _unsaved(worktree: AgentWorktree, held: set[str], taken_ns: int) -> Iterator[str]:
    top, record = worktree.spec.path, worktree.record
    tracked_folders = {str(above) for name in held for above in PurePath(name).parents}

    def is_not_from_setup(path: str | Path) -> bool:
        return not record.setup_ns <= os.lstat(path).st_ctime_ns < record.ready_ns

    waiting = [name for name in os.listdir(top) if name != ".git"]
    while waiting:
        path = Path(top, name := waiting.pop())
        if path.is_symlink() or path.is_file():
            if name in record.from_setup and not path.is_symlink():
                is_wanted = True  # Someone may have written it by hand while the setup ran.
            elif name in held:
                is_wanted = path.lstat().st_ctime_ns > taken_ns
            else:
                original = os.path.join(worktree.spec.repository, name)
                is_wanted = is_not_from_setup(path) and not (
                    _is_pointer(path) or _is_same(path, original)
                )
            if is_wanted:
                yield name
        elif path.name == ".git":  # Part of a repository is of no use.
            if any(map(is_not_from_setup, parts := list(path.rglob("*")))):
                yield from (os.path.relpath(part, top) for part in parts)
        elif path.is_dir() and (name in tracked_folders or not _is_cache(path)):
            waiting += [f"{name}/{inner}" for inner in os.listdir(path)]


def _link(path: str, copy: str) -> None:
    if os.path.islink(path) or os.path.isfile(path):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        files.remove(copy)
        try:
            os.link(path, copy, follow_symlinks=False)
        except OSError:
            shutil.copy2(path, copy, follow_symlinks=False)
    elif os.path.isdir(path):
        os.makedirs(copy, exist_ok=True)


def _is_cache(folder: Path) -> bool:
    return folder.name in _CACHES or any((folder / mark).exists() for mark in _CACHE_MARKS)


def _is_pointer(path: Path) -> bool:
    return path.name == ".git" and path.is_file() and path.read_bytes().startswith(b"gitdir: ")


def _is_same(path: Path, original: str) -> bool:
    with contextlib.suppress(OSError):
        if path.is_symlink():
            return os.readlink(path) == os.readlink(original)
        return filecmp.cmp(path, original, shallow=False)
    return False
