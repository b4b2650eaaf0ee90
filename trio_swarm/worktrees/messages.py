"""The messages of the commits that hold an agent's uncommitted work."""

import textwrap

from trio_swarm.agents import Agent
from trio_swarm.agents.core.queue import CONTINUATIONS
from trio_swarm.worktrees import diffing, subjects
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_MENDING = {
    "check": "Fix the failing checks",
    "review": "Address the findings of the review",
    "merge": "Fit the change to its base branch",
}
_BODY_CHARACTERS, _WIDTH, _MOST_PROMPTS = 4000, 72, 10


def tasks_of(agent: Agent, after: int = 0) -> list[str]:
    """List the first prompts that people gave it after that turn, and that it worked on."""
    found = [] if after else [it.prompt for it in agent.store.inheritance.exchanges()[:1]]
    for number in range(after + 1, agent.ledger.turns + 1):
        if len(found) == _MOST_PROMPTS:
            break
        turn = agent.turn(number)
        if turn.started_at and not turn.undone and turn.source not in (*CONTINUATIONS, "engine"):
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
    """The body has the prompts, unless the subject has said it all."""
    after = worktree.record.described_turns
    first = await subject(agent, worktree, work.head or worktree.spec.start, work.tree, after)
    tasks = "\n\n".join(tasks_of(agent, after))
    if tasks.rstrip(".").lower() == first.lower() or len(tasks) > _BODY_CHARACTERS:
        return first
    # A script's lines, like those of code in a prompt, mean something else once they are broken.
    keeps_lines = agent.spec.engine == "shell" or "```" in tasks
    lines = (
        line
        if keeps_lines
        else textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for line in tasks.splitlines()
    )
    return "\n".join([first, "", *lines])
