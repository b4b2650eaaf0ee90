"""Unix sockets that only their owner can use, and quick ways to read and write them.

A socket has no password: its mode and its folder's mode are what keep other users out.
"""

import contextlib
import errno
import os
import socket

import trio

from trio_swarm.system import files
from trio_swarm.system.places import Places, check_private
from trio_swarm.system.platforms import this_system

_CANNOT_HOLD_SOCKETS = (errno.EOPNOTSUPP, errno.EPERM, errno.EINVAL, errno.ENOSYS)
_HANGUP_CHECK_SECONDS = 5
_READ_BYTES = 64 * 1024


def make_folder(folder: str) -> None:
    if not os.path.isdir(folder):  # Even a `mkdir` that fails waits for the folder above.
        os.makedirs(folder, 0o700, exist_ok=True)
    check_private(folder)
    os.chmod(folder, 0o700)


def listen(path: str) -> socket.socket:
    """Listen at `path`, for which the caller holds a lock.

    The socket is moved into place: clients take a missing one to mean a deliberate stop.
    """
    draft = path + "~"
    make_folder(os.path.dirname(path))
    files.remove(draft)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(draft)
        os.chmod(draft, 0o600)
        listener.listen(socket.SOMAXCONN)
        os.replace(draft, path)
    except OSError:
        listener.close()
        raise
    return listener


def listen_for_clients(places: Places) -> socket.socket:
    try:
        return listen(places.socket)
    except OSError as error:
        if error.errno not in _CANNOT_HOLD_SOCKETS:
            raise
    # Some network file systems refuse sockets. This file sends everyone to /tmp.
    files.replace(places.no_sockets_here, b"")
    return listen(places.socket)


def remove_if_same(path: str, ours: os.stat_result) -> None:
    """Remove a socket that we still listen on, unless another daemon's has taken its place."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(os.lstat(path), ours):
            os.unlink(path)


def is_own_user(stream: trio.SocketStream) -> bool:
    return this_system.is_own_user(stream.socket)


def peer_pid(stream: trio.SocketStream) -> int | None:
    """The client's pid, if it is known. Ask on accepting: macOS forgets it at the hang-up."""
    return this_system.client_pid(stream.socket)


async def receive(stream: trio.SocketStream) -> bytes:
    """Read some bytes, or none at the end of the stream.

    It waits before it reads, which saves a turn of the event loop, as data is seldom there yet.
    """
    descriptor = stream.socket.fileno()
    while True:
        await trio.lowlevel.wait_readable(descriptor)
        try:
            return os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            continue
        except OSError:
            return b""


def send_now(stream: trio.SocketStream, data: bytes) -> bytes:
    """Send without waiting, and return what is left. Any error comes again when that is sent."""
    try:
        return data[os.write(stream.socket.fileno(), data) :]
    except OSError:
        return data


async def wait_for_hangup(stream: trio.SocketStream) -> None:
    """Return when a peer that has finished writing has closed its reading side too."""
    if (notice := this_system.open_hangup_notice(stream.socket.fileno())) is not None:
        try:
            await trio.lowlevel.wait_readable(notice)
        finally:
            os.close(notice)
        return
    while True:
        try:
            await stream.socket.send(b"")
        except OSError:
            return
        await trio.sleep(_HANGUP_CHECK_SECONDS)


def hang_up(stream: trio.SocketStream) -> None:
    """Show the peer the end of the stream. What it has already sent can still be read."""
    with contextlib.suppress(OSError):
        stream.socket.shutdown(socket.SHUT_RDWR)
