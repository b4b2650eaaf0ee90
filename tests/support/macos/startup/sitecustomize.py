"""What macOS withholds or does differently, imposed on a Python that runs on Linux.

Python runs this file at start, since its folder is on PYTHONPATH. Each limit names its source:
psutil 7.2.2, or Apple's kernel, XNU. The files in $TEST_MACOS switch some of them on.
"""

import errno
import fcntl
import os
import select
import socket
import struct
import sys

import psutil

SWITCHES = os.environ["TEST_MACOS"]
IS_DAEMON = "trio_swarm.daemon" in sys.orig_argv
F_FULLFSYNC, LOCAL_PEERPID = 51, (0, 2)
# On a Mac these come from Homebrew or their makers. The rest of /usr/bin is Apple's.
NOT_APPLES = ("python", "node", "tmux", "git", "socat")

Process = psutil._psplatform.Process
on_linux = {name: getattr(Process, name) for name in ("environ", "cmdline", "create_time")}


def is_on(switch):
    return os.path.exists(f"{SWITCHES}/{switch}")


def fail_as_psutil_does(pid):
    """arch/osx/proc_utils.c: `psutil_sysctl_procargs` sets an exception and reports success."""
    if pid == int(os.environ["TEST_MACOS_UNREADABLE"]):
        raise SystemError("<built-in function> returned a result with an exception set")


def environ(self):
    """arch/osx/proc.c, and XNU's `sysctl_procargsx`: Apple's own programs show none."""
    fail_as_psutil_does(self.pid)
    folder, name = os.path.split(self.exe())
    is_apples = folder in ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
    return {} if is_apples and not name.startswith(NOT_APPLES) else on_linux["environ"](self)


def cmdline(self):
    fail_as_psutil_does(self.pid)
    return on_linux["cmdline"](self)


def create_time(self, monotonic=False):
    """_psosx.py: a wall time, to which `adjust_proc_create_time` adds any move of the boot time."""
    self._ctime = None
    started = float(os.environ["TEST_MACOS_BOOT"]) + on_linux["create_time"](self, monotonic=True)
    moved = abs(boot_moved() - BOOT_MOVED_AT_IMPORT)
    return started if monotonic or moved < 1 else started + moved


def boot_moved():
    if not is_on("boot-moved"):
        return 0
    with open(f"{SWITCHES}/boot-moved") as file:
        return float(file.read() or 0)


def memory_full_info(self):
    """arch/osx/proc.c: it takes `task_for_pid`, which a user is refused."""
    raise psutil.AccessDenied(self.pid)


def getsockopt(self, *option, real=socket.socket.getsockopt):
    """XNU's `uipc_ctloutput`: the pid is read from the peer's socket, so only while that exists."""
    if option[:2] == (socket.SOL_SOCKET, socket.SO_PEERCRED):
        raise OSError(errno.ENOPROTOOPT, os.strerror(errno.ENOPROTOOPT))
    if self.family != socket.AF_UNIX or option != LOCAL_PEERPID:
        return real(self, *option)
    hangup = select.poll()
    hangup.register(self, 0)
    if hangup.poll(0):
        raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
    return struct.unpack("iII", real(self, socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def control_file(descriptor, command, *rest, real=fcntl.fcntl):
    if command != F_FULLFSYNC:
        return real(descriptor, command, *rest)
    if is_on("no-full-sync"):
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
    return os.fsync(descriptor)


def open_unless_protected(path, *rest, real=os.open, **options):
    """The privacy controls, for a process whose responsible program has not been allowed."""
    documents = os.path.expanduser("~/Documents/")
    if f"{os.fsdecode(path)}/".startswith(documents) and is_on("documents-closed"):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM), path)
    return real(path, *rest, **options)


BOOT_MOVED_AT_IMPORT = boot_moved()
for limited in (environ, cmdline, create_time, memory_full_info):
    setattr(Process, limited.__name__, limited)
socket.socket.getsockopt, fcntl.fcntl = getsockopt, control_file
vars(os).pop("pidfd_open", None)

# Only for as long as the branch is chosen. Trio and psutil must go on using Linux.
sys.platform = "darwin"
from trio_swarm.system import platforms  # noqa: E402

sys.platform = "linux"
if IS_DAEMON and platforms.this_system is platforms.macos:
    os.close(os.open(f"{SWITCHES}/daemon-ran", os.O_CREAT))
    os.open = open_unless_protected
