"""The keeper. `birth.py` makes its process, and `keep` takes its orders from the daemon.

It owns one engine's pipes and knows nothing of what they carry. It outlives upgrades, so it
imports only the standard library, all at start, and what follows changes only with PROTOCOL.

The daemon hands it a listening socket and the agent's lock, already taken. To each daemon that
connects it sends one line of JSON, then single bytes: OUTPUT when the spool has grown,
STALLED when the disk will not take it, ENDING when the engine is on its way out. It receives
frames: a HEADER, then that many bytes.

Output goes to FOLDER/spool-N, the Nth run of SEGMENT bytes. When the engine and all it started
have ended, FOLDER/exit gets a line "STATUS CAUSE" and the last of stderr, and the keeper exits.
FOLDER may be moved meanwhile. If it is deleted, nothing can be stored, so the engine is ended.

Where it can, the keeper adopts and ends what its engine abandons. It also leads a session of its
own, by which the daemon finds such processes elsewhere, and after the keeper has been killed.

A daemon must do without the rest, which not every keeper of this PROTOCOL provides. FOLDER/times-N
has a MARK for each stretch of spool-N, FOLDER/greeting is what the keeper would have said as it
exited, and a greeting tells its `time`, how much was `spooled` and whether that was `cut` since.
"""

import os
import resource
import select
import struct
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
else:  # The public modules add enums, which would cost each keeper 1 MB and half its start-up.
    import _signal as signal
    import _socket as socket

PROTOCOL = 1
SEGMENT = 1024 * 1024
HEADER = struct.Struct("!cQI")  # Kind, number, length.
MARK = struct.Struct("!Qd")  # The offset at which a stretch of output begins, and its Unix time.

INPUT = b"I"  # The frame's number; bytes for the engine. A repeat is dropped.
SEEN = b"S"  # The offset that the daemon has read up to.
RELEASE = b"R"  # The offset below which the spool is no longer needed.
IDLE = b"Z"  # The offset at which the engine was idle; the orphan grace in seconds, or "never".
END = b"E"  # End the engine.

OUTPUT, STALLED, ENDING = b".", b"!", b"x"

POLITE_SECONDS = 3.0
_AHEAD = 8 * SEGMENT  # How far a flooding engine may run ahead of an attached daemon.
_STDERR_TAIL = 8192
_STRETCH_SECONDS = 0.25
_CHUNK = 256 * 1024
_ORDERS_CHUNK = 16 * 1024
_DESCRIPTORS = struct.Struct("3i")  # The listener, the lock and the log.
_RETRY_SECONDS = 0.5
_SWEEP_SECONDS = 0.02


class Redactor:
    """Takes a secret out of a stream of lines, also where a read has cut it in two."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """Return what is safe to pass on so far. Empty `data` ends the stream."""
        if not self._secret:
            return data
        text = (self._held + data).replace(self._secret, b"[redacted]")
        cut = max(text.rfind(b"\n") + 1, len(text) - len(self._secret) + 1) if data else len(text)
        self._held = text[cut:]
        return text[:cut]


class Spool:
    """The files that the engine's stdout goes to, and the times at which it came."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._oldest = 0
        self.size = 0
        self.unwritten = b""
        self.was_cut = False
        """Whether something else has shortened a file, so that it now has a hole."""
        self._read_at = self._marked_at = 0.0
        self._marked = -1

    def append(self, data: bytes) -> None:
        """Write output. What the disk will not take stays in `unwritten`, for the next call."""
        if not self.unwritten:
            self._read_at = time.time()
        self.unwritten += data
        while self.unwritten:
            number, position = divmod(self.size, SEGMENT)
            try:
                self._mark(number)
                file = os.open(f"{self._folder}/spool-{number}", os.O_WRONLY | os.O_CREAT, 0o600)
                try:
                    self.was_cut |= os.lseek(file, 0, os.SEEK_END) < position
                    written = os.pwrite(file, self.unwritten[: SEGMENT - position], position)
                finally:
                    os.close(file)
            except OSError:
                return
            self.size += written
            self.unwritten = self.unwritten[written:]

    def release(self, offset: int) -> None:
        while self._oldest < min(offset, self.size) // SEGMENT:
            try:
                os.unlink(f"{self._folder}/spool-{self._oldest}")
                os.unlink(f"{self._folder}/times-{self._oldest}")
            except FileNotFoundError:
                pass
            except OSError:
                return
            self._oldest += 1

    def _mark(self, number: int) -> None:
        """Note the time of new output. It is done first, or a daemon could misdate that output."""
        if number == self._marked and abs(self._read_at - self._marked_at) < _STRETCH_SECONDS:
            return
        _write(f"{self._folder}/times-{number}", os.O_APPEND, MARK.pack(self.size, self._read_at))
        self._marked, self._marked_at = number, self._read_at


