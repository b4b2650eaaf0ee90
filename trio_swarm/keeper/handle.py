"""One agent's keeper, as the daemon sees it: start it, find it, and read what it left."""

import bisect
import contextlib
import errno
import os
import shutil
import zlib
from dataclasses import dataclass, field

import msgspec
import trio

from trio_swarm.keeper import program
from trio_swarm.keeper.exit import Exit
from trio_swarm.keeper.link import Greeting, Link, greet
from trio_swarm.keeper.starting import KeeperStarter
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import census, files, open_files, processes, sockets
from trio_swarm.system.platforms import this_system

_READ_BYTES = 256 * 1024
_GREETING_SECONDS = 2
# Replacing a shorter secret wherever it occurs could break the engine's protocol.
_SHORTEST_SECRET = 12


@dataclass(frozen=True)
class Orders:
    argv: list[str]
    cwd: str
    env: dict[str, str] = field(repr=False)
    umask: int | None = None
    secret: str = field(default="", repr=False)

    def encode(self) -> bytes:
        fields = [
            "" if self.umask is None else str(self.umask),
            str(open_files.INHERITED_OPEN_FILES),
            self.secret if len(self.secret) >= _SHORTEST_SECRET else "",
            self.cwd,
            str(len(self.argv)),
            *self.argv,
            *(f"{name}={value}" for name, value in self.env.items()),
        ]
        if any("\0" in text for text in fields):
            nul = "The engine's command or environment holds a NUL character."
            raise SwarmError(Code.ENGINE_DID_NOT_START, nul)
        body = b"\0".join(map(os.fsencode, fields))
        return b"%d\n%s" % (len(body), body)


