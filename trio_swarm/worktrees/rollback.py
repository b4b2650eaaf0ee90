"""Taking back a fast-forward that failed or was killed halfway, as git itself does not.

The old files come from copies, since the filter that has just failed is git's only way to them.
Nothing is deleted unless it is what git was writing, so an edit that was made meanwhile stays.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import PurePath

import trio
from msgspec import Struct

from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import files
from trio_swarm.system.git import Git, joined

Stamp = tuple[int, ...] | None
"""A value that changes whenever a file does. None if no file is there."""

# A write that a kill cuts short ends on a page's edge, which a person's edit seldom does.
_BLOCK_BYTES = 512
_DRAFT = ".swarm-undo"


class Before(Struct, frozen=True):
    """A checkout just before a fast-forward."""

    blobs: dict[str, str] = {}
    """Each path that the merge changes, with the id of its new content."""
    files: dict[str, Stamp] = {}
    folders: dict[str, int | None] = {}
    """The mode of each folder on the way to those paths, or None where there is none."""


def prepare(top: str, store: str, blobs: Mapping[str, str]) -> Before:
    """Copy the files at the paths in `blobs` to the folder `store`, safe from a power cut."""
    above = {str(folder) for path in blobs for folder in PurePath(path).parents[:-1]}
    folders = {path: _folder_mode(top, path) for path in sorted({*above, *blobs})}
    stamps = {path: _stamp_in(top, path) for path in blobs}
    for path, copy in _copies(store, blobs).items():
        if stamps[path]:
            shutil.copy2(f"{top}/{path}", copy, follow_symlinks=False)
            if not os.path.islink(copy):
                with files.opened(copy, os.O_RDONLY) as descriptor:
                    os.fsync(descriptor)
    files.sync(store)
    return Before(dict(blobs), stamps, folders)


class Undo:
    """Puts a checkout back as it was. It can be run again after it was itself cut short."""

    def __init__(self, git: Git, store: str, old: str, new: str, before: Before) -> None:
        self._git, self._top = git, git.folder
        self._old, self._new = old, new
        self._blobs, self._files, self._folders = before.blobs, before.files, before.folders
        self._copies = _copies(store, before.blobs)

    async def run(self, *, write_failed: bool) -> list[str]:
        """Put the files and the index back. Returns the paths that are not as they were."""
        git, paths = self._git, set(self._blobs)
        try:
            # The person may have committed or switched meanwhile.
            paths -= await self._names("diff-tree", "-r", self._old, "HEAD")
            staged = paths & await self._names("diff-index", "--cached", "HEAD")
            theirs = await self._names("diff-index", "--cached", self._new)
        except SwarmError:
            return sorted(await trio.to_thread.run_sync(self._touched, paths))
        touched = await trio.to_thread.run_sync(self._touched, paths)
        ours = {
            path: stamp
            for path, stamp in touched.items()
            if stamp is None or await self._is_from_the_merge(path, write_failed)
        }
        left = touched.keys() - await trio.to_thread.run_sync(self._put_back, ours)
        if unstage := staged - theirs:
            words = ("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", "HEAD")
            literally = git.using(GIT_LITERAL_PATHSPECS="1")
            if (await literally.run(*words, feed=joined(unstage), ok=None)).status:
                left |= unstage
        return sorted(left)

    async def _names(self, command: str, *words: str) -> set[str]:
        return set(await self._git.fields(command, "-z", "--name-only", *words, "--"))

    def _touched(self, paths: set[str]) -> dict[str, Stamp]:
        stamps = {path: self._stamp(path) for path in paths}
        return {
            path: now
            for path, now in stamps.items()
            if now != self._files[path] and not self._is_like_its_copy(path)
        }

    def _is_like_its_copy(self, path: str) -> bool:
        full, copy = f"{self._top}/{path}", self._copies[path]
        with contextlib.suppress(OSError):
            same_mode = self._stamp(path) and os.lstat(full).st_mode == os.lstat(copy).st_mode
            return bool(same_mode) and _content(full) == _content(copy)
        return False

    async def _is_from_the_merge(self, path: str, write_failed: bool) -> bool:
        with contextlib.suppress(OSError, SwarmError):
            blob = self._blobs[path]
            content = await trio.to_thread.run_sync(_content, f"{self._top}/{path}")
            if await trio.to_thread.run_sync(_blob_id, content, len(blob)) == blob:
                return True
            meant = (await self._git.run("cat-file", "--filters", f"{self._new}:{path}")).output
            may_be_cut = write_failed or len(content) % _BLOCK_BYTES == 0
            return meant.startswith(content) if may_be_cut else meant == content
        return False

    def _put_back(self, ours: Mapping[str, Stamp]) -> list[str]:
        """Restore the files that git had changed. Returns those for which that worked."""
        for path, stamp in ours.items():
            with contextlib.suppress(OSError):
                if stamp and self._stamp(path) == stamp:
                    os.unlink(f"{self._top}/{path}")
        self._mend_folders()
        restored = []
        for path in ours:
            full, copy = f"{self._top}/{path}", self._copies[path]
            with contextlib.suppress(OSError):
                if self._files[path] and is_direct(self._top, path) and not os.path.lexists(full):
                    _restore(copy, full)
                    restored.append(path)
                elif not self._files[path] and not self._stamp(path):
                    restored.append(path)
        return restored

    def _mend_folders(self) -> None:
        for path, mode in reversed(self._folders.items()):
            with contextlib.suppress(OSError):
                if mode is None and is_direct(self._top, path):
                    os.rmdir(f"{self._top}/{path}")
        for path, mode in self._folders.items():
            with contextlib.suppress(OSError):
                if mode is not None and is_direct(self._top, path):
                    os.mkdir(f"{self._top}/{path}")
                    os.chmod(f"{self._top}/{path}", mode)

    def _stamp(self, path: str) -> Stamp:
        return _stamp_in(self._top, path)


def stamp_of(path: str) -> Stamp:
    if (found := _lstat(path)) is None or stat.S_ISDIR(found.st_mode):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def is_direct(top: str, path: str) -> bool:
    """Whether no folder on the way to `path` is a link, which could lead anywhere."""
    return not any(os.path.islink(f"{top}/{above}") for above in PurePath(path).parents[:-1])


def _copies(store: str, blobs: Mapping[str, str]) -> dict[str, str]:
    return {path: f"{store}/{number}" for number, path in enumerate(blobs)}


def _restore(copy: str, path: str) -> None:
    """Make the file whole or not at all, and keep the copy in case this must be done again."""
    try:
        os.link(copy, path, follow_symlinks=False)  # This needs no room on a full disk.
    except FileExistsError:
        raise
    except OSError:
        files.remove(draft := os.path.join(os.path.dirname(path), _DRAFT))
        try:
            shutil.copy2(copy, draft, follow_symlinks=False)
            os.rename(draft, path)
        finally:
            files.remove(draft)


def _lstat(path: str) -> os.stat_result | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return os.lstat(path)
    return None


def _stamp_in(top: str, path: str) -> Stamp:
    return stamp_of(f"{top}/{path}") if is_direct(top, path) else None


def _folder_mode(top: str, path: str) -> int | None:
    found = _lstat(f"{top}/{path}") if is_direct(top, path) else None
    return stat.S_IMODE(found.st_mode) if found and stat.S_ISDIR(found.st_mode) else None


def _content(path: str) -> bytes:
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open(path, "rb") as file:
        return file.read()


def _blob_id(content: bytes, digits: int) -> str:
    """Compute git's id for `content`, which saves starting a git for each unfiltered file."""
    digest = hashlib.new("sha1" if digits == 40 else "sha256", b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()
