"""Reading and writing in a folder that a sandbox can write, from outside it.

Any name there may have become a link to a file of the person's, or a pipe that never answers. So
each step is opened from the one before, no link is followed, and whatever stands where something
else is needed is deleted. `root` is a descriptor of a folder that the sandbox cannot replace.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from io import BufferedReader

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def opened(folder: str) -> Iterator[int]:
    """Open a root."""
    root = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield root
    finally:
        os.close(root)


@contextlib.contextmanager
def folder_at(root: int, path: str) -> Iterator[int]:
    """Open the folder at a relative path, which is made if need be."""
    folder = os.dup(root)
    try:
        for name in filter(None, path.split("/")):
            if not _is(stat.S_IFDIR, folder, name):
                _clear(folder, name)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
            folder, outer = os.open(name, _FOLDER, dir_fd=folder), folder
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def open_file(path: str, folder: int | None = None) -> BufferedReader | None:
    """Open a plain file for reading. None if anything else is there, or nothing."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        if _is(stat.S_IFREG, folder, path):
            raise
        return None
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return open(descriptor, "rb")
    os.close(descriptor)
    return None


def write(root: int, path: str, data: bytes) -> None:
    above, _, name = path.rpartition("/")
    draft = f".{os.urandom(8).hex()}"
    with folder_at(root, above) as folder:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with open(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
            if _is(stat.S_IFDIR, folder, name):
                _clear(folder, name)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            _clear(folder, draft)
            raise


def ensure_file(root: int, path: str) -> None:
    above, _, name = path.rpartition("/")
    with folder_at(root, above) as folder:
        if not _is(stat.S_IFREG, folder, name):
            write(folder, name, b"")


def ensure_link(root: int, path: str, target: str) -> None:
    above, _, name = path.rpartition("/")
    with folder_at(root, above) as folder:
        if not (_is(stat.S_IFLNK, folder, name) and os.readlink(name, dir_fd=folder) == target):
            _clear(folder, name)
            os.symlink(target, name, dir_fd=folder)


def _is(kind: int, folder: int | None, name: str) -> bool:
    try:
        return stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode) == kind
    except (FileNotFoundError, NotADirectoryError):
        return False


def _clear(folder: int, name: str) -> None:
    """Free a name. A folder is only renamed, since it may hold work."""
    with contextlib.suppress(FileNotFoundError):
        if _is(stat.S_IFDIR, folder, name):
            os.rename(name, f"{name}.{os.urandom(4).hex()}", src_dir_fd=folder, dst_dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
