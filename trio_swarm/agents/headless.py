"""The task of an awake headless agent: launch an engine, follow it, account for its end.

It keeps nothing that the log does not. So it begins the same way after a launch, after an error
and in a new daemon: by looking for the keeper that the ledger speaks of.
"""

import logging
import math

import trio

from trio_swarm.agents import aftermath, dialogue, launching
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.session import Session
from trio_swarm.keeper.link import Link
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, State
from trio_swarm.system import clock, files, processes

logger = logging.getLogger(__name__)

# A shutdown signals engines and the daemon in any order. This is the daemon's time to get its own.
SHUTDOWN_SECONDS = 3.0
_PROBES_BEFORE_COMPLAINT = 6
# One launch that dies by a signal may be a shutdown. So many in a row are not.
_LAUNCHES_CUT_SHORT = 3


def needs_task(agent: Agent, context: Context) -> bool:
    if agent.is_removed:
        return False
    may_launch = agent.is_surveyed and not context.is_closing
    return agent.ledger.launch is not None or (may_launch and agent.ledger.state == "starting")


class Headless:
    def __init__(self, agent: Agent, context: Context) -> None:
        self._agent = agent
        self._context = context
        self._keeper = context.keeper(agent)

    async def run(self) -> None:
        """Returns when the agent is at rest. No error leaves it."""
        agent, errors = self._agent, 0
        while not agent.is_removed:
            try:
                if not await self._step():
                    return
                agent.trouble, errors = None, 0
            except Exception as error:
                errors += 1
                self._note(error)
                with trio.move_on_after(clock.backoff(errors, 0.25, 5)):
                    await agent.next_news().wait()

    async def _step(self) -> bool:
        agent = self._agent
        if agent.ledger.launch is not None:
            await self._follow()
        elif self._wants_launch():
            await self._launch_when_due()
        else:
            if agent.store.checkpointed < agent.store.log.size:
                await agent.checkpoint()
            return needs_task(agent, self._context)
        return True

    def _wants_launch(self) -> bool:
        agent, reason = self._agent, self._agent.ledger.reason
        if agent.ledger.state == "held" and agent.is_surveyed and not self._context.is_closing:
            return reason is not None and reason.code in aftermath.RETRIED_HOLDS
        return needs_task(agent, self._context)

    async def _launch_when_due(self) -> None:
        agent, context = self._agent, self._context
        if trio.current_time() < agent.launch_at:
            with trio.move_on_at(agent.launch_at):
                await agent.next_news().wait()
            return
        settings, folder = context.settings.current(), agent.store.folder
        self._keeper.discard()
        # A spool that came back after a power cut would be read as the new launch's.
        await trio.to_thread.run_sync(files.sync, folder)
        key: str | SwarmError | None
        try:
            key = await launching.read_key(agent.spec, agent.store.env(), settings)
        except SwarmError as error:
            key = error
        async with agent.change() as change:
            if not self._wants_launch() or change.ledger.state == "stopped":
                return
            try:
                if isinstance(key, SwarmError):
                    raise key
                conversation, env = change.ledger.conversation, agent.store.env()
                plan = launching.plan(change.spec, conversation, env, settings, folder, key)
                orders = launching.write_orders(change.spec, plan, context.places, folder)
            except SwarmError as error:
                aftermath.cannot_launch(change, Reason(error.code, error.message))
                self._back_off(change.ledger.state)
                return
            change.set_state("starting")
            dialogue.open_launch(change, plan.engine.dialogue, plan.setup)
        await self._keeper.start(orders)

    async def _follow(self) -> None:
        agent = self._agent
        session = Session(agent, self._context, self._keeper)
        if link := await self._find_keeper():
            await session.converse(link)
            if self._keeper.is_running():
                return  # It is still exiting, or only the link broke. Look again.
        agent.lifecycle.leaving()
        while await session.read_output():
            pass
        await session.read_unfinished_line()
        await self._conclude()

    async def _find_keeper(self) -> Link | None:
        """None only when it is gone. One that holds its lock and says nothing is asked again."""
        agent, probes = self._agent, 0
        while self._keeper.is_running():
            if link := await self._keeper.connect():
                return link
            probes += 1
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
        agent, launch, end = self._agent, self._agent.ledger.launch, self._keeper.exit()
        assert launch is not None
        # The lock is the keeper's, so a free one with no exit record is also what a copy of the
        # state folder shows. The engine's identity is used only if its keeper has really gone.
        is_orphaned = launch.keeper is None or not _is_running(launch.keeper)
        engine = processes.Identity(*launch.process) if launch.process and is_orphaned else None
        survivors = await self._keeper.sweep(engine)
        if agent.is_probed and aftermath.came_from_outside(launch, end):
            with trio.move_on_after(SHUTDOWN_SECONDS):
                await agent.wait_until(lambda: agent.ledger.launch and agent.ledger.launch.ending)
        restore = self._context.settings.current().restore
        async with agent.change() as change:
            if survivors:
                change.notice(f"These processes could not be ended: {survivors}.")
            aftermath.conclude(
                change,
                end,
                continue_interrupted=restore.continue_interrupted,
                is_last_try=agent.setbacks >= _LAUNCHES_CUT_SHORT - 1,
            )
        logger.info(
            "%s: engine ended (%s), now %s", agent.id, end and end.cause, agent.ledger.state
        )
        if agent.ledger.state == "held" and launch.ready:
            agent.launch_at = math.inf  # Only a prompt could tell whether the account is back.
        elif agent.ledger.state == "held" or (launch.ending is None and agent.is_probed):
            self._back_off(agent.ledger.state)
        agent.lifecycle.gone()
        agent.is_probed = True
        agent.poke()
        self._keeper.discard()

    def _back_off(self, state: State) -> None:
        """A first crash is retried at once, then after 1 s, doubling. A hold starts at 5 s."""
        agent = self._agent
        agent.setbacks += 1
        if state == "held":
            agent.launch_at = trio.current_time() + clock.backoff(agent.setbacks, 5, 300)
        elif agent.setbacks > 1:
            agent.launch_at = trio.current_time() + clock.backoff(agent.setbacks - 1, 1, 60)

    def _note(self, error: Exception) -> None:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, OSError):
            trouble = files.explain(error, self._agent.store.folder)
        elif isinstance(error, SwarmError):
            trouble = error
        else:
            trouble = SwarmError(Code.INTERNAL_ERROR, f"{error!r}. See {self._context.places.log}.")
        if self._agent.trouble is None or self._agent.trouble.code != trouble.code:
            logger.error("%s: %s", self._agent.id, trouble, exc_info=error)
        self._agent.trouble = trouble


def _is_running(process: tuple[str, int, int]) -> bool:
    return processes.is_running(processes.Identity(*process))
