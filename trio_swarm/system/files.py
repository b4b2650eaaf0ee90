"""Private files that survive a power cut, and locks that end with their process.

A file is replaced by writing and syncing a draft, renaming that, and syncing the folder, so a crash
leaves the old content or the new. Locks are `flock`s: the kernel frees one however its holder ends,
so a taken lock shows a living process, which a file with a pid cannot.
"""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator, Sequence

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.platforms import this_system

_READ_BYTES = 64 * 1024


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextlib.contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    descriptor = open_private(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read(path: str) -> bytes:
    """With half the system calls of `open`, each of which hands the interpreter to any thread."""
    descriptor, parts = os.open(path, os.O_RDONLY), []
    try:
        while part := os.read(descriptor, _READ_BYTES):
            parts.append(part)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(descriptor)
    return b"".join(parts)


def write_at(descriptor: int, data: bytes, position: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, position)
        rest, position = rest[written:], position + written


def sync(path: str) -> None:
    """Flush a file or a folder to the disk."""
    with opened(path, os.O_RDONLY) as descriptor:
        this_system.sync(descriptor)


def sync_together(paths: Sequence[str]) -> None:
    """Flush files. All are on their way before the first wait, so one commit can serve them all."""
    for path in paths:
        with opened(path, os.O_RDONLY) as descriptor:
            this_system.begin_sync(descriptor)
    for path in paths:
        sync(path)


def write(path: str, data: bytes) -> None:
    """Make a private file, which is not durable until it is synced."""
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
        write_at(descriptor, data, 0)


def replace(path: str, data: bytes) -> None:
    """Give a file new content durably. After a crash it has all of the old or all of the new."""
    draft = path + ".new"
    try:
        write(draft, data)
        sync(draft)
        os.replace(draft, path)
    except OSError:
        remove(draft)
        raise
    sync(os.path.dirname(path))


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(top: str) -> None:
    """Delete a folder if it is there, also one with read-only folders in it, as Go's cache has."""
    import shutil  # Every command imports this file, and none needs that.

    try:
        if os.path.lexists(top):
            shutil.rmtree(top)
    except PermissionError:
        os.chmod(top, 0o700)
        for folder, inner, _ in os.walk(top):
            for path in (os.path.join(folder, name) for name in inner):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
        shutil.rmtree(top)


def temporary_folder() -> str:
    """Looked up at each use, since the TMPDIR of the shell that started a daemon may go."""
    chosen = os.environ.get("TMPDIR", "")
    return chosen if os.path.isabs(chosen) and os.access(chosen, os.W_OK) else "/tmp"


def try_lock(path: str) -> int | None:
    """Take a lock, or return None if it is taken. It lasts while the descriptor has a copy."""
    descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            return None
        raise
    return descriptor


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait for a lock, and hold it until the block ends."""
    with opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_locked(path: str) -> bool:
    try:
        with opened(path, os.O_RDONLY) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def explain(error: OSError | SwarmError, folder: str) -> SwarmError:
    """The error to show a person for a failure during work in `folder`."""
    if isinstance(error, SwarmError):
        return error
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        full = f"The disk that holds {folder} is full, so this was not stored."
        return SwarmError(Code.DISK_FULL, f"{full} Free some space, then try again.")
    if error.errno in (errno.EMFILE, errno.ENFILE):
        cure = "Stop some agents or clients, or raise `ulimit -n` and restart the daemon."
        return SwarmError(Code.SYSTEM_ERROR, f"The daemon has too many open files. {cure}")
    if error.strerror is None:
        return SwarmError(Code.SYSTEM_ERROR, str(error))
    path = str(error.filename or folder)
    return SwarmError(Code.SYSTEM_ERROR, f"{path}: {cause(error, path)}")


def cause(error: OSError, path: str) -> str:
    """The system's words for an error at `path`, with the cure where those words mislead."""
    if error.errno == errno.EPERM and this_system.is_protected(path):
        return f"{error.strerror}. {this_system.protection_advice()}"
    return f"{error.strerror}."
