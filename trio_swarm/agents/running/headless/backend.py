"""Running an engine under a keeper: start the keeper, follow it, and account for its end.

Following begins by finding the keeper, whether this daemon started it or an earlier one did. Once
it is gone, the rest of its output is read and whatever the engine left running is ended.
"""

import logging
import math

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import recorder
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.running import launch_plan, older_log
from trio_swarm.agents.running.backend import Backend
from trio_swarm.agents.running.headless import ending
from trio_swarm.agents.running.headless.session import KeeperSession
from trio_swarm.keeper.link import Greeting, Link
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock, files, processes

logger = logging.getLogger(__name__)

_PROBES_BEFORE_COMPLAINT = 6
_REFUSALS = 3
# One launch that dies by a signal may be a shutdown. So many in a row are not.
_LAUNCHES_CUT_SHORT = 3


class HeadlessBackend(Backend):
    def __init__(self, agent: Agent, context: Context) -> None:
        super().__init__(agent, context)
        self._keeper = context.keeper(agent)

    async def launch(self) -> None:
        if await self.defer_launch():
            return

        async def prepare() -> None:
            store = self.agent.store
            if store.has_had_keeper:
                self._keeper.discard()
                # A spool that came back after a power cut would be read as the new launch's.
                await trio.to_thread.run_sync(files.sync, store.folder)
            store.has_had_keeper = True

        def record(change: Change, plan: launch_plan.Plan) -> None:
            assert plan.engine.dialogue is not None
            change.revise_seat(is_watched=False)
            recorder.open_launch(change, plan.engine.dialogue, plan.setup)

        if orders := await self.commit_launch(prepare, record):
            await self._keeper.start(orders)

    async def follow(self) -> None:
        agent = self.agent
        session = KeeperSession(agent, self.context, self._keeper)
        link = await self._find_keeper()
        if agent.survey.loaded_turns is not None and await self._is_ahead_of_log(link):
            return
        if link:
            await session.converse(link)
            if self._keeper.is_running():
                return  # It is still exiting, or only the link broke. Look again.
        agent.lifecycle.leaving()
        while await session.read_output():
            pass
        await session.read_unfinished_line()
        await self._conclude()

    async def _is_ahead_of_log(self, link: Link | None) -> bool:
        """Whether the keeper has got further than the log. If so, give its launch up."""
        ledger, keeper = self.agent.ledger, self._keeper
        assert ledger.launch is not None
        greeting = link.greeting if link else keeper.last_greeting()
        if greeting and older_log.is_behind_keeper(
            ledger.launch, greeting.keeper, greeting.accepted
        ):
            spares_queue = False
        elif link is None:
            return await self.check_log(await self.is_anything_held())
        elif not (spares_queue := self._has_lost_output(link.greeting)):
            return await self.check_log(False)
        if link:
            await link.close()
        return await self.check_log(True, spares_queue=spares_queue)

    def _has_lost_output(self, greeting: Greeting) -> bool:
        offset, spooled = self.agent.ledger.offset, greeting.spooled
        return spooled is not None and (
            greeting.cut or not self._keeper.has_output(offset, spooled)
        )

    async def _find_keeper(self) -> Link | None:
        """Connect to the keeper, for as long as that takes. None if it is gone or out of reach."""
        agent, probes = self.agent, 0
        while self._keeper.is_running():
            if link := await self._keeper.connect():
                return link
            probes += 1
            if (
                agent.survey.loaded_turns is not None
                and probes == self._keeper.refusals > _REFUSALS
            ):
                return None  # A copy of its socket has taken the place of the one it listens on.
            if probes >= _PROBES_BEFORE_COMPLAINT:
                cure = f"`swarm stop {agent.spec.name}` ends it."
                silent = f"Its keeper is running but does not answer. {cure}"
                agent.trouble = SwarmError(Code.KEEPER_UNREACHABLE, silent)
            if probes > 1 and agent.ledger.launch and agent.ledger.launch.ending:
                await self._keeper.sweep(None, keeper_too=True)
            with trio.move_on_after(clock.backoff(probes, 0.005, 5)):
                await agent.next_news().wait()
        return None

    async def _conclude(self) -> None:
        agent, launch, end = self.agent, self.agent.ledger.launch, self._keeper.exit()
        assert launch is not None
        # The lock is the keeper's, so a free one with no exit record is also what a copy of the
        # state folder shows. The engine's identity is used only if its keeper has really gone.
        is_orphaned = launch.keeper is None or not _is_running(launch.keeper)
        engine = processes.Identity(*launch.process) if launch.process and is_orphaned else None
        is_ours = is_orphaned or agent.survey.is_probed  # It may be in its last instant.
        survivors = await self._keeper.sweep(engine, self._session() if is_ours else None)
        if agent.survey.is_probed and ending.came_from_outside(launch, end):
            await self.wait_out_shutdown()
        restore = self.context.settings.current().restore
        async with agent.change() as change:
            change.backdate(end.time if end and not agent.survey.is_probed else None)
            if survivors:
                change.notice(f"These processes could not be ended: {survivors}.")
            ending.conclude(
                change,
                end,
                continue_interrupted=restore.continue_interrupted,
                is_last_try=agent.setbacks >= _LAUNCHES_CUT_SHORT - 1,
            )
        logger.info(
            "%s: engine ended (%s), now %s", agent.id, end and end.cause, agent.ledger.state
        )
        is_held = agent.ledger.state == "held" and not agent.ledger.is_rationed
        if launch.failure and launch.failure.code == Code.CREDENTIAL_REQUIRED and not launch.ready:
            self.context.stagger.login_failed(agent.spec)
        lacks_program = launch.failure and launch.failure.code == Code.ENGINE_NOT_FOUND
        if is_held and launch.ready and not lacks_program:
            agent.launch_at = math.inf  # Only a prompt could tell whether the account is back.
        elif is_held or (launch.ending is None and agent.survey.is_probed):
            self.back_off(agent.ledger.state)
        agent.lifecycle.gone()
        agent.survey.mark_probed()
        agent.poke()
        self._keeper.discard()

    def _session(self) -> processes.Session | None:
        """The session that the launch's keeper led, which holds what its engine abandoned."""
        ledger = self.agent.ledger
        if ledger.launch is None or ledger.launch.keeper is None:
            return None
        alive_at = self._keeper.last_alive(ledger.offset)
        if ledger.running:  # A turn is started only on a keeper that answers.
            alive_at = max(alive_at, ledger.running.started_at.timestamp())
        return processes.session_led_by(processes.Identity(*ledger.launch.keeper), alive_at)


def _is_running(process: tuple[str, int, int]) -> bool:
    return processes.is_running(processes.Identity(*process))
