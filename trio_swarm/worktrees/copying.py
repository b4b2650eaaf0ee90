"""Private copies of the person's untracked files, through which nothing of theirs can be changed.

A link is not copied as it stands: a relative one would dangle, and an absolute one would lead back.
If the worktree has what the link leads to, the link is pointed at that. Otherwise it becomes a copy
of what it leads to. In a text file, the path of the person's checkout becomes the worktree's.
"""

import hashlib
import os
import shutil
from collections import deque
from collections.abc import Collection, Iterable
from pathlib import PurePath

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation import python
from trio_swarm.worktrees.isolation.relocation import Relocation
from trio_swarm.worktrees.isolation.stand_ins import text_of

LINKED_BYTES = 1 << 30
"""The most that is copied for one link that leads out of the checkout."""
_READ_ONLY_STORES = ("/nix/store/", "/gnu/store/")


def digest(path: str) -> str:
    """Return a hash of a file or of a link's target, and "" if the path is neither."""
    if os.path.islink(path):
        return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()
    if (file := no_links.open_file(path)) is None:
        return ""
    with file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Copier:
    """Copies from the checkout `source` into `checkout`. It blocks."""

    def __init__(
        self, source: str, checkout: str, relocation: Relocation, tracked: Collection[str]
    ) -> None:
        self.copied: list[str] = []
        self.rewritten: list[str] = []
        self._source, self._top = source, os.path.realpath(checkout)
        self._relocation = relocation
        self._tracked = {str(above) for path in tracked for above in PurePath(path, "x").parents}
        self._links: deque[tuple[str, str]] = deque()
        self._folders: dict[str, str] = {}
        """The folders that were copied for a link, and their copies."""

    def copy(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._copy(f"{self._source}/{path}", path)
        self._finish()

    def copy_linked(self, real: str, path: str) -> None:
        """Copy the folder `real` to `path`."""
        self._folders[real] = f"{self._top}/{path}"
        self._copy(real, path)
        self._finish()

    def _finish(self) -> None:
        """Links come last, because what they lead to may be copied too."""
        while self._links:
            self._copy_link(*self._links.popleft())

    def _copy(self, original: str, path: str) -> None:
        if os.path.islink(original):
            self._links.append((original, path))
        elif os.path.isdir(original):
            for name in os.listdir(original):
                if name != ".git":
                    self._copy(f"{original}/{name}", f"{path}/{name}")
        elif os.path.isfile(original) and self._make_room(path):
            self._copy_file(original, path)

    def _make_room(self, path: str) -> bool:
        """Nothing is written over a file of the checkout, nor through one of its links."""
        folder = os.path.dirname(copy := f"{self._top}/{path}")
        if os.path.lexists(copy) or os.path.realpath(folder) != folder:
            return False
        os.makedirs(folder, exist_ok=True)
        self.copied.append(path)
        return True

    def _copy_file(self, original: str, path: str) -> None:
        copy, text = f"{self._top}/{path}", text_of(original) if _may_name_checkout(path) else ""
        if (new := self._relocation.file(text)) == text:
            shutil.copy2(original, copy)
            return
        with open(copy, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(os.fsencode(new))
        shutil.copymode(original, copy)
        self.rewritten.append(path)

    def _copy_link(self, link: str, path: str) -> None:
        real = os.path.realpath(link)
        if os.path.lexists(f"{self._top}/{path}"):
            return
        if counterpart := self._counterpart(real, path):
            folder = os.path.dirname(f"{self._top}/{path}")
            self._link(os.path.relpath(counterpart, folder), path)
        elif _is_shared_safely(link, real):
            self._link(real, path)
        elif os.path.isdir(real):
            self._check_size(link, real)
            self._folders[real] = f"{self._top}/{path}"
            self._copy(real, path)
        else:
            self._copy(real, path)

    def _link(self, target: str, path: str) -> None:
        if self._make_room(path):
            os.symlink(target, f"{self._top}/{path}")

    def _counterpart(self, real: str, path: str) -> str | None:
        """Return where the worktree has, or is meant to have, its own version of `real`."""
        if (copies := Relocation(self._folders)).changes(real):
            return copies.path(real)
        if not is_within(real, self._source):
            return None
        inner = os.path.relpath(real, self._source)
        # The project's code and what is built from it are never taken from the person's checkout.
        is_code = inner in self._tracked or "node_modules" in PurePath(path).parent.parts
        own = os.path.normpath(f"{self._top}/{inner}")
        return own if is_code or os.path.lexists(own) else None

    def _check_size(self, link: str, real: str) -> None:
        if is_within(self._top, real) or is_within(self._source, real):
            problem = "holds the checkout itself"
        elif not is_within(real, self._source) and _is_over(real, LINKED_BYTES):
            problem = f"holds over {LINKED_BYTES >> 30} GiB"
        else:
            return
        cause = f"The worktree cannot have a copy of {link}: it leads to {real}, which {problem}."
        cure = "Take it out of .worktreeinclude. To share it, make the link in the setup."
        raise SwarmError(Code.SETUP_FAILED, f"{cause} {cure}")


def _is_shared_safely(link: str, real: str) -> bool:
    """Whether a link must stay one: to an environment's Python, a read-only store or a pipe."""
    is_python = os.path.basename(link).startswith(("python", "pypy"))
    if is_python and python.is_venv(os.path.dirname(os.path.dirname(link))):
        return True
    is_special = os.path.exists(real) and not (os.path.isfile(real) or os.path.isdir(real))
    return is_special or real.startswith(_READ_ONLY_STORES)


def _may_name_checkout(path: str) -> bool:
    """An installed package's own files do not. What the installer wrote around them may."""
    *folders, name = path.split("/")
    if "node_modules" in folders or "site-packages" in folders:
        return folders[-1] in ("node_modules", ".bin", "site-packages") or name == "direct_url.json"
    return True


def _is_over(top: str, room: int) -> bool:
    for folder, _, names in os.walk(top):
        room -= sum(os.lstat(f"{folder}/{name}").st_size for name in names)
        if room < 0:
            return True
    return False
