"""One daemon's agents: loading them, finding one, and giving each a task when it needs one.

Every commit passes through `publish`. That is how the other parts of the daemon hear of it, and
how a sleeping agent, which has no task, gets one again.
"""

import logging
import os
from collections import defaultdict

import trio

from trio_swarm.agents import creation, naming
from trio_swarm.agents.agent import Agent, Listener
from trio_swarm.agents.archive import Archive
from trio_swarm.agents.context import Context
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.core.survey_progress import SurveyProgress
from trio_swarm.agents.running.task import AgentTask, needs_task
from trio_swarm.agents.storage import opening
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.protocol.records import Problem
from trio_swarm.system import files
from trio_swarm.system.former_names import FormerNames

logger = logging.getLogger(__name__)


class Roster:
    def __init__(self, context: Context, nursery: trio.Nursery) -> None:
        self.context = context
        self.agents: dict[str, Agent] = {}
        """By id, oldest first."""
        self.names: dict[str, Agent] = {}
        self.unreadable: dict[str, Problem] = {}
        self.archive = Archive(context.places.archive)
        self.former_names = FormerNames(os.path.join(context.places.state, "former-agent-names"))
        self.naming = trio.Lock()
        """Held from choosing a name, a key or a conversation until it is on disk."""
        self._nursery = nursery
        self._tasks: dict[str, trio.CancelScope] = {}
        self._listeners: dict[str | None, set[Listener]] = defaultdict(set)

    def load(self) -> None:
        folder, loaded = self.context.places.agents, []
        os.makedirs(folder, 0o700, exist_ok=True)
        creation.discard_unfinished(self.context.places)
        for name in set(os.listdir(folder)) - self.agents.keys():
            store = Store(os.path.join(folder, name))
            try:
                if not opening.is_leftover(store):
                    spec, ledger = opening.open_agent(store)
                    if ledger.is_archived:  # The last daemon died before it had moved it.
                        self.archive.take_in(store)
                    else:
                        loaded.append((spec, ledger, store))
                elif os.path.isdir(store.folder) and naming.is_id(name):
                    logger.info("%s: finishing a removal or a spawn that was cut short", name)
                    store.delete()
            except Exception as error:  # One bad record never ends the pass.
                self._set_aside(name, error)
        for spec, ledger, store in sorted(loaded, key=lambda found: found[0].position):
            self.add(spec, ledger, store).survey = SurveyProgress.of_loaded(spec, ledger)

    def add(self, spec: Spec, ledger: Ledger, store: Store) -> Agent:
        context = self.context
        agent = Agent(
            spec,
            ledger,
            store,
            self.publish,
            context.before_commit,
            context.rules_of,
            context.add_points,
        )
        self.agents[spec.id] = agent
        self.names[spec.name] = agent
        return agent

    def forget(self, agent: Agent) -> None:
        del self.agents[agent.id]
        if self.names.get(agent.spec.name) is agent:  # A repaired record may bring a namesake.
            del self.names[agent.spec.name]

    def find(self, word: str, *, whole: bool = False) -> Agent:
        """The agent with this name or id or, unless it must be `whole`, with this start of one."""
        if agent := self.agents.get(word) or self.names.get(word):
            agent.check_exists()
            return agent
        if name := self.find_unreadable(word):
            raise SwarmError(self.unreadable[name].code, self.unreadable[name].detail)
        matches = [
            agent
            for agent in self.agents.values()
            if agent.id.startswith(word) or agent.spec.name.startswith(word)
        ]
        names = ", ".join(agent.spec.name for agent in matches[:10])
        names += f" and {len(matches) - 10} more" if len(matches) > 10 else ""
        missing = f"There is no agent {word!r}"
        if not matches:
            hint = suggestion(word, list(self.names)) or " `swarm ls` lists them."
            raise SwarmError(Code.AGENT_NOT_FOUND, f"{missing}.{hint}")
        if word in self.former_names:
            gone = f"{missing} any more. If you mean another, give its whole name: {names}."
            raise SwarmError(Code.AGENT_NOT_FOUND, gone)
        if len(matches) > 1:
            raise SwarmError(Code.AMBIGUOUS_AGENT, f"{word!r} could be {names}.")
        if whole:
            cure = f"This cannot be taken back, so it needs the whole name: {names}."
            raise SwarmError(Code.AGENT_NOT_FOUND, f"{missing}. {cure}")
        return self.find(matches[0].id)

    def leaving(self, word: str) -> Agent | None:
        """The agent with exactly this name or id, if it is being removed or archived."""
        agent = self.agents.get(word) or self.names.get(word)
        return agent if agent and agent.is_removed else None

    async def find_archived(self, word: str) -> Agent | None:
        """The archived agent with exactly this name or id, unless another has it now.

        If the one that has it is being removed, that is first seen to its end. Until then nobody
        knows whether it will be in the archive, gone, or after a failure still here.
        """
        if leaving := self.leaving(word):
            await leaving.wait_out_removal()
        is_taken = word in self.agents or word in self.names
        return None if is_taken or word not in self.former_names else await self.archive.find(word)

    async def find_anywhere(self, word: str) -> Agent:
        return await self.find_archived(word) or self.find(word)

    def find_unreadable(self, word: str) -> str | None:
        """By its id, or by the name that this was made from."""
        matches = [id_ for id_ in self.unreadable if word in (id_, id_.rpartition("-")[0])]
        return word if word in matches else matches[0] if len(matches) == 1 else None

    def problems(self) -> list[Problem]:
        troubles = ((agent.id, agent.trouble) for agent in self.agents.values())
        return [
            *self.unreadable.values(),
            *(Problem(error.code, error.message, agent) for agent, error in troubles if error),
            *(_damage(agent) for agent in self.agents.values() if agent.store.log.has_damage),
        ]

    def listen(self, agent: str | None, listener: Listener) -> None:
        """Hear one agent's commits, or with None everyone's."""
        self._listeners[agent].add(listener)

    def stop_listening(self, agent: str | None, listener: Listener) -> None:
        self._listeners[agent].discard(listener)
        if not self._listeners[agent]:
            del self._listeners[agent]

    def publish(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        for listener in [*self._listeners.get(agent.id, ()), *self._listeners.get(None, ())]:
            try:
                listener(agent, logged, lines)
            except Exception:  # The commit stands, so whoever made it must not be told otherwise.
                logger.exception("%s: a listener failed", agent.id)
        self.wake(agent)

    def wake(self, agent: Agent) -> None:
        """Have the agent look again at what it should do, in a new task if it needs one."""
        agent.poke()
        if agent.id not in self._tasks and needs_task(agent, self.context):
            self._tasks[agent.id] = trio.CancelScope()
            self._nursery.start_soon(self._run, agent, name=f"agent {agent.id}")

    async def end_task(self, agent: Agent) -> None:
        while scope := self._tasks.get(agent.id):
            scope.cancel()
            await agent.next_news().wait()

    async def _run(self, agent: Agent) -> None:
        try:
            with self._tasks[agent.id]:
                await AgentTask(agent, self.context).run()
        finally:
            del self._tasks[agent.id]
            agent.poke()

    def _set_aside(self, name: str, error: Exception) -> None:
        folder = os.path.join(self.context.places.agents, name)
        if isinstance(error, OSError):
            error = SwarmError(Code.DAMAGED_RECORD, files.explain(error, folder).message)
        elif not isinstance(error, SwarmError):
            error = SwarmError(Code.DAMAGED_RECORD, f"{folder} is damaged: {error!r}.")
        logger.error("%s was not loaded: %s", name, error)
        self.unreadable[name] = Problem(error.code, f"{error} It is left untouched.", name)


def _damage(agent: Agent) -> Problem:
    where = f"some lines cannot be read. `swarm logs {agent.spec.name}` shows the rest"
    return Problem(Code.DAMAGED_RECORD, agent.store.log.damaged(where).message, agent.id)
