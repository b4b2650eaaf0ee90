"""Linux's answers to the questions in `System`, which documents them."""

import contextlib
import functools
import os
import select
import socket
import struct
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trio_swarm.system.platforms import Socket

ADOPTS_ORPHANS = FORKS_KEEPERS = True

_SYS_PIDFD_OPEN = 434  # The same on x86, Arm, POWER, s390 and RISC-V.
_IN_ATTRIB, _IN_MOVE_SELF = 0x4, 0x800  # Deleting an open file changes its count of links.
_CREDENTIALS = struct.Struct("iII")  # The pid, the uid and the gid.
_STATE, _FOREGROUND_GROUP, _START = 0, 5, 19  # Fields of /proc/PID/stat, counted after the name.


@functools.cache
def boot_id() -> str:
    try:
        return _read("/proc/sys/kernel/random/boot_id").decode().strip()
    except OSError:
        return ""


def process_start(pid: int) -> int | None:
    """In ticks since the boot. psutil's `create_time()` moves when the clock is stepped."""
    fields = _stat(pid)
    return int(fields[_START]) if fields and fields[_STATE] not in b"ZX" else None


def unix_time(start: int) -> float:
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted_at + start / os.sysconf("SC_CLK_TCK")


def is_suspended(pid: int) -> bool:
    with contextlib.suppress(OSError, IndexError):
        return _stat(pid)[_STATE] in b"Tt"
    return False


def foreground_group(pid: int) -> int | None:
    with contextlib.suppress(OSError, IndexError):
        return int(_stat(pid)[_FOREGROUND_GROUP])
    return None


def memory(pid: int) -> int:
    """The proportional size, since a sum of resident sizes counts shared libraries many times."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        with contextlib.suppress(psutil.AccessDenied, AttributeError):
            return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0


def open_exit_notice(pid: int) -> int | None:
    """None if the process is gone, or if the kernel has no pidfd or a sandbox forbids it."""
    try:
        if hasattr(os, "pidfd_open"):
            return os.pidfd_open(pid)
        import ctypes  # A Python built against old headers, as conda-forge's is, lacks it.

        pidfd: int = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0)))
    except (ImportError, OSError):
        return None
    return pidfd if pidfd >= 0 else None


def client_pid(accepted: "Socket") -> int | None:
    return _credentials(accepted)[0] or None  # It is 0 in another PID namespace.


def is_own_user(accepted: "Socket") -> bool:
    return _credentials(accepted)[1] == os.geteuid()


def listener_pid(connected: "Socket") -> int | None:
    return _credentials(connected)[0] or None


def open_hangup_notice(descriptor: int) -> int | None:
    """A half-closed socket reads as ready for ever, but an empty mask reports only the hang-up."""
    with contextlib.suppress(OSError), select.epoll() as poller:
        poller.register(descriptor, 0)
        return os.dup(poller.fileno())
    return None


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def begin_sync(descriptor: int) -> None:
    """To drop a file from the cache, the kernel starts to write it, and does not wait."""
    with contextlib.suppress(OSError):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def open_move_notice(path: str) -> int | None:
    """An inotify descriptor for the file and each folder above it."""
    import ctypes
    from pathlib import PurePath

    libc = ctypes.CDLL(None)
    notices: int = libc.inotify_init1(os.O_CLOEXEC)
    if notices < 0:
        return None
    for folder in PurePath(path).parents:  # One that we may not read is hardly ours to move.
        libc.inotify_add_watch(notices, bytes(folder), _IN_MOVE_SELF)
    if libc.inotify_add_watch(notices, os.fsencode(path), _IN_ATTRIB | _IN_MOVE_SELF) < 0:
        os.close(notices)
        return None
    return notices


def sleep_inhibitors() -> Sequence[Sequence[str]]:
    """GNOME has an idle timer of its own, which ignores logind's locks."""
    who, why = "trio-swarm", "Agents are working"
    return (
        ("systemd-inhibit", "--what=idle", f"--who={who}", f"--why={why}"),
        ("gnome-session-inhibit", "--inhibit", "suspend", "--app-id", who, "--reason", why),
    )


def why_no_sandbox() -> str | None:
    return None


def why_no_keychain() -> str | None:
    return None


def is_protected(path: str) -> bool:
    return False


def protection_advice() -> str:
    return ""


def _stat(pid: int) -> list[bytes]:
    """The fields after the program's name, which may hold anything. Empty if it is gone."""
    try:
        return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def _credentials(connection: "Socket") -> tuple[int, ...]:
    return _CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()
