"""Taking back a fast-forward that failed halfway, as git itself does not.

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

from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system.git import Git, joined

_Stamp = tuple[int, ...] | None
"""It changes whenever the file does. None if no file is there."""


class Undo:
    def __init__(self, git: Git, store: str, old: str, new: str, blobs: Mapping[str, str]) -> None:
        """`blobs` has each path that the merge changes, with the id of its new content."""
        self._git, self._top = git, git.folder
        self._store, self._old, self._new, self._blobs = store, old, new, blobs
        self._copies = {path: f"{store}/{number}" for number, path in enumerate(blobs)}
        self._files: dict[str, _Stamp] = {}
        self._folders: dict[str, int | None] = {}

    def prepare(self) -> None:
        self.discard()  # A killed daemon leaves its copies.
        os.mkdir(self._store, 0o700)
        above = {str(folder) for path in self._blobs for folder in PurePath(path).parents[:-1]}
        self._folders = {path: self._folder_mode(path) for path in sorted({*above, *self._blobs})}
        self._files = {path: self._stamp(path) for path in self._blobs}
        for path in filter(self._files.get, self._files):
            shutil.copy2(f"{self._top}/{path}", self._copies[path], follow_symlinks=False)

    def discard(self) -> None:
        shutil.rmtree(self._store, ignore_errors=True)

    async def run(self, *, may_be_cut: bool) -> list[str]:
        """Returns the paths that are not as they were."""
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
            if stamp is None or await self._is_from_the_merge(path, may_be_cut)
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

    def _touched(self, paths: set[str]) -> dict[str, _Stamp]:
        return {path: now for path in paths if (now := self._stamp(path)) != self._files[path]}

    async def _is_from_the_merge(self, path: str, may_be_cut: bool) -> bool:
        with contextlib.suppress(OSError, SwarmError):
            blob = self._blobs[path]
            content = await trio.to_thread.run_sync(_content, f"{self._top}/{path}")
            if await trio.to_thread.run_sync(_blob_id, content, len(blob)) == blob:
                return True
            meant = (await self._git.run("cat-file", "--filters", f"{self._new}:{path}")).output
            return meant.startswith(content) if may_be_cut else meant == content
        return False

    def _put_back(self, ours: Mapping[str, _Stamp]) -> list[str]:
        """Returns those for which that worked."""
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
                    shutil.move(copy, full)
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

    def _lstat(self, path: str) -> os.stat_result | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return os.lstat(f"{self._top}/{path}") if is_direct(self._top, path) else None
        return None

    def _stamp(self, path: str) -> _Stamp:
        if (found := self._lstat(path)) is None or stat.S_ISDIR(found.st_mode):
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _folder_mode(self, path: str) -> int | None:
        found = self._lstat(path)
        return stat.S_IMODE(found.st_mode) if found and stat.S_ISDIR(found.st_mode) else None


def is_direct(top: str, path: str) -> bool:
    """A link that is in a folder's place may lead anywhere."""
    return not any(os.path.islink(f"{top}/{above}") for above in PurePath(path).parents[:-1])


def _content(path: str) -> bytes:
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    with open(path, "rb") as file:
        return file.read()


def _blob_id(content: bytes, digits: int) -> str:
    """Without a git for each file, which only a filtered one needs."""
    digest = hashlib.new("sha1" if digits == 40 else "sha256", b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()
