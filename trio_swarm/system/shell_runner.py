"""The `shell` engine's process. Run as `python -I -S shell_runner.py FOLDER SHELL [ARGS]`.

Each prompt gets a new shell, so `exit`, `set -e` or a syntax error ends one turn only. What
carries over is the folder and the exported variables that scripts have changed. They are kept in
FOLDER as the conversation, and a turn ends only once they are stored. It is a program, never
imported: only the standard library is there.
"""

import codecs
import contextlib
import errno
import fcntl
import json
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

_DYING_SECONDS = 1
_POLITE_SECONDS = 2.0
_SHUTDOWN_SECONDS = 3.0
_RETRY_SECONDS = 0.5
_ABSENT_SECONDS = 5.0  # Less than a cancelled turn is given, since no order is read meanwhile.
_FULL = (errno.ENOSPC, errno.EDQUOT)
_UNCOMMON_DESCRIPTOR = 183  # Scripts take low and round numbers for files of their own.
_CHUNK = 64 * 1024
_SET_BY_THE_SHELL = {"_", "PWD", "SHLVL"}
# The trap covers `exit` and `set -e`. The last line covers a script that set a trap of its own.
_WRAPPER = """\
__swarm_save() {{ {{ command printf '\\0\\0' && command pwd && command printf '\\0' && \
command -p env -0 && command printf .; }} >> /dev/fd/{end}; return "$1"; }}; \
trap '{{ __swarm_save $?; }} 2>/dev/null' EXIT; \
eval "$(command -p cat {script} || echo exit 126)"
{{ __swarm_save $?; }} 2>/dev/null
"""


def say(kind: str, **fields: Any) -> None:
    sys.stdout.write(json.dumps({"type": kind, **fields}) + "\n")
    sys.stdout.flush()


