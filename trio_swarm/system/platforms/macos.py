"""macOS's answers to the questions in `System`, which documents them.

This was written from the sources of psutil and of Apple's kernel, and has never run on a Mac. The
tests run it on Linux, under the limits in `tests/support/macos/`. So it keeps to calls that can be
tried there, and leaves the caller to poll where macOS would offer kqueue.
"""

import contextlib
import errno
import fcntl
import functools
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trio_swarm.system.platforms import Socket

ADOPTS_ORPHANS = FORKS_KEEPERS = False

_F_FULLFSYNC = 51
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2
_NOT_SUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL, errno.ENOSYS)
_PROGRAM_SECONDS = 5
_PROTECTED = (
    *("~/Desktop", "~/Documents", "~/Downloads"),
    *("~/Library/Mobile Documents", "~/Library/CloudStorage", "/Volumes"),
)


def boot_id() -> str:
    return ""


def process_start(pid: int) -> int | None:
    """In hundredths of a second since 1970, as the kernel noted it at the fork."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
    except psutil.NoSuchProcess:
        return None
    # `create_time()` adds however far the boot time has moved since psutil was imported, which a
    # correction of the clock brings about. psutil keeps the kernel's own value only here.
    started: float | None = process._ident[1]  # type: ignore[attr-defined]
    return None if started is None else int(started * 100)


def unix_time(start: int) -> float:
    return start / 100


def is_suspended(pid: int) -> bool:
    return False  # It would take psutil, which the common verbs do not load.


def foreground_group(pid: int) -> int | None:
    """psutil does not tell it, and `tcgetpgrp` answers only for one's own terminal."""
    said = _output("/bin/ps", "-o", "tpgid=", "-p", str(pid))
    return int(said) if said.isdigit() else None


def memory(pid: int) -> int:
    """The resident size. Anything finer needs rights over the process that only root has."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        return int(psutil.Process(pid).memory_info().rss)
    return 0


def open_exit_notice(pid: int) -> int | None:
    return None


def client_pid(accepted: "Socket") -> int | None:
    try:
        return accepted.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    except OSError:
        return None  # ENOTCONN: it has hung up. What it sent can still be read.


def is_own_user(accepted: "Socket") -> bool:
    return True  # The mode of the socket's folder has kept everyone else out.


def listener_pid(connected: "Socket") -> int | None:
    return None


def open_hangup_notice(descriptor: int) -> int | None:
    return None


def sync(descriptor: int) -> None:
    """A plain fsync stops at the drive's cache, but it is all that SMB and FUSE offer."""
    try:
        fcntl.fcntl(descriptor, _F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _NOT_SUPPORTED:
            raise  # A second try could report success for data that has been dropped.
        os.fsync(descriptor)


def begin_sync(descriptor: int) -> None:
    return


def open_move_notice(path: str) -> int | None:
    return None


def sleep_inhibitors() -> Sequence[Sequence[str]]:
    return (("caffeinate", "-i"),)


def why_no_sandbox() -> str | None:
    return (
        "The sandbox needs Linux. Run the agent on a Linux machine with `swarm --host`, "
        "or use --allow and --deny here."
    )


@functools.cache
def why_no_keychain() -> str | None:
    """Logging in at the screen unlocks the keychain only for that session, which is `Aqua`."""
    if _output("launchctl", "managername") in ("Aqua", ""):
        return None
    return (
        "The daemon was started outside the desktop's login, as over SSH, so macOS does not let "
        "its engines read a login from the keychain. Run `swarm daemon stop --agents`, then "
        "`swarm service install` or `swarm daemon start` in a terminal on the Mac's own screen. "
        "Or give the engine a key in a profile."
    )


def is_protected(path: str) -> bool:
    path = os.path.realpath(path).lower() + "/"  # The usual file system ignores case.
    folders = (os.path.realpath(os.path.expanduser(folder)).lower() for folder in _PROTECTED)
    return any(path.startswith(folder + "/") for folder in folders)


def protection_advice() -> str:
    return (
        "macOS protects that folder, and a daemon that launchd or SSH started does not have your "
        "terminal's access to it. In System Settings, give Full Disk Access to "
        f"{os.path.realpath(sys.executable)}, or to remote users under Remote Login, and run "
        "`swarm daemon restart`. Or move the project to a folder such as ~/code."
    )


def _output(*command: str) -> str:
    """What a program of the system prints. Empty if it cannot be run."""
    import subprocess

    try:
        ran = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROGRAM_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return ran.stdout.decode(errors="replace").strip()
