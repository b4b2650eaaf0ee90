"""What the two ways of running an engine, headless and in a pane, have in common.

A backend launches an engine and follows it to its end. The launch is on disk before any process
starts, so there is never an engine that the next daemon does not know to look for.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import conversations, states
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.rules import Rules
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running import (
    launch_environment,
    launch_plan,
    mcp_servers,
    older_log,
    sandboxing,
)
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, State
from trio_swarm.system import clock, open_files

logger = logging.getLogger(__name__)

# A shutdown signals engines and the daemon in any order. This is the daemon's time to get its own.
SHUTDOWN_SECONDS = 3.0
_HALTED = Reason(
    Code.CREDENTIAL_REQUIRED,
    "Not launched yet: the engines restored before it could not log in. "
    "It goes on once one of them has, or when it is resumed.",
)


class Backend:
    def __init__(self, agent: Agent, context: Context) -> None:
        self.agent = agent
        self.context = context
        self._has_slot = False

    async def launch(self) -> None:
        """Record a launch and start it, or record why not."""
        raise NotImplementedError

    async def follow(self) -> None:
        """Find the ledger's launch, and stay with it. Called again for as long as there is one."""
        raise NotImplementedError

    async def tidy(self) -> None:
        """Clear away what is left when the agent is at rest, or has moved to the other backend."""

    async def is_anything_held(self) -> bool:
        return await self.context.keeper(self.agent).is_anything_held()

    async def check_log(self, is_behind: bool, *, spares_queue: bool = False) -> bool:
        """Act on the finding whether the log that was loaded `is_behind`, and return it."""
        agent = self.agent
        if is_behind:
            logger.warning("%s: its log is older than its engine, which is ended", agent.id)
            # First, since ending the engine takes the evidence away.
            async with agent.change() as change:
                older_log.give_up_launch(
                    change, 0 if spares_queue else agent.survey.loaded_turns or 0
                )
            agent.survey.loaded_turns = 0
            await self.context.pane(agent).close_any()
            keeper = self.context.keeper(agent)
            await keeper.sweep(None, keeper_too=True)
            keeper.discard()
            agent.lifecycle.gone()
            agent.survey.mark_probed()
            agent.poke()
        agent.survey.mark_log_checked()
        return is_behind

    async def defer_launch(self) -> bool:
        """Whether a restored engine has to wait, for its slot or for its login to work."""
        agent, stagger, ledger = self.agent, self.context.stagger, self.agent.ledger
        is_first_try = ledger.seat.is_watched and ledger.state == "starting" and not agent.setbacks
        if is_first_try and not self._has_slot:
            self._has_slot, agent.launch_at = True, stagger.take_slot()
            return True
        self._has_slot = False
        was_halted = ledger.reason is not None and ledger.reason.detail.startswith(_HALTED.detail)
        if not ((is_first_try or was_halted) and stagger.is_halted(agent.spec)):
            return False
        async with agent.change() as change:
            is_resumed = not change.seat.is_watched
            if self.context.wants_launch(agent) and not is_resumed:
                states.on(change, states.CannotLaunch(_HALTED))
                self.back_off("held")
        return True

    async def commit_launch(
        self,
        prepare: Callable[[], Awaitable[None]],
        record: Callable[[Change, launch_plan.Plan], None],
    ) -> bytes | None:
        """Plan a launch and commit it. Returns the orders to start it with, or None for none."""
        agent, settings, before = self.agent, self.context.settings.current(), self.agent.spec
        open_files.check_spare_files(open_files.SPARE_FOR_A_LAUNCH)
        folder, refusal, key = agent.store.folder, None, None
        try:
            await prepare()
            spec = launch_plan.as_launched(before, agent.ledger)
            key = await launch_plan.read_key(spec, env := agent.store.env(), settings)
            version = sandboxing.version_of_settings(spec, self.context.settings)
            servers = mcp_servers.choose(spec, agent.store.mcp_launchers, env)
            surroundings = replace(await self._surroundings(spec, env), mcp_servers=servers.scripts)
        except SwarmError as error:
            refusal = error
        async with agent.change() as change:
            if (
                not self.context.wants_launch(agent)
                or change.ledger.state == "stopped"
                or change.spec != before
                or change.ledger.handover.is_due
            ):
                return None
            try:
                if refusal is not None:
                    raise refusal
                if env != agent.store.env():  # It has been refreshed meanwhile.
                    return None
                conversation = conversations.choose_for_launch(change)
                is_moved = change.ledger.handover.has_changed_account
                plan = launch_plan.plan(
                    spec,
                    conversation,
                    surroundings,
                    settings,
                    folder,
                    key,
                    has_changed_account=is_moved,
                )
                orders = launch_plan.write_orders(spec, plan, self.context.places, folder)
            except SwarmError as error:
                # Without its key, a pane would come up on the default login and bill that.
                is_lasting = spec.terminal and error.code == Code.CREDENTIAL_REQUIRED
                why = Reason(error.code, error.message)
                states.on(change, states.CannotLaunch(why, is_lasting))
                self.back_off(change.ledger.state)
                return None
            states.on(change, states.Launched())
            record(change, plan)
            for notice in servers.notices:
                change.notice(notice)
            told = Rules(tuple(plan.setup.allow), tuple(plan.setup.deny))
            rules = told.for_engine(in_pane=spec.terminal)
            change.revise_launch(
                permissions=spec.permissions,
                rules=rules,
                sandbox_settings=version,
                mcp_servers=spec.mcp_servers,
            )
        return orders

    async def _surroundings(self, spec: Spec, env: dict[str, str]) -> launch_plan.Surroundings:
        found = await self.context.surroundings(self.agent, env)
        if not spec.sandbox:
            return found
        launch_plan.check_folder(spec.cwd)
        folder, settings = self.agent.store.folder, self.context.settings.current()
        inside = launch_environment.for_sandbox(spec, found.env, settings)
        path = launch_plan.profile_of(spec, settings).env.get("PATH", inside.get("PATH", ""))
        sandbox = await sandboxing.plan(spec, folder, found.own_folder, env, path, settings)
        return replace(found, env=inside, sandbox=sandbox)

    async def wait_out_shutdown(self) -> None:
        agent = self.agent
        with trio.move_on_after(SHUTDOWN_SECONDS):
            await agent.wait_until(lambda: agent.ledger.launch and agent.ledger.launch.ending)

    def back_off(self, state: State) -> None:
        """Put off the next launch: by 0, 1, 2, 4… s after a crash, and from 5 s for a hold."""
        agent = self.agent
        agent.setbacks += 1
        if state == "held":
            agent.launch_at = trio.current_time() + clock.backoff(agent.setbacks, 5, 300)
        elif agent.setbacks > 1:
            agent.launch_at = trio.current_time() + clock.backoff(agent.setbacks - 1, 1, 60)
