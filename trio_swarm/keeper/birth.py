"""How a keeper's process is made. Like `program.py`, this imports only the standard library.

`main` has a socket to the daemon as descriptor CHANNEL, and one of two roles:

    keeper OWNER   become the keeper of the agent whose folder is OWNER
    forker         fork a keeper for each OWNER that comes on the socket, with a channel of its own

A forked keeper starts in a tenth of the time, and shares most of its memory with the others. The
forker is told nothing but a folder: the lock, the environment and the secrets go to each keeper on
its own channel, so no later keeper can inherit them. It sleeps until it is asked, and ends with the
daemon. No keeper needs it once it has been forked.

A keeper first sends its pid, so that the daemon can give it a scope before the engine starts.
"""

import gc
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
    from collections.abc import Callable

    Keep = Callable[[socket.socket, bytes, bool], None]
else:  # See `program.py`.
    import _signal as signal
    import _socket as socket

PID = struct.Struct("i")
LONGEST_OWNER = 4096

_DESCRIPTOR = struct.Struct("i")
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_ARGUMENTS_START = 45  # In /proc/PID/stat, after the name. Three more addresses follow it.


class Linux:
    """What a keeper does to its own process there."""

    def __init__(self) -> None:
        import ctypes

        self._prctl, self._copy = ctypes.CDLL(None).prctl, ctypes.memmove

    def adopt_orphans(self) -> None:
        """Become the parent of whatever the engine abandons."""
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def find_own_strings(self) -> None:
        """Find where the arguments and the environment are, which is the same in every fork."""
        with open("/proc/self/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
        start, end, env_start, env_end = map(int, fields[_ARGUMENTS_START:][:4])
        self._arguments, self._environment = range(start, end), range(env_start, env_end)
        if min(len(self._arguments), len(self._environment)) < LONGEST_OWNER + 100:
            raise OSError("There is no room for a keeper's name.")

    def rename(self, role: bytes, owner: bytes) -> None:
        """Change what `ps` shows, and the marker by which the daemon knows an agent's keeper."""
        for room, text in (
            (self._arguments, b"swarm-%s\0%s" % (role, owner)),
            (self._environment, b"TRIO_SWARM_SERVICE=" + owner),
        ):
            self._copy(room.start, text.ljust(len(room), b"\0"), len(room))
        self._prctl(_PR_SET_NAME, b"swarm-" + role, 0, 0, 0)


def _become_keeper(channel: socket.socket, owner: bytes, linux: Linux | None, keep: "Keep") -> None:
    os.setsid()
    channel.setblocking(True)
    if linux:
        linux.adopt_orphans()
    try:
        channel.send(PID.pack(os.getpid()))
    except OSError:
        return  # The daemon has died, or has given up on us.
    keep(channel, owner, linux is not None)
    os._exit(0)  # Tidying up would only copy the memory that it shares.


def _serve(requests: socket.socket, linux: Linux, keep: "Keep") -> None:
    requests.setblocking(True)
    linux.find_own_strings()
    linux.rename(b"forker", b"daemon")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that a keeper leaves no zombie.
    gc.freeze()  # A collection would write to every object, and so unshare its page.
    while True:
        owner, rights, _, _ = requests.recvmsg(LONGEST_OWNER, socket.CMSG_SPACE(_DESCRIPTOR.size))
        if not rights:
            return None
        (channel,) = _DESCRIPTOR.unpack(rights[0][2])
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            linux.rename(b"keeper", owner)
            return _become_keeper(socket.socket(fileno=channel), owner, linux, keep)
        os.close(channel)


def main(keep: "Keep") -> None:
    """The arguments are CHANNEL, 1 on Linux and otherwise 0, the role, and OWNER."""
    channel, is_linux, role, owner = sys.argv[1:5]
    if os.fork():  # Or it would be the daemon's child, and be ended with that one's family.
        os._exit(0)
    try:
        linux = Linux() if is_linux == "1" else None
    except ImportError:  # A Python that was built without ctypes. The daemon's sweep is left.
        linux = None
    if role == "keeper":
        try:
            if linux:
                linux.find_own_strings()
                linux.rename(b"keeper", os.fsencode(owner))
        except OSError:
            pass  # It works as well under Python's name.
        _become_keeper(socket.socket(fileno=int(channel)), os.fsencode(owner), linux, keep)
    elif linux:
        _serve(socket.socket(fileno=int(channel)), linux, keep)
