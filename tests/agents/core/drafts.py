"""Agents that exist only as a ledger, for testing the pure decisions."""

from datetime import UTC, datetime

from trio_swarm.agents.core import turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.stored import Launch, Spec
from trio_swarm.agents.rules_in_force import of_agent
from trio_swarm.config import Settings

NOW = datetime(2027, 1, 5, 9, tzinfo=UTC)
READY = Launch("claude", None, "ask", ready=True, resumable=True)


def draft(*, prompts=0, spec=None, **ledger):
    """A commit in the making, of an agent with that many queued prompts."""
    asked = {"id": "a-1", "name": "a", "cwd": "/", "engine": "claude"} | (spec or {})
    spec, ledger = Spec(**asked, position=1, created_at=NOW), Ledger(active_at=NOW, **ledger)
    change = Change(spec, ledger, None, NOW, rules_of=lambda it: of_agent(it, Settings()))
    for _ in range(prompts):
        turns.queue(change, Prompt("task"))
    return change
