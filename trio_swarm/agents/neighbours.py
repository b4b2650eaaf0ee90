"""Warn when a coding agent starts in a folder whose files another is changing."""

from collections.abc import Iterable

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.stored import Spec
from trio_swarm.system import git

_MOST_NAMED = 3


def warnings(spec: Spec, agents: Iterable[Agent]) -> tuple[str, ...]:
    """A parent that starts a child beside itself means to, and is not counted."""
    if spec.engine == "shell" or spec.worktree:
        return ()
    own = git.top_of(spec.cwd)
    names = [
        other.spec.name
        for other in agents
        if other.ledger.is_active
        and other.spec.engine != "shell"
        and other.id not in (spec.id, spec.parent)
        and git.top_of(other.spec.cwd) == own
    ]
    if not names:
        return ()
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    who = f"{', '.join(names[:_MOST_NAMED])}{more} {'is' if len(names) == 1 else 'are'}"
    cure = "`swarm run -w` gives an agent a copy of its own."
    return (f"{who} already working in {own}, so their edits may collide. {cure}",)
