"""One agent's pane, and the files through which it talks to the daemon. All the I/O is here.

pane/run.py    what starts the pane's program, and what its hooks run
pane/orders    a FIFO that gives the pane its command line and environment
pane/started   there once it has them
pane/signals   what the engine's hooks have said, a JSON line each
pane/nudge     a FIFO that wakes the daemon: the pane's output, its end, and each hook
"""

import contextlib
import dataclasses
import functools
import os
import shlex
import shutil
import signal
import time
from collections.abc import Callable

import trio

from trio_swarm.agents.storage.store import Store
from trio_swarm.engines.tui_base import View
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import files, inspection, markers, processes, programs, sockets, tmux
from trio_swarm.system.processes import Identity
from trio_swarm.system.tmux import NoAnswerError, Pane, Tmux

_START_SECONDS = 20
_READ_BYTES = 256 * 1024
_SHORTEST_SECRET = 12


def hook_command(agent_folder: str) -> str:
    return shlex.join(_command("hook", os.path.join(agent_folder, "pane")))


def _command(verb: str, folder: str) -> list[str]:
    return [programs.PYTHON, "-I", "-S", f"{folder}/run.py", verb, folder]


class PaneHandle:
    def __init__(self, server: Tmux, store: Store) -> None:
        self.server = server
        self._store = store
        self._folder = os.path.join(store.folder, "pane")
        self._agent = os.path.basename(store.folder)
        self._found: str | None = None
        self._secrets: set[str] = set()
        self._seen_alive: dict[Identity, float] = {}
        """When each program of the pane was last seen. Its session may outlive it."""

    @property
    def _program(self) -> str:
        if self._found is None:
            path = None
            with contextlib.suppress(SwarmError):  # A damaged environment must not hide the pane.
                path = self._store.env().get("PATH")
            self._found = tmux.find_program(path)
        return self._found

    async def check(self) -> None:
        await self.server.check(self._program)

    async def prepare(self) -> None:
        """Empty files for a new launch, on disk before the launch is."""
        self.discard()
        os.mkdir(self._folder, 0o700)
        for name in ("orders", "nudge"):
            os.mkfifo(f"{self._folder}/{name}", 0o600)
        os.close(files.open_private(f"{self._folder}/signals", os.O_WRONLY | os.O_CREAT))
        await trio.to_thread.run_sync(files.replace, f"{self._folder}/run.py", programs.PANE)
        await trio.to_thread.run_sync(files.sync, self._store.folder)

    async def start(self, token: str, orders: bytes, dead: Pane | None, *, has_shell: bool) -> None:
        """In the `dead` pane if there is one, since a person may be looking at it."""
        command = [*_command("start", self._folder), token]
        self._secrets = {os.fsdecode(orders.split(b"\0")[2])}
        async with trio.lowlevel.FdStream(os.open(f"{self._folder}/orders", os.O_RDWR)) as fifo:
            if dead is None:
                await self.server.open_pane(
                    self._program, f"{self._agent}-{token[:4]}", command, has_shell
                )
            else:
                await self.server.respawn(self._program, dead, command, has_shell)
            with trio.move_on_after(_START_SECONDS):
                await fifo.send_all(orders)
                while not self.has_started():  # noqa: ASYNC110 (a file has no event)
                    await trio.sleep(0.01)

    def has_files(self) -> bool:
        return os.path.exists(self._folder)

    def is_unreachable(self, server: Identity) -> bool:
        """It runs without its socket, which a cleaner may have deleted."""
        return self.is_running(server) and not os.path.exists(self.server.socket)

    def renew_socket(self, server: Identity) -> None:
        """Have tmux make its socket again, unless that is another state folder's server."""
        if _service_of(server) == os.path.dirname(self._store.folder):
            sockets.make_folder(os.path.dirname(self.server.socket))
            with contextlib.suppress(ProcessLookupError):
                os.kill(server.pid, signal.SIGUSR1)

    def has_started(self) -> bool:
        return os.path.exists(f"{self._folder}/started")

    async def look(self, token: str, likely: str | None) -> Pane | None:
        if (pane := await self.server.look(self._program, token, likely)) is None:
            return None
        if not pane.is_dead and (program := processes.identify(pane.pid)):
            self._seen_alive[program] = time.time()
        if not (self._secrets or pane.is_dead):  # An earlier daemon launched it.
            env = inspection.environment(pane.pid)
            self._secrets = {env.get(name, "") for name in env.get(markers.SECRETS, "").split(",")}
        return dataclasses.replace(pane, styled=self._redacted(pane.styled))

    async def last_lines(self, pane: Pane) -> str:
        return self._redacted(await self.server.last_lines(self._program, pane))

    def read(self, path: str, *, from_end: bool = False) -> str | None:
        text = read_some(path, from_end=from_end)
        return text and self._redacted(text)

    def _redacted(self, text: str) -> str:
        """Parts of the screen and of the engine's files go into the log."""
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[redacted]")
        return text

    async def pipe(self, token: str, pane: Pane) -> None:
        await self.server.pipe(self._program, token, pane, self._agent)

    async def type(self, token: str, pane: Pane, text: str, submit_keys: str) -> bool:
        return await self.server.type(self._program, token, pane, text, submit_keys)

    async def press(self, token: str, pane: Pane, key: str) -> None:
        await self.server.press(self._program, token, pane, key)

    async def note_progress(self, token: str, pane: Pane, progress: int) -> None:
        await self.server.note_progress(self._program, token, pane, progress)

    async def close_any(self) -> None:
        """End a pane whose token is unknown. Its start command also holds the agent's folder."""
        await self.close(f"/{self._agent}/pane/run.py")

    async def close(self, token: str | None, engine: Identity | None = None) -> list[int]:
        """End the pane and all that was started in it. Returns the pids that would not end."""
        owner = self._store.folder
        pane, has_answered = None, False
        with contextlib.suppress(NoAnswerError, SwarmError):
            if token is not None:
                pane, has_answered = await self.look(token, None), True
        # They are listed before their parents go, since descent may be all that shows them ours.
        known = await processes.belonging_to(owner, engine, *self._seen_alive)
        with contextlib.suppress(NoAnswerError, SwarmError):
            if token is not None and has_answered:
                await self.server.close(self._program, token, pane)
        sessions = [processes.session_led_by(*seen) for seen in self._seen_alive.items()]
        survivors = await processes.sweep(owner, *known, sessions=sessions)
        self._seen_alive.clear()
        return survivors

    async def hear_nudges(
        self, on_nudge: Callable[[], None], task_status: trio.TaskStatus[None]
    ) -> None:
        async with trio.lowlevel.FdStream(os.open(f"{self._folder}/nudge", os.O_RDWR)) as fifo:
            task_status.started()
            async for _ in fifo:
                on_nudge()

    identify = staticmethod(processes.identify)
    is_running = staticmethod(processes.is_running)
    wait_for_exit = staticmethod(processes.wait_for_exit)
    foreground = staticmethod(processes.foreground)

    def read_signals(self, offset: int) -> bytes:
        try:
            with files.opened(f"{self._folder}/signals", os.O_RDONLY) as signals:
                return os.pread(signals, _READ_BYTES, offset)
        except FileNotFoundError:
            return b""

    def view(self, pane: Pane, pid: int) -> View:
        return View(
            pane.title,
            pane.styled,
            pane.cursor,
            pid,
            inspection.command_line(pid),
            inspection.environment(pid),
            self.read,
            lambda: inspection.open_files(pid),
            functools.partial(self.read, from_end=True),
        )

    def discard(self) -> None:
        if self.has_files():
            shutil.rmtree(self._folder)


def read_some(path: str, *, from_end: bool = False) -> str | None:
    try:
        with files.opened(path, os.O_RDONLY | os.O_NONBLOCK) as file:
            if from_end:
                os.lseek(file, max(os.fstat(file).st_size - _READ_BYTES, 0), os.SEEK_SET)
            return os.read(file, _READ_BYTES).decode(errors="replace")
    except (OSError, ValueError):
        return None


def _service_of(server: Identity) -> str | None:
    return inspection.environment(server.pid).get(markers.SERVICE)
