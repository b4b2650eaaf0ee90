"""Running an engine in a tmux pane: open the pane, follow it, and account for its end.

tmux plays the part of a keeper, but says less. So when a pane is gone, this module has to work out
whether its program exited, a person closed it or the server died. `ending.py` acts on that.
"""

import logging
import math
import secrets

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.running import launch_plan, older_log
from trio_swarm.agents.running.backend import Backend
from trio_swarm.agents.running.pane import ending, hooks
from trio_swarm.agents.running.pane.session import PaneSession
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system.processes import Identity
from trio_swarm.system.tmux import NoAnswerError, Pane

logger = logging.getLogger(__name__)

_FALSE_STARTS = 2


class PaneBackend(Backend):
    def __init__(self, agent: Agent, context: Context) -> None:
        super().__init__(agent, context)
        self._handle = context.pane(agent)

    async def launch(self) -> None:
        if await self.defer_launch():
            return
        agent = self.agent
        token, dead = secrets.token_hex(8), None

        async def prepare() -> None:
            nonlocal dead
            await self._handle.check()
            dead = await self._old_pane()
            await self._handle.prepare()

        def record(change: Change, plan: launch_plan.Plan) -> None:
            assert plan.tui is not None
            change.revise_seat(token=token, was_resumed=plan.setup.conversation is not None)
            hooks.open_launch(change, plan.tui, plan.setup, token)

        orders = await self.commit_launch(prepare, record)
        if orders is None:
            return
        try:
            await self._handle.start(
                token, orders, dead, has_shell=agent.ledger.is_plain_terminal(agent.spec)
            )
        except NoAnswerError as error:
            async with agent.change() as change:
                if change.launch.ending is None:
                    why = Reason(Code.TMUX_UNAVAILABLE, f"No pane could be opened. {error}")
                    change.revise_launch(ending="refused", failure=why)

    async def follow(self) -> None:
        session = PaneSession(self.agent, self.context, self._handle)
        pane = await self._look(session)
        if self.agent.survey.loaded_turns is not None and await self.check_log(
            await self._is_ahead(pane)
        ):
            return
        if pane and not pane.is_dead:
            await session.converse(pane)
        await session.read_signals()
        if end := await self._find_end(session):
            await self._conclude(end, session.quiet_since() if end.how == "exited" else None)

    async def _is_ahead(self, pane: Pane | None) -> bool:
        """Whether the pane has got further than the log, or a later launch has replaced it."""
        ledger = self.agent.ledger
        assert ledger.launch is not None
        if pane is None and ledger.launch.ending:  # It was not looked for.
            return False
        if pane is None:
            return await self.is_anything_held()
        return pane.progress > older_log.progress(ledger)

    async def _old_pane(self) -> Pane | None:
        token = self.agent.ledger.seat.token
        try:
            pane = await self._handle.look(token, None) if token else None
        except NoAnswerError as error:
            raise SwarmError(Code.TMUX_UNAVAILABLE, str(error)) from None
        return pane if pane and pane.is_dead else None

    async def _look(self, session: PaneSession) -> Pane | None:
        """Find the pane, unless it is to be ended: `stop` must work when tmux does not."""
        launch = self.agent.ledger.launch
        return None if launch is None or launch.ending else await session.look()

    async def _find_end(self, session: PaneSession) -> ending.End | None:
        """Work out how the pane ended. None if it turns out to be alive."""
        agent, handle, pane = self.agent, self._handle, await self._look(session)
        has_left_shell = pane and pane.status == 0 and agent.ledger.is_plain_terminal(agent.spec)
        if agent.survey.is_probed and not has_left_shell:
            # An engine may exit with any status on SIGTERM, and tmux closes its panes as it goes.
            await self.wait_out_shutdown()
            pane = await self._look(session)
        if self.context.closing.is_set():
            await agent.wait_until(lambda: agent.ledger.launch and agent.ledger.launch.ending)
        launch = agent.ledger.launch
        assert launch is not None
        if launch.ending:
            return ending.End("lost")
        if not handle.has_started():
            return ending.End(
                "closed" if agent.setbacks >= _FALSE_STARTS else "lost", has_run=False
            )
        if pane is not None:
            is_alive = not pane.is_dead and handle.identify(pane.pid)
            return (
                None
                if is_alive
                else ending.End("exited", pane.status, await handle.last_lines(pane))
            )
        server = launch.keeper and Identity(*launch.keeper)
        server_stayed = server and (
            handle.is_running(server) or server.pid in handle.server.ended_by_us
        )
        is_closed = agent.survey.is_probed and (server_stayed or server is None)
        return ending.End("closed" if is_closed else "lost", lines=session.last_screen.strip())

    async def _conclude(self, end: ending.End, ended_at: float | None) -> None:
        agent, launch = self.agent, self.agent.ledger.launch
        assert launch is not None
        survivors: list[int] = []
        if end.how != "exited":
            # A copy of the state folder has no pane either, and must not end the original's.
            is_orphaned = not (launch.keeper and self._handle.is_running(Identity(*launch.keeper)))
            is_ours = is_orphaned or agent.survey.is_probed
            engine = Identity(*launch.process) if launch.process and is_ours else None
            survivors = await self._handle.close(launch.token, engine)
        never_started = not (launch.ending or self._handle.has_started())
        async with agent.change() as change:
            change.backdate(ended_at)
            if survivors:
                change.notice(f"These processes could not be ended: {survivors}.")
            ending.conclude(change, end)
        state, reason = agent.ledger.state, agent.ledger.reason
        logger.info("%s: pane %s, now %s", agent.id, end.how, state)
        if reason and reason.code == Code.CREDENTIAL_REQUIRED:
            self.context.stagger.login_failed(agent.spec)
        if state == "held" and launch.ready and launch.failure:
            agent.launch_at = math.inf  # Only a prompt could tell whether the account is back.
        elif state == "held" or never_started:
            self.back_off(state)
        if agent.survey.is_probed and end.how == "lost" and not launch.ending:
            self.context.on_pane_lost(agent)
        agent.survey.mark_probed()
        agent.poke()

    async def tidy(self) -> None:
        """At rest an agent has no pane, not even the dead one that a launch would have reused."""
        if self._handle.has_files():
            await self._handle.close(self.agent.ledger.seat.token)
            self._handle.discard()
