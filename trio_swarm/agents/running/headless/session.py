"""The loop that serves a running keeper, for as long as this daemon is connected to it.

Each round commits the engine's new output, decides what the engine should do next, and gives the
keeper the input frames that the log has and it lacks. Then it sleeps until there is news or a
deadline. Nothing is sent that is not in the log, so a crash at any point repeats nothing.
"""

import math

import trio
from msgspec.structs import astuple

from trio_swarm.agents.agent import CHECKPOINT_BYTES, Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import recorder, scheduling, states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.lifecycle import Stage
from trio_swarm.agents.core.stored import Launch
from trio_swarm.agents.running import sandboxing
from trio_swarm.agents.running.pane.handle import read_some
from trio_swarm.keeper import program
from trio_swarm.keeper.handle import KeeperHandle
from trio_swarm.keeper.link import Link
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.protocol.records import Reason
from trio_swarm.system import processes

CANCEL_SECONDS = 10.0
# The keeper's own escalation, for the engine and then for what it left, and some slack.
END_SECONDS = 3 * program.POLITE_SECONDS + 1
_CATCH_UP_BYTES = 4 * limits.MIB


class KeeperSession:
    def __init__(self, agent: Agent, context: Context, keeper: KeeperHandle) -> None:
        self._agent = agent
        self._context = context
        self._keeper = keeper
        self._graces = context.settings.current().lifecycle
        self._lines = LineSplitter(limits.ENGINE_LINE)
        self._position = self._released = agent.ledger.offset
        self._written_at: float | None = None
        self._seen = -math.inf
        self._told_idle: tuple[int, int] | None = None
        self._ready_by = trio.current_time() + self._graces.start_timeout
        self._cancelled_by = self._ended_by = self._waits_until = math.inf
        self._cancelled_turn = 0
        self._has_moved = False
        """Whether the engine was launched when the state folder had another path."""

    @property
    def _launch(self) -> Launch:
        assert self._agent.ledger.launch is not None
        return self._agent.ledger.launch

    async def converse(self, link: Link) -> None:
        """Returns when the keeper closes the link."""
        agent, start = self._agent, self._position
        stall: SwarmError | None = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(link.run, agent.poke)
            await self._meet(link)
            while not link.closed:
                news = agent.next_news()
                has_more = await self.read_output()
                await self._steer(link)
                await self._supply(link)
                stall = (stall or self._keeper.why_stalled()) if link.is_stalled else None
                agent.trouble = stall
                # A flood never leaves the spool empty.
                is_caught_up = not has_more or self._position - start > _CATCH_UP_BYTES
                if is_caught_up and not (agent.survey.is_probed or link.ending):
                    agent.survey.mark_probed()
                    agent.poke()
                if trio.current_time() >= self._ended_by:
                    await self._keeper.sweep(None, keeper_too=True)
                if not has_more:
                    with trio.move_on_at(self._deadline()):
                        await news.wait()

    async def read_output(self) -> bool:
        """Commit the next stretch of the spool. False if there was none."""
        if not (data := self._keeper.read(self._position)):
            return False
        self._written_at, end = self._keeper.stretch_at(self._position)
        data = data[: end and end - self._position]
        self._position += len(data)
        await self._commit(self._lines.feed(data))
        return True

    async def read_unfinished_line(self) -> None:
        """The last words of an engine that has ended may lack their newline."""
        if self._lines.unfinished:
            await self._commit([self._lines.finish()])

    async def _commit(self, lines: list[bytes | None]) -> None:
        agent = self._agent
        if not lines:
            await trio.lowlevel.checkpoint()
            return
        async with agent.change() as change:
            before = agent.ledger
            change.backdate(self._written_at)
            recorder.read(change, lines, read_some)
            recorder.answer_unasked(change)  # In this commit, so that nobody is called for it.
            change.ledger.offset = self._position - self._lines.unfinished
        if before.running and not agent.ledger.running:
            agent.setbacks = 0
            if not agent.ledger.background:  # A background task may not have its answer yet.
                agent.store.secret_answers.forget()
            self._note_login(before.running.number)
        if before.background and not agent.ledger.background:
            agent.lifecycle.background_ended(trio.current_time())

    def _note_login(self, ended: int) -> None:
        """Only a turn shows whether some engines are logged in."""
        agent, stagger = self._agent, self._context.stagger
        if agent.ledger.outcome == "done":
            stagger.login_worked(agent.spec)
        elif (error := agent.store.ended(ended).error) and error.code == Code.CREDENTIAL_REQUIRED:
            stagger.login_failed(agent.spec)

    async def _meet(self, link: Link) -> None:
        agent = self._agent
        agent.lifecycle.gone()
        agent.lifecycle.set_activity(agent.ledger.needs_engine, trio.current_time())
        if self._launch.ready:
            agent.lifecycle.adopted(trio.current_time(), self._graces)
        if self._launch.keeper is not None:
            launched_in = processes.owner_of(link.greeting.keeper)
            self._has_moved = launched_in not in (None, agent.store.folder)
        else:
            keeper, engine = map(processes.identify, (link.greeting.keeper, link.greeting.engine))
            async with agent.change() as change:
                change.revise_launch(
                    keeper=keeper and astuple(keeper), process=engine and astuple(engine)
                )
                states.on(change, states.Found(link.greeting.engine or None))

    async def _steer(self, link: Link) -> None:
        agent = self._agent
        # Or a daemon that died between starting a turn and sending it would lose the engine.
        if self._told_idle and agent.ledger.queue:
            await link.call_off_idle(self._told_idle[0])
            self._told_idle = None
        async with agent.change() as change:
            is_just_queued = self._told_idle and change.ledger.queue
            if change.launch.ending is None and not (link.ending or is_just_queued):
                self._decide(change)
        if self._launch.ending or link.ending:
            agent.lifecycle.leaving()
        if self._launch.ending and self._ended_by == math.inf:
            await self._keeper.note_descendants()
            self._ended_by = trio.current_time() + END_SECONDS
            link.end()

    def _decide(self, change: Change) -> None:
        ledger, launch, now = change.ledger, change.launch, trio.current_time()
        lifecycle = self._agent.lifecycle
        waits_until, self._waits_until = self._waits_until, math.inf
        if not launch.ready:
            if now >= self._ready_by:
                silent = f"The engine did not answer within {self._graces.start_timeout:g} s."
                why = launch.failure or Reason(Code.START_TIMEOUT, silent)
                change.revise_launch(ending="refused", failure=why)
            return
        lifecycle.ready(now, can_sleep=launch.resumable)
        recorder.answer_unasked(change)
        if ledger.running and launch.cancelling:
            self._enforce_cancel(change, ledger.running.number)
            return
        if self._context.closing.is_set() and ledger.queue:
            return
        recorder.offer_steers(change)
        wait = self._context.why_wait(self._agent)
        version = sandboxing.version_of_settings(change.spec, self._context.settings)
        step = scheduling.next_step_in(
            change, wait, has_moved=self._has_moved, sandbox_settings=version
        )
        match step:
            case scheduling.StartTurn(number):
                recorder.start_turn(change, number)
                recorder.offer_steers(change)
            case scheduling.Relaunch():
                scheduling.relaunch(change, step)
            case scheduling.Wait() if launch.resumable and not (
                ledger.background or ledger.wakeups
            ):
                self._waits_until = min(waits_until, now + self._graces.idle_linger)
                if ledger.is_rationed or now >= self._waits_until:
                    change.revise_launch(ending="retire")  # It may be hours.
            case scheduling.Rest() if lifecycle.retire_if_due(now, self._graces):
                change.revise_launch(ending="retire")

    def _enforce_cancel(self, change: Change, turn: int) -> None:
        now = trio.current_time()
        if self._cancelled_turn != turn:
            self._cancelled_turn, self._cancelled_by = turn, now + CANCEL_SECONDS
        if now >= self._cancelled_by:
            change.notice(f"The engine ignored the cancel for {CANCEL_SECONDS:g} s. Ending it.")
            change.revise_launch(ending="unresponsive")

    async def _supply(self, link: Link) -> None:
        """Give the keeper the frames it lacks, and word of what it may forget."""
        agent, store = self._agent, self._agent.store
        if link.delivered < self._launch.frames and not link.ending:
            for frame in store.log.frames_after(link.delivered, self._launch.frames):
                link.send_input(store.images.fill_in(store.secret_answers.fill_in(frame)))
        if self._position - self._seen >= program.SEGMENT:
            self._seen = self._position
            link.seen(self._position)
        is_idle = self._launch.resumable and not agent.ledger.needs_engine
        if is_idle and self._told_idle != (self._position, link.delivered):
            self._told_idle = (self._position, link.delivered)
            self._graces = self._context.settings.current().lifecycle
            link.idle(self._position, self._graces.orphan_grace)
        offset = agent.ledger.offset
        unreleased = offset - self._released
        if (
            unreleased >= (program.SEGMENT if is_idle else CHECKPOINT_BYTES)
            and await agent.checkpoint()
        ):
            self._released = offset
            link.release(offset)
        await agent.checkpoint_if_due()

    def _deadline(self) -> float:
        if self._agent.lifecycle.stage is Stage.RETIRING:
            return self._ended_by
        if not self._launch.ready:
            return self._ready_by
        if self._launch.cancelling:
            return self._cancelled_by
        return min(self._agent.lifecycle.deadline(self._graces), self._waits_until)