def write_private(path: str, data: bytes, *, folder: int | None = None, sync: bool = False) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with open(os.open(path, flags, 0o600, dir_fd=folder), "wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())  # The daemon's sync of the turn's end empties a drive's cache.


def when_there_is_room(write: Callable[[], None]) -> None:
    """Call `write`, and again for as long as the disk is full."""
    has_told = False
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in _FULL:
                raise
        if not has_told:
            has_told = True
            say("notice", text="The disk is full, so the shell is waiting. Free some space.")
        time.sleep(_RETRY_SECONDS)


class FolderGoneError(OSError):
    pass


class ShellGoneError(OSError):
    pass


def wait_for_program(path: str) -> None:
    """Wait a little for a program to be there, since an upgrade may take it away for a moment."""
    deadline = time.monotonic() + _ABSENT_SECONDS
    while not os.access(path, os.X_OK):
        if time.monotonic() >= deadline:
            raise ShellGoneError(f"{path} is missing")
        time.sleep(_RETRY_SECONDS)


class EndState:
    """Where a script's shell writes its folder and variables as it ends.

    It is a pipe, which a full disk cannot cut short. The shell may write them twice.
    """

    def __init__(self) -> None:
        self._received = b""
        self.reader, writer = os.pipe()
        os.set_blocking(self.reader, False)
        lowest = min(_UNCOMMON_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") - 3)
        self.writer = fcntl.fcntl(writer, fcntl.F_DUPFD_CLOEXEC, lowest)
        os.close(writer)

    def receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self.reader, _CHUNK):
                self._received += data

    def close(self) -> bytes:
        """Close the pipe, and return the last state that was written to it."""
        self.receive()
        os.close(self.reader)
        os.close(self.writer)
        return self._received.rpartition(b"\0\0")[2]


class ShellState:
    """The folder and variables that carry over from one script to the next, and their file."""

    def __init__(self, folder: str, name: str | None) -> None:
        self.name = name or os.urandom(8).hex()
        # Unlike its path, this still leads to the folder after the state folder has been moved.
        self._folder = os.open(folder, os.O_RDONLY)
        self._file = os.path.basename(self.name) + ".json"
        self.cwd = self._first_cwd = os.getcwd()
        self._changes: dict[str, str | None] = {}
        if name is None:
            self._save()
        else:
            with open(os.path.join(folder, self._file), encoding="ascii") as file:
                self.cwd, self._changes = json.load(file)

    def env(self) -> dict[str, str]:
        merged = {**os.environ, **self._changes, "PWD": self.cwd}
        return {name: value for name, value in merged.items() if value is not None}

    def check_folder(self) -> None:
        """Raise if the folder has gone. A script that was meant for it must not run in another."""
        if not os.path.isdir(self.cwd):
            gone, self.cwd = self.cwd, self._first_cwd
            self._save()
            raise FolderGoneError(f"its folder {gone} is gone. A new one runs in {self.cwd}")

    def learn(self, left: bytes) -> bool:
        """Take over what a script left. Returns whether all of it could be read."""
        cwd, _, listing = os.fsdecode(left).partition("\n\0")
        cwd, changes = cwd or self.cwd, self._changes
        if is_whole := ("\0" + listing).endswith("\0."):
            env = dict(entry.partition("=")[::2] for entry in listing.split("\0")[:-1])
            names = (env.keys() | os.environ.keys()) - _SET_BY_THE_SHELL
            # Only the differences, so that the launch's secrets are not stored twice.
            changes = {it: env.get(it) for it in names if env.get(it) != os.environ.get(it)}
        if (cwd, changes) != (self.cwd, self._changes):
            self.cwd, self._changes = cwd, changes
            self._save()
        return is_whole

    def _save(self) -> None:
        try:
            when_there_is_room(self._write)
        except OSError:
            # The next launch must find them missing, and not take the old ones for true.
            with contextlib.suppress(OSError):
                os.unlink(self._file, dir_fd=self._folder)
            raise

    def _write(self) -> None:
        draft, data = self._file + "~", json.dumps([self.cwd, self._changes]).encode()
        write_private(draft, data, folder=self._folder, sync=True)
        os.replace(draft, self._file, src_dir_fd=self._folder, dst_dir_fd=self._folder)


class RunningScript:
    """One turn's shell, in a process group of its own so that a cancel reaches all of it."""

    def __init__(
        self, turn: str, title: str, argv: list[str], conversation: ShellState, end: EndState
    ) -> None:
        self.turn, self.title = turn, title
        self.cancelled = False
        self.force_at: float | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.process = subprocess.Popen(
            argv,
            cwd=conversation.cwd,
            env=conversation.env(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
            pass_fds=[end.writer],
        )
        assert self.process.stdout is not None
        self.output = self.process.stdout

    def relay(self) -> None:
        """Pass on what can be read without waiting."""
        if self.output.closed or not select.select([self.output], [], [], 0)[0]:
            return
        data = os.read(self.output.fileno(), _CHUNK)
        if text := self._decoder.decode(data, final=not data):
            say("text", turn=self.turn, text=text)
        if not data:
            self.output.close()

    def drain(self, seconds: float) -> None:
        """Pass on output until nothing holds it open, or the time is up."""
        deadline = time.monotonic() + seconds
        while not self.output.closed and (left := deadline - time.monotonic()) > 0:
            select.select([self.output], [], [], left)
            self.relay()

    def send(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, number)


class ScriptRunner:
    """Takes orders on stdin, runs one script at a time, and reports on stdout."""

    def __init__(self, folder: str, shell: list[str]) -> None:
        self.folder, self.shell = folder, shell
        self.script_file = os.path.join(folder, "script")
        self.conversation: ShellState
        self.end_state: EndState
        self.running: RunningScript | None = None
        self.background: list[RunningScript] = []
        """Scripts that have ended while something they started still holds their output."""

    def serve(self) -> None:
        children, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        pending = bytearray()
        while True:
            scripts = [script for script in (self.running, *self.background) if script]
            outputs = [script.output.fileno() for script in scripts if not script.output.closed]
            if self.running:
                outputs.append(self.end_state.reader)
            due = [script.force_at - time.monotonic() for script in scripts if script.force_at]
            timeout = max(min(due), 0) if due else None
            ready, _, _ = select.select([0, children, *outputs], [], [], timeout)
            if children in ready:
                os.read(children, _CHUNK)
            self.tend(scripts)
            if 0 in ready:
                if not (data := os.read(0, _CHUNK)):
                    return
                pending += data
                if b"\n" in data:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        self.obey(json.loads(line))

    def tend(self, scripts: list[RunningScript]) -> None:
        """Pass on output, kill what has ignored a cancel, and finish a script that has exited."""
        for script in scripts:
            script.relay()
            if script.force_at and time.monotonic() >= script.force_at:
                script.force_at = None
                script.send(signal.SIGKILL)
        self.set_background([script for script in self.background if not script.output.closed])
        if self.running:
            self.end_state.receive()
            if self.running.process.poll() is not None:
                self.finish(self.running)

    def set_background(self, scripts: list[RunningScript]) -> None:
        if scripts != self.background:
            self.background = scripts
            say("background", tasks=[script.title for script in scripts])

    def obey(self, order: dict[str, Any]) -> None:
        if order["type"] == "open":
            try:
                self.conversation = ShellState(self.folder, order["conversation"])
                say("ready", conversation=self.conversation.name)
            except (FileNotFoundError, ValueError) as error:
                say("lost", text=f"Its folder and variables could not be read: {error}.")
        elif order["type"] == "run":
            try:
                self.start(order["turn"], order["script"])
            except (OSError, ValueError) as error:
                lost = "folder" if isinstance(error, FolderGoneError) else "changes"
                absent = f"{error}." if isinstance(error, ShellGoneError) else None
                say("failed", text=f"The script was not run: {error}.", lost=lost, absent=absent)
        elif order["type"] == "cancel":
            for script in [self.running] if self.running else self.background:
                script.cancelled, script.force_at = True, time.monotonic() + _POLITE_SECONDS
                script.send(signal.SIGTERM)

    def start(self, turn: str, source: str) -> None:
        if "\0" in source:
            raise ValueError("it holds a NUL character")
        wait_for_program(self.shell[0])
        self.conversation.check_folder()
        text = source.replace("\r\n", "\n").encode()
        when_there_is_room(lambda: write_private(self.script_file, text))
        self.end_state = end = EndState()
        wrapper = _WRAPPER.format(script=shlex.quote(self.script_file), end=end.writer)
        argv = [*self.shell, "-c", wrapper, "script"]
        title = source.strip().partition("\n")[0][:80]
        try:
            self.running = RunningScript(turn, title, argv, self.conversation, end)
        except (OSError, ValueError):
            self.end_state.close()
            raise

    def finish(self, script: RunningScript) -> None:
        self.running, status = None, script.process.returncode
        if script.cancelled:
            script.send(signal.SIGKILL)
            script.drain(_DYING_SECONDS)  # Or what is dying would be told as background work.
        for _ in range(20):  # The most that a pipe can hold, however long others keep writing.
            script.relay()
        lost = None if self.carry_over(status) else "changes"
        if -status in (signal.SIGTERM, signal.SIGHUP) and not script.cancelled:
            time.sleep(_SHUTDOWN_SECONDS)  # If this is a shutdown, our own signal is on its way.
        if not script.output.closed:
            self.set_background([*self.background, script])
        if status == 0 and not script.cancelled:
            say("done", lost=lost)
        elif script.cancelled:
            say("cancelled", lost=lost)
        elif status > 0:
            say("failed", text=f"The script exited with status {status}.", lost=lost)
        else:
            say("failed", text=f"The script was killed by signal {-status}.", lost=lost)

    def carry_over(self, status: int) -> bool:
        """Returns whether the next script gets the folder and variables that this one left."""
        left = self.end_state.close()
        try:
            if self.conversation.learn(left):
                return True
        except OSError as error:
            say("notice", text=f"The folder and variables could not be saved: {error}.")
            return False
        if left or status >= 0:
            what = "Its variables" if left else "Its folder and variables"
            unread = "could not be read as the script ended, and do not carry over."
            say("notice", text=f"{what} {unread}")
        return False


if __name__ == "__main__":
    ScriptRunner(sys.argv[1], sys.argv[2:]).serve()
