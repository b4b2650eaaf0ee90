"""The program: keys and news come in, and frames go out."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime

from textual import events
from textual.app import App, ComposeResult
from textual.screen import Screen

from trio_swarm.frontends.top import attaching, keys, panels
from trio_swarm.frontends.top.actions import Actions, StartingShell
from trio_swarm.frontends.top.canvas import Canvas
from trio_swarm.frontends.top.dialogs import Refusal
from trio_swarm.frontends.top.layout import Layout
from trio_swarm.frontends.top.links import Connect
from trio_swarm.frontends.top.pager import Pager
from trio_swarm.frontends.top.records import Host, Row
from trio_swarm.frontends.top.session import DashboardSession
from trio_swarm.frontends.top.view_state import Note, ViewState
from trio_swarm.protocol.errors import SwarmError

_FRAME_SECONDS = 0.05
_FAR = 2**31
_MOVES = {"down": 1, "j": 1, "up": -1, "k": -1, "end": _FAR, "G": _FAR, "home": -_FAR, "g": -_FAR}
_APPROVALS = ("approve", "always")
_FOLLOWED_BY_TYPING = ("send", "steer", "answer", "deny")


class Dashboard(App[None]):
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self, hosts: Mapping[Host, Connect], origin: StartingShell, scope: str | None = None
    ) -> None:
        """`hosts` has, for each machine, a function that connects to its daemon."""
        super().__init__(ansi_color=True)  # Or NO_COLOR would make it black on black.
        self.theme = "ansi-dark"
        self.view, self.canvas = ViewState(scope=scope), Canvas()
        self.session, self.parts = DashboardSession(hosts, self.view), Layout(self.view)
        self.actions = Actions(
            self.session, self.view, origin, self._run_reporting_errors, self._say, self._show
        )
        self._next_frame_at = 0.0

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()

        def plan_frame() -> None:
            loop.call_later(self._next_frame_at - time.monotonic(), self.call_later, self._catch_up)

        self.session.open(lambda: loop.call_soon_threadsafe(plan_frame))
        if not self.is_headless:
            loop.add_signal_handler(signal.SIGTERM, self.exit)  # To put the terminal back.
        self.set_interval(1, self._draw)  # For the times. It asks the daemon nothing.

    def on_unmount(self) -> None:
        self.session.close()

    def on_canvas_resized(self) -> None:
        self._draw()

    async def on_event(self, event: events.Event) -> None:
        """Keys are taken here, in order: letters typed after `s` must reach its form."""
        if isinstance(event, events.Key) and event.key == "ctrl+c":
            if self._is_covered:
                await self.pop_screen()
            else:
                self.exit()
        elif self._is_covered or not isinstance(event, events.Key | events.MouseEvent):
            await super().on_event(event)
        elif isinstance(event, events.MouseEvent):
            self._point(event)
        else:
            self.view.note = None
            if screen := self._press(event):
                await self.push_screen(screen, lambda _: self._draw())
            self._draw()

    @property
    def _is_covered(self) -> bool:
        return len(self.screen_stack) > 1

    def _catch_up(self) -> None:
        self._next_frame_at = time.monotonic() + _FRAME_SECONDS
        self.session.catch_up()
        self._draw()

    def _draw(self) -> None:
        if self.view.note and self.view.note.has_faded(time.monotonic()):
            self.view.note = None
        self.session.follow(self.view.selected)
        width, height = self.size
        self.canvas.show(self.parts.draw(self.session.transcript, width, height, datetime.now(UTC)))
        self.view.was_drawn(time.monotonic(), is_covered=self._is_covered)
        self.session.measure(self.parts.visible)

    def _press(self, event: events.Key) -> Screen[None] | None:
        view, transcript = self.view, self.session.transcript
        key = event.character if event.is_printable and event.character else event.key
        if view.is_filtering and key not in ("up", "down"):
            self._edit_filter(key)
        elif key in _MOVES:
            view.choose(view.index + _MOVES[key])
        elif key in ("pageup", "pagedown"):
            view.choose(view.index)
            transcript.scroll(max(transcript.height - 1, 1) * (-1 if key == "pageup" else 1))
        elif key == "escape" and (view.is_zoomed or transcript.bottom):
            view.is_zoomed, transcript.bottom = False, None
        elif key == "escape":
            view.narrow("", view.scope if view.filter else None)
        elif command := keys.BY_KEY.get(key):
            if command.check is None:
                return self._change_view(command.name)
            if why := self._why_not(command, event.time):
                if command.name in _FOLLOWED_BY_TYPING:
                    return Refusal(why)
                self._say(why, "yellow")
            elif row := view.selected:
                view.is_after_answer = command.name in (*_APPROVALS, "answer", "deny")
                return self._act(command, row)
        return None

    def _edit_filter(self, key: str) -> None:
        view = self.view
        edited = {"backspace": view.filter[:-1], "escape": "", "ctrl+u": ""}
        view.narrow(edited.get(key, view.filter + key * (len(key) == 1)), view.scope)
        view.is_filtering = key not in ("enter", "escape")

    def _change_view(self, name: str) -> Screen[None] | None:
        view, transcript = self.view, self.session.transcript
        match name:
            case "new":
                return self.actions.new()
            case "keys":
                return Pager("Keys", panels.all_keys())
            case "jobs":
                return Pager("Jobs", panels.all_jobs(view.records))
            case "filter":
                view.is_filtering = True
            case "scope":
                later = [scope for scope in view.records.scopes() if scope > (view.scope or "")]
                if not (later or view.scope):
                    self._say("No agent has a scope. `swarm run --scope` gives it one.")
                view.narrow(view.filter, later[0] if later else None)
            case "next" if (needy := view.next_in_need()) is not None:
                view.choose(needy)
            case "next":
                self._say("Nobody else needs you.")
            case "unfold":
                transcript.is_unfolded = not transcript.is_unfolded
            case "zoom":
                view.choose(view.index)
                view.is_zoomed = not view.is_zoomed
            case "quit":
                self.exit()
        return None

    def _why_not(self, command: keys.KeyAction, pressed_at: float) -> str | None:
        view = self.view
        if (row := view.selected) is None:
            return "No agent is selected."
        view.choose(view.index)
        if not view.is_steady_at(pressed_at):
            view.note_refused_key(pressed_at)
            return f"The selection has only just moved, to {row.name}. Look, then press again."
        if row.key.host in view.records.banners:
            return f"{row.name} cannot be reached until its daemon is back."
        if why := command.check and command.check(row):
            return f"{row.name} {why}"
        if command.name in _APPROVALS and not view.could_be_read_by(pressed_at):
            view.note_refused_key(pressed_at)
            return "That request has only just appeared. Read it, then press again."
        return None

    def _act(self, command: keys.KeyAction, row: Row) -> Screen[None] | None:
        if command.name in _APPROVALS and not self.parts.shows_whole_request:
            return self.actions.request(row, always=command.name == "always")
        if command.name == "attach":
            self._hand_over_terminal(row)
            return None
        act: Callable[[Row], Screen[None] | None] = getattr(self.actions, command.name)
        return act(row)

    def _hand_over_terminal(self, row: Row) -> None:
        self.session.follow(None)
        self.view.was_drawn(time.monotonic(), is_covered=True)
        with self.suspend():
            attaching.attach(row.key, self.actions.origin.env)
        self.session.catch_up()

    def _point(self, event: events.MouseEvent) -> None:
        row = self.parts.row_at(event.x, event.y)
        if isinstance(event, events.MouseDown) and row is not None:
            self.view.choose(row)
        elif isinstance(event, events.MouseScrollDown | events.MouseScrollUp):
            step = 1 if isinstance(event, events.MouseScrollDown) else -1
            if row is None:
                self.session.transcript.scroll(3 * step)
            self.view.choose(self.view.index + (0 if row is None else step))
        else:
            return
        self._draw()

    def _run_reporting_errors(self, work: Awaitable[None]) -> None:
        async def reporting() -> None:
            try:
                await work
            except SwarmError as error:
                self._say(error.message, "red")

        self.run_worker(reporting())

    def _say(self, text: str, style: str = "") -> None:
        self.view.note = Note(text, style)
        self._draw()

    def _show(self, screen: Screen[None]) -> None:
        """A page that comes late is dropped, or it would take the letters meant for a form."""
        if not (self._is_covered or self.view.is_filtering):
            self.push_screen(screen, lambda _: self._draw())
        self._draw()
