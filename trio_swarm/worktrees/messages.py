"""The messages of the commits that hold an agent's uncommitted work."""

from trio_swarm.agents import Agent
from trio_swarm.agents.core.queue import FOLLOW_UPS
from trio_swarm.worktrees import diffing, subjects
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_MENDING = {
    "check": "Fix the failing checks",
    "review": "Address the findings of the review",
    "merge": "Fit the change to its base branch",
}
_MOST_PROMPTS = 10


def tasks_of(agent: Agent, after: int = 0) -> list[str]:
    """List the first prompts that people gave it after that turn, and that it worked on."""
    found = [] if after else [it.prompt for it in agent.store.inheritance.exchanges()[:1]]
    for number in range(after + 1, agent.ledger.turns + 1):
        if len(found) == _MOST_PROMPTS:
            break
        turn = agent.turn(number)
        if turn.started_at and not turn.undone and turn.source not in FOLLOW_UPS:
            found.append(turn.prompt.strip())
    return found


async def subject(agent: Agent, worktree: AgentWorktree, old: str, new: str, after: int) -> str:
    """Sum up the change between two trees, which the turns past `after` made."""
    tasks, is_script = tasks_of(agent, after), agent.spec.engine == "shell"
    if tasks and not is_script and (found := subjects.of_prompt(tasks[0])):
        return found
    if not tasks and after < agent.ledger.turns:
        source = agent.store.queued(agent.ledger.turns).source
        if source in _MENDING:
            return _MENDING[source]
    return subjects.of_files(await diffing.paths(worktree.repository, old, new))


async def for_work(agent: Agent, worktree: AgentWorktree, work: Snapshot) -> str:
    """It is only a subject, since the rest of a prompt may hold what history must not."""
    old, after = work.head or worktree.spec.start, worktree.record.described_turns
    return await subject(agent, worktree, old, work.tree, after)
