"""What a sandbox's file system is made of, and the words that tell bubblewrap so. Pure.

A sandbox starts empty, and has only what is mounted. With the whole machine read-only instead, it
could still connect to every socket on it. Each path here is a real one, with no link in it.

    shown     the real thing, read-only, unless a mount above it has it already
    read      the real thing or `source`, read-only even inside a folder that can be written
    write     the real thing or `source`, and changes are real
    private   the folder `source`, which is the sandbox's own
    copy      as private, but `source` is a copy of the real thing
    empty     an empty folder in memory
    hidden    as empty, but only if a mount above it would show the real thing
    link      a link to `source`, unless a mount above it has the real one
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

Kind = Literal["shown", "read", "write", "private", "copy", "empty", "hidden", "link"]

# Of two mounts at one path, the one that is later here is used.
_WEAKEST_FIRST: tuple[Kind, ...] = (
    *("link", "shown", "read", "hidden", "empty", "write", "copy", "private"),
)
_OPTIONS = {"shown": "--ro-bind", "read": "--ro-bind", "link": "--symlink"}


class Mount(NamedTuple):
    kind: Kind
    path: str
    source: str = ""

    @property
    def shows_the_real_thing(self) -> bool:
        return self.kind == "copy" or (self.kind in ("shown", "read", "write") and not self.source)


class Placed(NamedTuple):
    mount: Mount
    parent: Mount | None
    """The mount that it lies in."""

    @property
    def is_in_private_folder(self) -> bool:
        return self.parent is not None and self.parent.kind in ("private", "copy")


def arrange(mounts: Iterable[Mount]) -> list[Placed]:
    """Return those that are needed, each after the one that it lies in."""
    by_path = {it.path: it for it in sorted(mounts, key=lambda it: _WEAKEST_FIRST.index(it.kind))}
    placed: dict[str, Placed] = {}
    for path, mount in sorted(by_path.items(), key=lambda item: item[0].split("/")):
        above = list(_folders_above(path))
        parent = next((placed[it].mount for it in above if it in placed), None)
        is_there = parent is not None and parent.shows_the_real_thing
        if (mount.kind in ("shown", "link") and is_there) or (
            mount.kind == "hidden" and not is_there
        ):
            continue
        if parent and parent.kind == "write" and is_there:
            # A folder in between could be renamed, and a new one made in its place. A mount cannot.
            for folder in reversed(above[: above.index(parent.path)]):
                placed[folder] = Placed(Mount("write", folder), parent)
                parent = placed[folder].mount
        placed[path] = Placed(mount, parent)
    return list(placed.values())


def as_words(placed: Iterable[Placed]) -> list[str]:
    """Return bubblewrap's options. A link in a private folder is left for the caller to make."""
    words = []
    for entry in placed:
        kind, path, source = entry.mount
        if kind in ("empty", "hidden"):
            words += ["--tmpfs", path]
        elif not (kind == "link" and entry.is_in_private_folder):
            words += [_OPTIONS.get(kind, "--bind"), source or path, path]
    return words


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
