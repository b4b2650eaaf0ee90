"""A tmux server in memory, with the processes in its panes, for tests on MockClock."""

import itertools
import json
from dataclasses import dataclass, field

import trio

from trio_swarm.engines.tui_base import View
from trio_swarm.system.processes import Identity
from trio_swarm.system.tmux import NoAnswerError, Pane


@dataclass
class FakePane:
    id: str
    token: str
    pid: int
    cwd: str
    argv: list
    env: dict
    opened_at: float
    screen: str
    status: int | None = None
    job: tuple | None = None
    """The pid and arguments of what was typed into it."""
    typed: list = field(default_factory=list)
    signals: bytes = b""
    files: dict = field(default_factory=dict)
    stir: object = lambda: None

    def show(self, screen):
        self.screen = screen
        self.stir()

    def signal(self, **message):
        self.signals += json.dumps(message).encode() + b"\n"
        self.stir()

    def exit(self, status=1, screen=None):
        self.status = status
        self.show(screen or self.screen)


class FakeTmux:
    socket = "/fake/tmux.sock"

    def __init__(self):
        self.launches, self.ended_by_us = [], set()
        self.first_screen = "ready"
        self.is_silent = self.refuses_panes = False
        self._pids = itertools.count(100)
        self.panes = []
        self.crash()

    def crash(self):
        """The next server hands out the same pane ids."""
        gone, self.panes = self.panes, []
        self.pid, self._ids = next(self._pids), itertools.count()
        for pane in gone:
            pane.stir()

    def kill_pane(self, pane):
        self.panes.remove(pane)
        pane.stir()

    def open(self, token, orders, dead):
        if self.refuses_panes:
            raise NoAnswerError("tmux failed: no space for a pane")
        _, _, _, cwd, count, *words = orders.partition(b"\n")[2].decode().split("\0")
        argv, env = words[: int(count)], dict(word.split("=", 1) for word in words[int(count) :])
        id_ = dead.id if dead else f"%{next(self._ids)}"
        now = trio.current_time()
        pane = FakePane(id_, token, next(self._pids), cwd, argv, env, now, self.first_screen)
        self.panes = [*(other for other in self.panes if other.id != id_), pane]
        self.launches.append(pane)
        return pane

    def find(self, token):
        return next((pane for pane in self.panes if pane.token == token), None)

    async def check(self, program):
        pass


class FakePaneHandle:
    def __init__(self, server, agent):
        self.server, self._agent = server, agent

    @property
    def _latest(self):
        token = self._agent.ledger.seat.token
        return next((pane for pane in self.server.launches if pane.token == token), None)

    async def start(self, token, orders, dead, *, has_shell):
        self.server.open(token, orders, dead)

    async def look(self, token, likely):
        await trio.lowlevel.checkpoint()
        if self.server.is_silent:
            raise NoAnswerError("tmux did not answer.")
        if (pane := self.server.find(token)) is None:
            return None
        is_dead, server = pane.status is not None, self.server.pid
        return Pane(pane.id, pane.pid, server, is_dead, pane.status, True, (0, 0), "", pane.screen)

    async def last_lines(self, pane):
        return pane.styled

    async def type(self, token, pane, text, submit_keys=None):
        self.server.find(token).typed.append(text)
        return True

    press = type

    async def close(self, token, engine=None):
        if pane := self.server.find(token):
            self.server.kill_pane(pane)
        return []

    async def hear_nudges(self, on_nudge, task_status):
        self._latest.stir = on_nudge
        task_status.started()

    def identify(self, pid):
        living = [self.server.pid, *(pane.pid for pane in self.server.panes if pane.status is None)]
        return Identity("boot", pid, 0) if pid in living else None

    def is_running(self, process):
        return self.identify(process.pid) is not None

    def foreground(self, pid):
        return self._latest.job or (pid, self._latest.argv)

    def read_signals(self, offset):
        return self._latest.signals[offset:] if self._latest else b""

    def read(self, path, *, from_end=False):
        return self._latest.files.get(path)

    def view(self, pane, pid):
        return View("", pane.styled, (0, 0), pid, [], {"HOME": "/h"}, self._latest.files.get, list)

    def has_started(self):
        return self._latest is not None

    def has_files(self):
        return self._latest is not None

    def is_unreachable(self, server):
        return False

    def discard(self):
        pass

    async def do_nothing(self, *_):
        pass

    check = prepare = pipe = note_progress = wait_for_exit = do_nothing
