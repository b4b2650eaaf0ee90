"""The title and the text of a pull request, written for whoever is to review it."""

from typing import NamedTuple

from trio_swarm.agents import Agent
from trio_swarm.goals.step import GoalStep
from trio_swarm.worktrees import diffing, messages
from trio_swarm.worktrees.worktree import AgentWorktree

# GitHub takes 65,536 characters.
_PART_CHARACTERS = 20_000


class RequestText(NamedTuple):
    title: str
    body: str


async def write(step: GoalStep, worktree: AgentWorktree, base: str, tip: str) -> RequestText:
    agent, goal, git = step.agent, step.goal, worktree.repository
    fork, after = await git.text("merge-base", base, tip), worktree.record.merged_turns
    own = ("--no-merges", "--format=%s", tip, f"^{base}", f"^{worktree.spec.start}")
    commits = (await git.text("log", "--no-show-signature", *own)).splitlines()
    title = goal.order and goal.order.message
    title = title or (commits[0] if len(commits) == 1 else None)
    title = title or await messages.subject(agent, worktree, fork, tip, after)
    size = await diffing.measure(git, fork, tip)
    files = f"{size.files_changed} file{'' if size.files_changed == 1 else 's'}"
    facts = [f"It changes {files} (+{size.insertions} -{size.deletions})."]
    if goal.asked.check and not goal.order:
        facts.append(f"`{goal.asked.check.command}` passed before the push.")
    if goal.review:
        facts.append(f"A review by {goal.review} approved it.")
    if worktree.spec.has_earlier_work:
        facts.append(f"It includes the commits of {_earlier(step)}, to be merged first.")
    facts.append(f"It was written by {agent.spec.engine}.")
    task = "" if agent.spec.engine == "shell" else "\n\n".join(messages.tasks_of(agent, after))
    sections = {
        "Summary": _whole_paragraphs(_summary(agent)),
        "Task": "\n".join(f"> {line}".rstrip() for line in _whole_paragraphs(task).splitlines()),
        "Details": "\n".join(f"- {fact}" for fact in facts),
    }
    body = "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)
    return RequestText(title[:256], body.replace(f"{worktree.spec.path}/", ""))


def _summary(agent: Agent) -> str:
    """Its reply to the latest task. What a script prints is no summary, and may be anything."""
    for number in range(agent.ledger.turns, 0, -1) if agent.spec.engine != "shell" else ():
        turn = agent.turn(number)
        is_mending = turn.source in ("check", "review", "merge", "engine")
        if turn.status == "done" and turn.result and not (turn.undone or is_mending):
            return turn.result.strip()
    return ""


def _earlier(step: GoalStep) -> str:
    names = []
    for dependency in step.goal.prerequisites.after if step.goal.prerequisites else ():
        goals = (it.ledger.goal for id_ in dependency.agents if (it := step.roster.agents.get(id_)))
        url = next((goal.url for goal in goals if goal and goal.url), None)
        names += [] if dependency.is_settled else [url or dependency.name]
    return " and ".join(names) or "earlier tasks"


def _whole_paragraphs(text: str) -> str:
    if len(text) <= _PART_CHARACTERS:
        return text
    kept = text[:_PART_CHARACTERS].rpartition("\n\n")[0]
    return f"{kept}\n\nThe rest is too long for a pull request.".lstrip()