class Keeper:
    """One loop over the engine's pipes, the daemon's socket and signals."""

    def __init__(self, folder: str, listener: socket.socket, secret: bytes) -> None:
        self.folder, self.listener = folder, listener
        self.spool = Spool(folder)
        self.adopts_for: bytes | None = None
        """The agent's folder, if what its engine abandons becomes our child."""
        self.daemon: socket.socket | None = None
        self.received = bytearray()
        self.accepted = 0
        self.seen = 0
        self.for_engine = bytearray()
        self.pid = 0
        self.stdin = self.stdout = self.stderr = -1
        self.clean_stdout, self.clean_stderr = Redactor(secret), Redactor(secret)
        self.stderr_tail = b""
        self.status: int | None = None
        self.cause = ""  # Why it is ending: "exited", "asked", "retired" or "signalled".
        self.force_at = 0.0
        self.warned: set[int] = set()
        self.orphan_grace: float | None = None
        self.alone_since = time.monotonic()
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Whoever started the daemon chose that.

    def start_engine(self, cwd: bytes, argv: list[bytes], env: dict[bytes, bytes]) -> None:
        (stdin, self.stdin), (self.stdout, stdout) = os.pipe(), os.pipe()
        self.stderr, stderr = os.pipe()
        theirs = (stdin, stdout, stderr)
        actions = [(os.POSIX_SPAWN_DUP2, pipe, number) for number, pipe in enumerate(theirs)]
        maybe_ignored = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
        try:
            os.chdir(cwd)
            self.pid = os.posix_spawn(
                argv[0], argv, env, file_actions=actions, setpgroup=0, setsigdef=maybe_ignored
            )
        except (OSError, ValueError) as error:
            hint = "Its interpreter is missing: " if os.path.exists(argv[0]) else ""
            hint = hint if isinstance(error, FileNotFoundError) else ""
            self.stderr_tail = f"{hint}{error}".encode(errors="replace")
            self.status, self.cause = 127, "exited"
        os.chdir("/")
        for pipe in theirs:
            os.close(pipe)
        for pipe in (self.stdin, self.stdout, self.stderr):
            os.set_blocking(pipe, False)

    def run(self) -> None:
        while self.status is None:
            self.wait(self.next_deadline())
            if self.cause and time.monotonic() >= self.force_at:
                self.signal_engine(signal.SIGKILL)
            elif (due := self.retirement()) is not None and time.monotonic() >= due:
                self.end("retired")
            elif (self.spool.unwritten or self.daemon is None) and not _is_there(self.folder):
                self.end("signalled")
        self.drain()
        self.force_at = time.monotonic() + POLITE_SECONDS
        while self.end_leftovers() and time.monotonic() < self.force_at + POLITE_SECONDS:
            self.wait(time.monotonic() + _SWEEP_SECONDS)
        while _is_there(self.folder) and (self.spool.unwritten or not self.record_exit()):
            self.wait(time.monotonic() + _RETRY_SECONDS)

    def next_deadline(self) -> float | None:
        if self.cause:
            return max(self.force_at, time.monotonic() + _SWEEP_SECONDS)
        return time.monotonic() + _RETRY_SECONDS if self.spool.unwritten else self.retirement()

    def retirement(self) -> float | None:
        """When to end an idle engine because no daemon has come back, if ever."""
        if self.daemon is not None or self.orphan_grace is None or self.cause:
            return None
        return self.alone_since + self.orphan_grace

    def wait(self, deadline: float | None) -> None:
        far_ahead = self.daemon is not None and self.spool.size - self.seen > _AHEAD
        paused = self.spool.unwritten or (far_ahead and not self.cause)
        readers = {
            self.signals: self.take_signals,
            -1 if self.daemon is None else self.daemon.fileno(): self.read_daemon,
            -1 if paused else self.stdout: self.read_stdout,
            self.stderr: self.read_stderr,
            self.listener.fileno(): self.accept,
        }
        readers.pop(-1, None)
        poller = select.poll()
        for descriptor in readers:
            poller.register(descriptor, select.POLLIN)
        if self.for_engine:
            poller.register(self.stdin, select.POLLOUT)
        seconds = None if deadline is None else min(max(deadline - time.monotonic(), 0), 86400)
        ready = dict(poller.poll(None if seconds is None else seconds * 1000))
        for descriptor, read in readers.items():
            if descriptor in ready:
                read()
        if self.for_engine:
            self.write_stdin()
        if self.spool.unwritten:
            self.store(b"")

    def take_signals(self) -> None:
        if {signal.SIGTERM, signal.SIGHUP} & set(os.read(self.signals, 4096)):
            self.end("signalled")
        self.reap()

    def reap(self) -> None:
        """Collect ended children. The end of stdout is no sign, as a grandchild may hold it."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.pid and self.status is None:
                    self.status = os.waitstatus_to_exitcode(child[1])
                    self.end("exited")
        except ChildProcessError:
            pass

    def accept(self) -> None:
        self.hang_up()
        self.daemon = socket.socket(fileno=self.listener._accept()[0])  # type: ignore[attr-defined]
        self.daemon.setblocking(False)
        self.orphan_grace = None
        self.tell(self.greeting())

    def greeting(self) -> bytes:
        ending, cut = (b"true" if it else b"false" for it in (self.cause, self.spool.was_cut))
        numbers = (PROTOCOL, self.accepted, os.getpid(), self.pid)
        return (
            b'{"protocol":%d,"accepted":%d,"keeper":%d,"engine":%d,"ending":%s,'
            b'"spooled":%d,"cut":%s,"time":%.3f}\n'
        ) % (*numbers, ending, self.spool.size, cut, time.time())

    def hang_up(self) -> None:
        if self.daemon is not None:
            self.daemon.close()
        self.daemon, self.received, self.alone_since = None, bytearray(), time.monotonic()

    def tell(self, message: bytes) -> None:
        try:
            if self.daemon is not None:
                self.daemon.send(message)
        except OSError:
            pass  # A full socket already holds a nudge, and a closed one is noticed by reading.

    def read_daemon(self) -> None:
        assert self.daemon is not None
        try:
            data = self.daemon.recv(_CHUNK)
        except OSError:
            data = b""
        if not data:
            self.hang_up()  # Half a frame goes with it. The next daemon sends the whole.
        self.received += data
        while len(self.received) >= HEADER.size:
            kind, number, length = HEADER.unpack_from(self.received)
            if len(self.received) < HEADER.size + length:
                break
            payload = bytes(self.received[HEADER.size : HEADER.size + length])
            del self.received[: HEADER.size + length]
            self.obey(kind, number, payload)

    def obey(self, kind: bytes, number: int, payload: bytes) -> None:
        if kind == INPUT and number == self.accepted + 1:
            self.accepted, self.orphan_grace = number, None
            self.for_engine += payload if self.stdin != -1 else b""
        elif kind == SEEN:
            self.seen = number
        elif kind == RELEASE:
            self.spool.release(number)
        elif kind == IDLE and number == self.spool.size and not self.spool.unwritten:
            self.orphan_grace = _seconds(payload)
        elif kind == END:
            self.end("asked")

    def write_stdin(self) -> None:
        try:
            del self.for_engine[: os.write(self.stdin, self.for_engine[:_CHUNK])]
        except BlockingIOError:
            pass
        except OSError:
            self.close_stdin()

    def close_stdin(self) -> None:
        if self.stdin != -1:
            os.close(self.stdin)
        self.stdin, self.for_engine = -1, bytearray()

    def read_stdout(self) -> None:
        if not (data := os.read(self.stdout, _CHUNK)):
            self.stdout = -1
        self.orphan_grace = None
        self.store(self.clean_stdout.feed(data))

    def read_stderr(self) -> None:
        if not (data := os.read(self.stderr, _CHUNK)):
            self.stderr = -1
        self.stderr_tail = (self.stderr_tail + self.clean_stderr.feed(data))[-_STDERR_TAIL:]

    def store(self, data: bytes) -> None:
        self.spool.append(data)
        self.tell(STALLED if self.spool.unwritten else OUTPUT)

    def drain(self) -> None:
        """Take what the engine left in its pipes: a pipe's worth, however long others write."""
        for _ in range(8):
            for pipe, read in ((self.stdout, self.read_stdout), (self.stderr, self.read_stderr)):
                if pipe != -1 and _is_readable(pipe):
                    read()
        self.store(self.clean_stdout.feed(b""))
        self.stderr_tail += self.clean_stderr.feed(b"")
        self.stdout = self.stderr = -1

    def end(self, cause: str) -> None:
        if not self.cause:
            self.cause, self.force_at = cause, time.monotonic() + POLITE_SECONDS
            self.tell(ENDING)
            # The signal first: at the end of its input, an engine may deny what it was asking.
            self.signal_engine(signal.SIGTERM)
            self.close_stdin()

    def signal_engine(self, number: int) -> None:
        if self.status is None:  # Not yet reaped, so the pid is still the engine's.
            _send(-self.pid, number)
            if number == signal.SIGKILL:
                _send(self.pid, number)

    def end_leftovers(self) -> bool:
        """Signal what the engine left behind. As each ends, its own children become ours."""
        self.reap()
        leftovers = _adopted(self.adopts_for) if self.adopts_for else []
        for pid in leftovers:
            if time.monotonic() >= self.force_at:
                _send(pid, signal.SIGKILL)
            elif pid not in self.warned:
                self.warned.add(pid)
                _send(pid, signal.SIGTERM)
        return bool(leftovers)

    def record_exit(self) -> bool:
        path = f"{self.folder}/exit"
        try:
            _write(f"{self.folder}/greeting", os.O_TRUNC, self.greeting())
            _write(path + "~", 0, f"{self.status} {self.cause}\n".encode() + self.stderr_tail)
            os.replace(path + "~", path)
        except OSError:
            return False
        return True


