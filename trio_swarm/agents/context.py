"""What every agent's task needs from the daemon around it."""

import functools
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.running.pane.handle import PaneHandle
from trio_swarm.agents.running.stagger import Stagger
from trio_swarm.config import SettingsFile
from trio_swarm.keeper.handle import KeeperHandle
from trio_swarm.system import processes
from trio_swarm.system.places import Places
from trio_swarm.system.tmux import Tmux


@dataclass
class Context:
    places: Places
    settings: SettingsFile
    is_closing: bool = False
    """A daemon that is going down launches nothing and starts no turn."""

    may_start: Callable[[Agent], bool] = lambda agent: True
    """Whether the limits let its first queued turn start now."""
    on_restoring: Callable[[Agent], None] = lambda agent: None
    prepare_folder: Callable[[Agent], Awaitable[bool]] | None = None
    """Runs before each launch. False means that it had work to do, so the task must look again."""
    stagger: Stagger = field(default_factory=Stagger)

    @functools.cached_property
    def tmux(self) -> Tmux:
        return Tmux(self.places)

    def may_launch(self, agent: Agent) -> bool:
        """No engine is started only to wait: it holds hundreds of megabytes."""
        if agent.ledger.state != "starting":
            return False
        return agent.spec.terminal or not agent.ledger.queue or self.may_start(agent)

    def pane(self, agent: Agent) -> PaneHandle:
        return PaneHandle(self.tmux, agent.store)

    def keeper(self, agent: Agent) -> KeeperHandle:
        return KeeperHandle(agent.store.folder, self.places.sockets)

    async def end_processes(self, agent: str) -> None:
        """By the agent's id alone, for when its record cannot be read or written."""
        await processes.sweep(os.path.join(self.places.agents, agent), keeper_too=True)
