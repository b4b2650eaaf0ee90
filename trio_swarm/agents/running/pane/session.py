"""The loop that watches a living pane, for as long as this daemon runs.

It looks at the pane when that prints, a hook fires or the agent changes. Each look commits the
hooks' signals and what `screen_rules.py` makes of the screen, and only then types or presses keys.
"""

import math
import os

import trio
from msgspec.structs import astuple

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.stored import Launch
from trio_swarm.agents.running import older_log
from trio_swarm.agents.running.pane import guests, hooks, screen_rules
from trio_swarm.agents.running.pane.handle import PaneHandle
from trio_swarm.engines.tui_base import unstyled
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.system import clock, processes
from trio_swarm.system.processes import Identity
from trio_swarm.system.tmux import NoAnswerError, Pane

# Each look runs tmux, and a spinner never stops printing.
LOOK_SECONDS = 0.4
# An engine's own files can lag behind its screen.
_LAST_LOOK_SECONDS = 1.0


class PaneSession:
    def __init__(self, agent: Agent, context: Context, handle: PaneHandle) -> None:
        self._agent = agent
        self._context = context
        self._handle = handle
        restore = context.settings.current().restore
        self._rules = screen_rules.ScreenRules(restore, trio.current_time(), handle.read)
        self._lines = LineSplitter(limits.ENGINE_LINE)
        self._position = agent.ledger.offset
        self._stirred = trio.Event()
        self._stirred_at = -math.inf
        self._trouble: SwarmError | None = None
        """Why no prompt may be typed into this pane."""
        self.last_screen = ""
        self._began = clock.now().timestamp()
        self._inherited = None if agent.survey.is_probed else agent.ledger.running
        self._signalled_at = self._printed_at = 0.0

    @property
    def _launch(self) -> Launch:
        assert self._agent.ledger.launch is not None
        return self._agent.ledger.launch

    async def look(self) -> Pane | None:
        """Ask tmux for the pane. None if it is gone, and NoAnswerError if that is unknown."""
        launch, seat = self._launch, self._agent.ledger.seat
        pane = await self._handle.look(launch.token or "", seat.pane)
        server = launch.keeper and Identity(*launch.keeper)
        if pane is None and server and self._handle.is_unreachable(server):
            self._handle.renew_socket(server)
            raise NoAnswerError("The tmux server is running, but its socket is gone.")
        self._printed_at = pane.printed_at if pane else self._printed_at
        return pane

    async def converse(self, pane: Pane) -> None:
        """Returns when the pane is dead or gone, or is to be ended."""
        if (process := self._handle.identify(pane.pid)) is None:
            return
        await self._meet(pane, process)
        async with trio.open_nursery() as nursery:
            await nursery.start(self._handle.hear_nudges, self._stir)
            nursery.start_soon(self._stir_at_exit, process)
            await self._handle.pipe(self._launch.token or "", pane)
            while self._handle.is_running(process) and not self._launch.ending:
                news, self._stirred = self._agent.next_news(), trio.Event()
                found = await self.look()
                if found is None or found.is_dead:
                    break
                await self._attend(found)
                await self._wait(news)
            nursery.cancel_scope.cancel()

    async def read_signals(self) -> bool:
        has_heard = False
        while data := self._handle.read_signals(self._position):
            self._position += len(data)
            async with self._agent.change() as change:
                given_at = hooks.hear(change, self._lines.feed(data), self._handle.read)
                change.ledger.offset = self._position - self._lines.unfinished
            self._signalled_at = given_at or self._signalled_at
            self._rules.heard(trio.current_time())
            has_heard = True
        if has_heard:
            async with self._agent.change() as change:
                change.backdate(self.quiet_since())
                hooks.catch_up(change, self._handle.read)
        return has_heard

    def quiet_since(self) -> float | None:
        """The pane's last sign of life, if a turn runs that has given none to this daemon.

        An end that no signal tells of is put at that Unix time.
        """
        running, last = self._agent.ledger.running, max(self._signalled_at, self._printed_at)
        if running and self._inherited and running.number == self._inherited.number:
            return last if 0 < last < self._began - 1 else None  # tmux counts whole seconds.
        return None

    async def _meet(self, pane: Pane, process: Identity) -> None:
        if self._launch.process is not None:
            self._trouble = _moved(self._agent, pane)
            return
        server = self._handle.identify(pane.server)
        async with self._agent.change() as change:
            change.revise_launch(process=astuple(process), keeper=server and astuple(server))
            change.revise_seat(pane=pane.id, socket=self._handle.server.socket)
            states.on(change, states.Found(pane.pid))

    async def _attend(self, pane: Pane) -> None:
        agent, token = self._agent, self._launch.token or ""
        self.last_screen = unstyled(pane.styled)
        # A signal may be of something that the screen did not yet show.
        is_fresh = not await self.read_signals()
        if not is_fresh:
            self._stir()
        was_watched, was_ready = agent.ledger.seat.is_watched, self._launch.ready
        async with agent.change() as change:
            may_type = is_fresh and not (self._context.closing.is_set() or self._trouble)
            change.backdate(quiet_since := self.quiet_since())
            # The next turn begins now, so it belongs in a commit of its own.
            action = self._decide(change, pane, may_type=may_type and quiet_since is None)
        if was_watched and self._launch.ready:
            agent.setbacks = 0
        if self._launch.ready and not (was_ready or agent.ledger.is_plain_terminal(agent.spec)):
            self._context.stagger.login_worked(agent.spec)
        if (progress := older_log.progress(agent.ledger)) != pane.progress:
            await self._handle.note_progress(token, pane, progress)  # Before anything is typed.
        if isinstance(action, screen_rules.Press):
            await self._handle.press(token, pane, action.keys)
        elif action:
            was_typed = await self._handle.type(token, pane, action.text, action.submit_keys)
            if was_typed and action.ends_turn:
                async with agent.change() as change:
                    screen_rules.delivered(change)
        if not pane.is_piped:
            await self._handle.pipe(token, pane)
        agent.trouble = self._trouble
        if not agent.survey.is_probed:
            agent.survey.mark_probed()
            agent.poke()
        await agent.checkpoint_if_due()

    def _decide(
        self, change: Change, pane: Pane, *, may_type: bool
    ) -> screen_rules.Type | screen_rules.Press | None:
        if change.is_plain_terminal:
            guests.notice_foreground(change, pane.pid, *self._handle.foreground(pane.pid))
        view = self._handle.view(pane, change.ledger.pid or pane.pid)
        wait = self._context.why_wait(self._agent)
        return self._rules.look(change, view, trio.current_time(), wait, may_type=may_type)

    async def _wait(self, news: trio.Event) -> None:
        looked_at = trio.current_time()
        last_look = self._stirred_at + _LAST_LOOK_SECONDS
        deadline = min(self._rules.deadline, last_look if last_look > looked_at else math.inf)
        with trio.move_on_at(deadline):
            async with trio.open_nursery() as nursery:

                async def on_stir() -> None:
                    await self._stirred.wait()
                    await trio.sleep_until(looked_at + LOOK_SECONDS)
                    nursery.cancel_scope.cancel()

                nursery.start_soon(on_stir)
                await news.wait()
                nursery.cancel_scope.cancel()

    def _stir(self) -> None:
        self._stirred_at = trio.current_time()
        self._stirred.set()

    async def _stir_at_exit(self, process: Identity) -> None:
        await self._handle.wait_for_exit(process)
        self._agent.poke()


def _moved(agent: Agent, pane: Pane) -> SwarmError | None:
    """A pane's hooks write to the path that the state folder had at its launch."""
    launched_in = processes.owner_of(pane.pid) or ""
    if launched_in == agent.store.folder or os.path.basename(launched_in) != agent.id:
        return None
    if agent.ledger.is_plain_terminal(agent.spec) or os.path.isdir(launched_in):
        return None  # It has no hooks, or both paths lead to the folder.
    moved = f"The state folder was moved, and this pane reports to {launched_in}, so prompts wait."
    cure = "Move it back, or run `swarm daemon stop --agents` and `swarm daemon start`."
    return SwarmError(Code.SYSTEM_ERROR, f"{moved} {cure}")