def _seconds(text: bytes) -> float | None:
    """Parse a duration. Garbage gives None, since it must not cost the engine its keeper."""
    try:
        return float(text) if float(text) >= 0 else None
    except ValueError:
        return None


def _is_there(folder: str) -> bool:
    try:
        os.stat(os.path.abspath(folder))  # A current folder that was deleted has no path.
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _is_readable(pipe: int) -> bool:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return bool(poller.poll(0))


def _send(pid: int, number: int) -> None:
    try:  # noqa: SIM105 (contextlib would cost every keeper memory)
        os.kill(pid, number)
    except OSError:
        pass


def _adopted(owner: bytes) -> list[int]:
    """Our children, but for a daemon that the engine started and for what that daemon runs."""
    own = b"TRIO_SWARM_OWNER=" + owner
    marks = (b"TRIO_SWARM_OWNER=", b"TRIO_SWARM_SERVICE=")
    return [
        pid
        for pid in map(int, _read(f"/proc/self/task/{os.getpid()}/children").split())
        if not any(
            entry.startswith(marks) and entry != own
            for entry in _read(f"/proc/{pid}/environ").split(b"\0")
        )
    ]


def _write(path: str, flags: int, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600), "wb") as file:
        file.write(data)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _receive(channel: socket.socket) -> tuple[bytes, tuple[int, ...]] | None:
    """Read the orders, and the descriptors that come with them. None if the daemon gave up."""
    chunk, rights, _, _ = channel.recvmsg(_ORDERS_CHUNK, socket.CMSG_SPACE(_DESCRIPTORS.size))
    received = chunk
    while chunk:
        received += (chunk := channel.recv(_ORDERS_CHUNK))
    length, _, orders = received.partition(b"\n")
    if not (rights and orders and len(orders) == int(length)):
        return None
    return orders, _DESCRIPTORS.unpack(rights[0][2])


def keep(channel: socket.socket, owner: bytes, adopts_orphans: bool) -> None:
    """`owner` is the agent's folder. The daemon waits until `channel` is closed."""
    if (received := _receive(channel)) is None:
        return
    orders, (listener, lock, log) = received
    os.dup2(log, 2)
    os.close(log)
    os.set_inheritable(listener, False)
    os.set_inheritable(lock, False)
    channel.close()
    umask, open_files, secret, cwd, count, *words = orders.split(b"\0")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    env = dict(entry.partition(b"=")[::2] for entry in words[int(count) :])
    home = os.open(owner + b"/keeper", os.O_RDONLY)
    keeper = Keeper(".", socket.socket(fileno=listener), secret)
    keeper.adopts_for = owner if adopts_orphans else None
    if umask:
        os.umask(int(umask))
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(open_files), most))
    keeper.start_engine(cwd, words[: int(count)], env)
    os.fchdir(home)  # Unlike its path, this still leads to the folder after a move.
    os.close(home)
    os.umask(0o077)
    keeper.run()
