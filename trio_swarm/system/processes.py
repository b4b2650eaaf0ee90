"""Recognise processes, and end all that belong to an agent."""

import contextlib
import functools
import os
import signal
import sys

import psutil
import trio
from msgspec import Struct

from trio_swarm.system import census, files, markers

POLITE_SECONDS = 2.0
_FORCE_SECONDS = 5.0
_CHECK_EVERY = 0.02
_SYS_PIDFD_OPEN = 434  # The same on x86, Arm, POWER, s390 and RISC-V.


class Identity(Struct, frozen=True):
    """A pid is reused, within a boot and across boots. These three together are not."""

    boot: str
    pid: int
    started: int


def identify(pid: int) -> Identity | None:
    """Who has that pid now. A zombie counts as gone."""
    try:
        if sys.platform == "linux":
            # psutil's create_time() moves when the clock is stepped; these ticks do not.
            fields = files.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            return None if fields[0] in b"ZX" else Identity(_boot(), pid, int(fields[19]))
        else:  # noqa: RET505 (mypy needs the branch)
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            return Identity(_boot(), pid, int(process.create_time() * 100))
    except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
        return None


def is_running(process: Identity) -> bool:
    return identify(process.pid) == process


async def wait_for_exit(process: Identity) -> None:
    if (pidfd := _open_pidfd(process.pid)) is None:
        while is_running(process):  # noqa: ASYNC110 (there is nothing to wait on)
            await trio.sleep(1)
        return
    with os.fdopen(pidfd):
        if is_running(process):  # Checked after opening, so that it is that process's.
            await trio.lowlevel.wait_readable(pidfd)


def _open_pidfd(pid: int) -> int | None:
    """None if the process is gone, or if the kernel has no such call or a sandbox forbids it."""
    if sys.platform != "linux":
        return None
    try:
        if hasattr(os, "pidfd_open"):
            return os.pidfd_open(pid)
        import ctypes  # A Python built against old headers, as conda-forge's is, lacks it.

        pidfd: int = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0)))
    except (ImportError, OSError):
        return None
    return pidfd if pidfd >= 0 else None


def foreground(pid: int) -> tuple[int, list[str]]:
    """The pid and arguments of the job that has the terminal which `pid` is on."""
    try:
        if sys.platform == "linux":
            leader = int(files.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[5])
        else:
            leader = max((child.pid for child in psutil.Process(pid).children()), default=pid)
        return leader, psutil.Process(leader).cmdline()
    except (OSError, ValueError, psutil.Error):
        return pid, []


def owner_of(pid: int) -> str | None:
    """Its marker, or the nearest ancestor's: an engine may filter what its tools inherit."""
    with contextlib.suppress(psutil.Error, OSError):
        while pid > 1:
            process = psutil.Process(pid)
            env = process.environ()
            if owner := env.get(markers.OWNER) or env.get(markers.SERVICE):
                return owner
            pid = process.ppid()
    return None


async def belonging_to(owner: str, engine: Identity | None) -> set[Identity]:
    return await _find(owner, {engine} if engine else set(), False)


async def sweep(owner: str, *known: Identity | None, keeper_too: bool = False) -> list[int]:
    """End an agent's processes: politely, then by force. Returns the pids that would not end."""
    left = {process for process in known if process}
    asked: set[Identity] = set()
    polite_until = trio.current_time() + POLITE_SECONDS
    while left := await _find(owner, left, keeper_too):
        if trio.current_time() > polite_until + _FORCE_SECONDS:
            break
        polite = trio.current_time() < polite_until
        for process in left - asked if polite else left:
            _signal(process, signal.SIGTERM if polite else signal.SIGKILL)
        asked |= left
        await trio.sleep(_CHECK_EVERY)
    return sorted(process.pid for process in left)


async def _find(owner: str, known: set[Identity], keeper_too: bool) -> set[Identity]:
    everyone = await census.take()
    found = everyone.family(owner, (process.pid for process in known if is_running(process)))
    found -= set() if keeper_too else everyone.keepers[owner]
    return {who for pid in found if (who := identify(pid))}


def _signal(process: Identity, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if is_running(process):
            os.kill(process.pid, number)


@functools.cache
def _boot() -> str:
    try:
        return files.read("/proc/sys/kernel/random/boot_id").decode().strip()
    except OSError:
        return ""  # Elsewhere the start is a wall time, which tells boots apart by itself.
