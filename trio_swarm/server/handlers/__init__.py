"""A module of handlers for each noun. Importing one registers its handlers."""

from trio_swarm.server.call import HANDLERS
from trio_swarm.server.handlers import (
    agent,
    daemon,
    engine,
    events,
    goal,
    job,
    memory,
    relay,
    report,
    timeline,
    turn,
    worktree,
)

__all__ = [
    "HANDLERS",
    "agent",
    "daemon",
    "engine",
    "events",
    "goal",
    "job",
    "memory",
    "relay",
    "report",
    "timeline",
    "turn",
    "worktree",
]
