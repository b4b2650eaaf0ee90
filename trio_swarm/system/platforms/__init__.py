"""What differs between Linux and macOS.

`System` lists the questions, and `linux.py` and `macos.py` answer them. The rest of the code asks
`this_system` and never looks at the system's name. The programs that cannot import this package
do not look either: the keeper is told what it needs as an argument, and the shell runner and the
pane's program use only what POSIX has.

The answers are single facts and descriptors to wait on, with no policy and no Trio. Every command
imports them, so at import they need only the standard library.
"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from trio_swarm.system.platforms import linux, macos

if TYPE_CHECKING:
    import socket

    import trio

    Socket = socket.socket | trio.socket.SocketType


class System(Protocol):
    # Processes.

    @property
    def ADOPTS_ORPHANS(self) -> bool:  # noqa: N802 (a module's constant)
        """Whether a keeper can become the parent of the processes that its engine abandons."""

    @property
    def FORKS_KEEPERS(self) -> bool:  # noqa: N802
        """Whether a forked process can change the environment that others see it to have."""

    def boot_id(self) -> str:
        """What tells this boot from others. Empty where a process's start does that by itself."""

    def process_start(self, pid: int) -> int | None:
        """A number for when it began, which a change of the clock leaves alone. None if it ended.

        It is stored, so its unit must never change.
        """

    def unix_time(self, start: int) -> float:
        """When a process of this boot began, given its `process_start`."""

    def is_suspended(self, pid: int) -> bool:
        """Whether it is known to be stopped, as by SIGSTOP, Ctrl-Z or a debugger."""

    def foreground_group(self, pid: int) -> int | None:
        """The process group that has the terminal which `pid` is on."""

    def memory(self, pid: int) -> int:
        """The bytes that it uses, or 0 if that cannot be read."""

    def open_exit_notice(self, pid: int) -> int | None:
        """A descriptor that becomes readable when it ends. With None, the caller polls."""

    def why_no_sandbox(self) -> str | None:
        """Why this kind of system has no sandbox, and the cure."""

    # Sockets.

    def client_pid(self, accepted: "Socket") -> int | None:
        """The pid of the process that connected, if the system still knows it."""

    def is_own_user(self, accepted: "Socket") -> bool:
        """Whether the client runs as the user that we run as."""

    def listener_pid(self, connected: "Socket") -> int | None:
        """The pid of the process that listens, if that is known before it has accepted."""

    def open_hangup_notice(self, descriptor: int) -> int | None:
        """A descriptor that becomes readable when the peer has closed both directions, or None."""

    # Files.

    def sync(self, descriptor: int) -> None:
        """Flush a file or a folder as far as its file system can."""

    def begin_sync(self, descriptor: int) -> None:
        """Start writing a file to the disk, if that can be done without waiting."""

    def open_move_notice(self, path: str) -> int | None:
        """A descriptor that has data whenever the file may have been moved or deleted, or None."""

    # The desktop.

    def sleep_inhibitors(self) -> Sequence[Sequence[str]]:
        """Programs that hold off idle sleep while they run the command that is appended."""

    def why_no_keychain(self) -> str | None:
        """Why logins in the system's keychain are out of this process's reach, and the cure."""

    def is_protected(self, path: str) -> bool:
        """Whether the system lets only the programs that a person has allowed into this place."""

    def protection_advice(self) -> str:
        """Why such a place gives EPERM, and the cure."""


this_system: System = linux if sys.platform == "linux" else macos
