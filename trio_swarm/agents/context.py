"""What every agent's task needs from the daemon around it.

The parts above `agents/` have a say in when a turn starts and in what precedes a launch, but cannot
be imported from here. So `daemon.py` hands them in, once, when it makes the context.
"""

import functools
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import trio

from trio_swarm.agents import rules_in_force
from trio_swarm.agents.agent import AddPoints, Agent
from trio_swarm.agents.core import scheduling
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.rules import Rules
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running.launch_plan import Surroundings
from trio_swarm.agents.running.pane.handle import PaneHandle
from trio_swarm.agents.running.stagger import Stagger
from trio_swarm.config import SettingsFile
from trio_swarm.keeper.handle import KeeperHandle
from trio_swarm.keeper.starting import KeeperStarter
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason
from trio_swarm.system import processes
from trio_swarm.system.keep_awake import KeepAwake
from trio_swarm.system.login_shell import LoginShells
from trio_swarm.system.places import Places
from trio_swarm.system.tmux import Tmux

_TURN_RUNNING = Reason(Code.AGENT_BUSY, "A turn is running.")


class Gate(Protocol):
    """Something that can keep a queued turn waiting."""

    def why_wait(self, agent: Agent, turn: int) -> Reason | None:
        """It is asked often, and changes no agent. When it opens, it calls `Roster.wake`."""


async def _as_given(agent: Agent, env: Mapping[str, str]) -> Surroundings:
    return Surroundings(env)


@dataclass(frozen=True)
class Context:
    places: Places
    settings: SettingsFile
    gates: tuple[Gate, ...] = ()
    before_commit: Callable[[Change], None] = lambda change: None
    """Adds to each of an agent's commits whatever must be stored together with it."""
    add_points: AddPoints | None = None
    prepare_launch: tuple[Callable[[Agent], Awaitable[bool]], ...] = ()
    """These run in turn. False means that one had work to do, so the task must look again."""
    surroundings: Callable[[Agent, Mapping[str, str]], Awaitable[Surroundings]] = _as_given
    """Fits the stored environment to the agent's folder, for one launch."""
    on_pane_lost: Callable[[Agent], None] = lambda agent: None
    """Hears of an agent that is being restored because its tmux server has died."""
    keep_awake: KeepAwake = field(default_factory=KeepAwake)
    """Work that is no turn, such as a check, runs inside its `held()`."""
    closing: trio.Event = field(default_factory=trio.Event)
    """A daemon that is going down launches nothing and starts no turn."""
    stagger: Stagger = field(default_factory=Stagger)
    keeper_starter: KeeperStarter = field(default_factory=KeeperStarter)

    @functools.cached_property
    def tmux(self) -> Tmux:
        return Tmux(self.places)

    @functools.cached_property
    def login_shells(self) -> LoginShells:
        return LoginShells(self.places.state)

    def why_wait(self, agent: Agent) -> Reason | None:
        """Why the agent's next turn may not start, as of its last commit."""
        if agent.ledger.running:  # The commit that ends it may change what a gate would say.
            return _TURN_RUNNING
        if not agent.ledger.queue:
            return None
        answers = (gate.why_wait(agent, agent.ledger.queue[0]) for gate in self.gates)
        return next(filter(None, answers), None)

    def rules_of(self, spec: Spec) -> Rules:
        return rules_in_force.of_agent(spec, self.settings.current())

    def wants_launch(self, agent: Agent) -> bool:
        if self.closing.is_set() or not agent.survey.is_done:
            return False
        step = scheduling.next_step(agent.spec, agent.ledger, self.why_wait(agent))
        return isinstance(step, scheduling.LaunchEngine)

    def pane(self, agent: Agent) -> PaneHandle:
        return PaneHandle(self.tmux, agent.store)

    def keeper(self, agent: Agent) -> KeeperHandle:
        return KeeperHandle(agent.store.folder, self.places.sockets, self.keeper_starter)

    async def end_processes(self, agent: str) -> None:
        """End an agent's processes by its id alone, when its record cannot be read or written."""
        await processes.sweep(os.path.join(self.places.agents, agent), keeper_too=True)
