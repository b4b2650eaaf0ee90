"""Durable agents: their store, their turns and the task that runs each engine.

Other packages use what is named here, and the pure decisions in `core/`. How an agent is stored
(`storage/`) and how its engine is run (`running/`) are this package's own business.
"""

from trio_swarm.agents import (
    authority,
    commands,
    creation,
    engine_check,
    keeping_awake,
    naming,
    neighbours,
    prompt_outcome,
    spawn_options,
    spawning,
    system_check,
)
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.attachments import Attachments
from trio_swarm.agents.context import Context, Gate
from trio_swarm.agents.roster import Roster
from trio_swarm.agents.running import launch_environment, launch_plan, sandboxing
from trio_swarm.agents.storage import search, threads
from trio_swarm.agents.storage.environment_file import EnvironmentFile
from trio_swarm.agents.storage.store import Store

__all__ = [
    "Agent",
    "Attachments",
    "Context",
    "EnvironmentFile",
    "Gate",
    "Roster",
    "Store",
    "authority",
    "commands",
    "creation",
    "engine_check",
    "keeping_awake",
    "launch_environment",
    "launch_plan",
    "naming",
    "neighbours",
    "prompt_outcome",
    "sandboxing",
    "search",
    "spawn_options",
    "spawning",
    "system_check",
    "threads",
]
