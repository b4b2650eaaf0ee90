"""The archived agents, of which only the transcript and the figures are left.

Their folders are moved out of `agents/`, and are not read until somebody asks for one of them. So
they cost nothing at a daemon's start, or in a plain listing.
"""

import contextlib
import os

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.storage import opening
from trio_swarm.agents.storage.store import Store
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Problem
from trio_swarm.system import files


class Archive:
    def __init__(self, folder: str) -> None:
        self.problems: dict[str, Problem] = {}
        """For each folder that could not be opened."""
        self._folder = folder
        self._agents: dict[str, Agent] = {}
        self._reading = trio.Lock()

    async def agents(self) -> list[Agent]:
        """List them, oldest first."""
        async with self._reading:
            if os.path.isdir(self._folder):
                self._agents = await trio.to_thread.run_sync(self._read)
        return sorted(self._agents.values(), key=lambda agent: agent.spec.created_at)

    async def find(self, word: str) -> Agent | None:
        """The one with that id, or the latest to have had that name."""
        agents = reversed(await self.agents())
        return next((it for it in agents if word in (it.id, it.spec.name)), None)

    def take_in(self, store: Store) -> None:
        """Move an agent here whose log says that it is archived. It blocks, and can be repeated."""
        self._prepare(store)
        self._move(store)
        self._sync_move(store)

    async def take_in_while_read(self, agent: Agent) -> None:
        """The same for an agent that others may be reading, which follows its log here.

        The caller takes it off the roster before it next waits, so a listing has it exactly once.
        """
        store = agent.store
        await trio.to_thread.run_sync(self._prepare, store)
        async with self._reading:
            agent.store = self._move(store)  # Not in a thread, or its path would be wrong a while.
            await trio.to_thread.run_sync(self._sync_move, store)

    def _prepare(self, store: Store) -> None:
        """Delete what an archive does not keep, once it is known that the rest can be moved.

        An empty folder makes the same move first, and the agent's own then takes its place.
        """
        os.makedirs(self._folder, 0o700, exist_ok=True)
        os.makedirs(empty := os.path.join(store.folder, "placeholder"), 0o700, exist_ok=True)
        os.rename(empty, self._place_of(store))
        store.keep_only_transcript()

    def _place_of(self, store: Store) -> str:
        return os.path.join(self._folder, os.path.basename(store.folder))

    def _move(self, store: Store) -> Store:
        moved = Store(self._place_of(store))
        moved.log.size = store.log.size
        os.rename(store.folder, moved.folder)
        return moved

    def _sync_move(self, store: Store) -> None:
        with contextlib.suppress(OSError):  # If this is lost, the next daemon moves it again.
            files.sync(self._folder)
            files.sync(os.path.dirname(store.folder))

    def _read(self) -> dict[str, Agent]:
        found, self.problems = {}, {}
        for name in os.listdir(self._folder):
            store = Store(os.path.join(self._folder, name))
            try:
                if name in self._agents:
                    found[name] = self._agents[name]
                elif store.exists():
                    found[name] = Agent(*opening.open_agent(store), store, lambda *_: None)
            except (SwarmError, OSError) as error:
                self.problems[name] = Problem(Code.DAMAGED_RECORD, f"{error} It is archived.", name)
        return found

    async def delete(self, agent: Agent) -> None:
        async with self._reading:
            await trio.to_thread.run_sync(agent.store.delete)
            agent.is_removed = True
            self._agents.pop(agent.id, None)