class KeeperHandle:
    def __init__(self, agent_folder: str, socket_folder: str, starter: KeeperStarter) -> None:
        self._starter = starter
        self._owner = agent_folder
        self._folder = os.path.join(agent_folder, "keeper")
        self._lock = os.path.join(self._folder, "lock")
        self._log = os.path.join(self._folder, "log")
        name = os.path.basename(agent_folder)
        short = f"{name[-24:]}-{zlib.crc32(os.fsencode(name)):08x}"
        self._socket = os.path.join(socket_folder, f"{short}.sock")
        self._descendants: set[processes.Identity] = set()
        self.refusals = 0
        """How often in a row the socket was there with nothing listening on it."""

    async def start(self, orders: bytes) -> None:
        """Start a keeper. It is handed the lock, so no engine ever runs without that."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        if (lock := files.try_lock(self._lock)) is None:
            return
        with (
            os.fdopen(lock),
            sockets.listen(self._socket) as listener,
            files.opened(self._log, os.O_WRONLY | os.O_CREAT) as log,
            trio.CancelScope(shield=True),
        ):
            await self._starter.start(self._owner, orders, listener.fileno(), lock, log)

    def is_running(self) -> bool:
        return files.is_locked(self._lock)

    async def connect(self) -> Link | None:
        """Connect to it. None if it does not answer, which does not mean that it is gone."""
        try:
            stream = await trio.open_unix_socket(self._socket)
        except (FileNotFoundError, ConnectionError) as error:
            self.refusals = self.refusals + 1 if isinstance(error, ConnectionRefusedError) else 0
            return None
        link, self.refusals = None, 0
        try:
            with trio.move_on_after(_GREETING_SECONDS):
                link = await greet(stream)
        finally:
            if link is None:
                await trio.aclose_forcefully(stream)
        return link

    def read(self, offset: int) -> bytes:
        """Some output from `offset` on. Reading the files serves a dead keeper as a living one."""
        number, position = divmod(offset, program.SEGMENT)
        try:
            with files.opened(f"{self._folder}/spool-{number}", os.O_RDONLY) as spool:
                return os.pread(spool, _READ_BYTES, position)
        except FileNotFoundError:
            return b""

    def why_stalled(self) -> SwarmError:
        """Find out why the keeper cannot write, by trying to write there too."""
        probe = os.path.join(self._folder, "probe")
        try:
            with files.opened(probe, os.O_WRONLY | os.O_CREAT) as file:
                files.write_at(file, bytes(_READ_BYTES), 0)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                full = "The disk is full, so the engine is waiting. Free some space."
                return SwarmError(Code.DISK_FULL, full)
            why = f"{self._folder}: {error.strerror}."
        else:
            why = "If the state folder was moved, move it back."
        finally:
            with contextlib.suppress(OSError):
                os.unlink(probe)
        waiting = "The engine is waiting, since its output cannot be stored."
        return SwarmError(Code.SYSTEM_ERROR, f"{waiting} {why}")

    def stretch_at(self, offset: int) -> tuple[float | None, int | None]:
        """The Unix time of the output at `offset`, and the offset at which later output begins."""
        number, size = offset // program.SEGMENT, program.MARK.size
        try:
            with files.opened(f"{self._folder}/times-{number}", os.O_RDONLY) as times:

                def mark(index: int) -> tuple[int, float]:
                    return program.MARK.unpack(os.pread(times, size, index * size))

                count = os.fstat(times).st_size // size
                if count and (last := mark(count - 1))[0] <= offset:
                    return last[1], None
                later = bisect.bisect(range(count), offset, key=lambda index: mark(index)[0])
                return (mark(later - 1)[1], mark(later)[0]) if later else (None, None)
        except FileNotFoundError:
            return _written_at(f"{self._folder}/spool-{number}"), None

    def has_output(self, start: int, end: int) -> bool:
        """Whether the spool's files reach from one offset to the other."""
        if end <= start:
            return end == start
        ends = range((start // program.SEGMENT + 1) * program.SEGMENT, end, program.SEGMENT)
        return all(self.read(offset - 1) for offset in ends) and bool(self.read(end - 1))

    def last_greeting(self) -> Greeting | None:
        """What a keeper that has exited would have said."""
        try:
            return msgspec.json.decode(_text(f"{self._folder}/greeting"), type=Greeting)
        except (ValueError, RecursionError):
            return None

    async def is_anything_held(self) -> bool:
        """Whether any keeper or pane of this agent lives, whatever its files say."""
        return (await census.take()).is_held(self._owner)

    def exit(self) -> Exit | None:
        """How the engine ended. None if the keeper was killed, or the power was cut."""
        try:
            head, _, stderr = _text(path := os.path.join(self._folder, "exit")).partition("\n")
            status, cause = head.split()
            return Exit(int(status), cause, stderr, _written_at(path))
        except ValueError:
            crash = _text(self._log)
            return Exit(1, "crashed", crash) if crash else None

    def last_alive(self, offset: int) -> float:
        """The latest Unix time at which it is known to have run, given the output read so far.

        It goes by what the keeper wrote, since a copy of its files would have later dates.
        """
        if (greeting := self.last_greeting()) and greeting.time:
            return greeting.time
        number = max(offset - 1, 0) // program.SEGMENT
        with contextlib.suppress(OSError):
            marks = files.read(f"{self._folder}/times-{number}")
            if whole := len(marks) // program.MARK.size:
                return float(program.MARK.unpack_from(marks, (whole - 1) * program.MARK.size)[1])
        return 0

    async def note_descendants(self) -> None:
        """Before the engine is ended, list for `sweep` what that would leave with no parent."""
        if not this_system.ADOPTS_ORPHANS:
            self._descendants |= await processes.belonging_to(self._owner)

    async def sweep(
        self,
        engine: processes.Identity | None,
        session: processes.Session | None = None,
        *,
        keeper_too: bool = False,
    ) -> list[int]:
        known = (engine, *self._descendants)
        return await processes.sweep(self._owner, *known, sessions=[session], keeper_too=keeper_too)

    def discard(self) -> None:
        self._descendants.clear()
        files.remove(self._socket)
        if os.path.exists(self._folder):
            shutil.rmtree(self._folder)


def _written_at(path: str) -> float | None:
    try:
        return os.stat(path).st_mtime
    except FileNotFoundError:
        return None


def _text(path: str) -> str:
    try:
        return files.read(path).decode(errors="replace")
    except FileNotFoundError:
        return ""
