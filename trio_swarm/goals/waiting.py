"""The step that waits for other tasks and for a time, and then chooses where the work starts."""

import math
from collections.abc import Iterable

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.stored import Worktree
from trio_swarm.goals import dependencies, prerequisites, results
from trio_swarm.goals.dependencies import Readiness
from trio_swarm.goals.step import LOOK_SECONDS, GoalStep
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock
from trio_swarm.worktrees import bases, history, own_branch, remotes
from trio_swarm.worktrees.worktree import AgentWorktree

_CATCH_UP_SECONDS = 5
_NEWS = frozenset({"goal", "phase", "state", "awaited", "work", "name"})


async def take(step: GoalStep) -> None:
    assert step.goal.prerequisites is not None
    awaited = set(step.goal.prerequisites.agents)
    news = trio.Event()

    def hear(agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        updates = (event for event in logged if isinstance(event, events.Updated))
        if agent.is_removed or any(not _NEWS.isdisjoint(event.changes) for event in updates):
            news.set()

    for id_ in awaited:
        step.roster.listen(id_, hear)
    try:
        while step.is_current:
            news = trio.Event()
            with trio.move_on_after(await _look(step)):
                await news.wait()
    finally:
        for id_ in awaited:
            step.roster.stop_listening(id_, hear)


async def catch_up(roster: Roster, agent: Agent) -> None:
    """Wait until its record shows a retry further up, so that `retry` and then `wait` agree."""
    goal = agent.ledger.goal
    if not (goal and goal.stage == "waiting" and goal.reason):
        return
    with trio.move_on_after(_CATCH_UP_SECONDS):
        for waiter in _failed_before(roster, agent):
            while _has_failed_dependency(waiter) and waiter.ledger.state != "detached":
                news = waiter.next_news()
                if (await _judge(roster, waiter))[0].failure:
                    break
                await news.wait()


def _failed_before(roster: Roster, agent: Agent) -> list[Agent]:
    """List the agent and the tasks through which a failure reached it, the furthest first."""
    found: dict[Agent, None] = {}
    seen, path = {agent.id}, [(agent, iter(_awaited_by(agent)))]
    while path:
        if (id_ := next(path[-1][1], None)) is None:
            found[path.pop()[0]] = None
        elif id_ not in seen and (other := roster.agents.get(id_)):
            seen.add(id_)
            path += [(other, iter(_awaited_by(other)))] if _has_failed_dependency(other) else []
    return list(found)


def _has_failed_dependency(agent: Agent) -> bool:
    why = agent.ledger.goal and agent.ledger.is_postponed and agent.ledger.goal.reason
    return bool(why and why.code == Code.DEPENDENCY_FAILED and not agent.is_removed)


def _awaited_by(agent: Agent) -> list[str]:
    return prerequisites.of(agent).agents


async def _judge(roster: Roster, agent: Agent) -> tuple[Readiness, dict[str, Agent]]:
    found = await prerequisites.still_known(roster, _awaited_by(agent))
    return dependencies.judge(agent.spec.name, prerequisites.of(agent).after, found), found


async def _look(step: GoalStep) -> float:
    """Start the task if it can be started. Returns how long may pass before the next look."""
    readiness, found = await _judge(step.roster, step.agent)
    at, why = prerequisites.of(step.agent).at, readiness.failure
    left = (at - clock.now()).total_seconds() if at else 0
    if readiness.is_ready and left <= 0:
        try:
            return await _begin(step, readiness, found)
        except SwarmError as error:
            if error.code == Code.GIT_FAILED:
                raise
            why = Reason(error.code, error.message)
    await step.report(results.StillWaiting(readiness.after, why))
    return min(left, LOOK_SECONDS) if readiness.is_ready and left > 0 else math.inf


async def _begin(step: GoalStep, readiness: Readiness, found: dict[str, Agent]) -> float:
    turns = [agent.ledger.turns for agent in found.values()]
    worktree = step.agent.spec.worktree
    if worktree and readiness.succeeded:
        worktree = await _with_results(step.agent, (found[id_] for id_ in readiness.succeeded))
    if turns != [agent.ledger.turns for agent in found.values()]:
        return 0  # One was given more work while its files were being read.

    def place(change: Change) -> None:
        change.spec = replace(change.spec, worktree=worktree)

    await step.report(results.Begun(), place)
    return math.inf


async def _with_results(agent: Agent, earlier: Iterable[Agent]) -> Worktree:
    """Plan the worktree to start from the base as it is now, with any work that this lacks."""
    worktree = AgentWorktree.of(agent)
    own, git = worktree.spec, worktree.repository
    base = (
        await bases.latest(worktree, own.follows, may_be_stale=True) if own.follows else own.start
    )
    starts = [base]
    tips: dict[str, str] = {}
    needs_base = any(it.is_settled for it in prerequisites.of(agent).after)
    for other in earlier:
        if other.spec.worktree and other.spec.worktree.git_dir == own.git_dir:
            tip = await _work_lacking(other, own, base)
            tips |= {other.spec.name: tip} if tip else {}
            starts += other.spec.worktree.persons_starts if tip else ()
            needs_base |= tip is None
    if not tips:
        return replace(own, start=base)
    # The base is left out if it can be, since a conflict with it is for the landing to settle.
    start = base if needs_base else next(iter(tips.values()))
    for name, tip in tips.items():
        if await git.is_ancestor(start, tip):
            start = tip
        elif not await git.is_ancestor(tip, start):
            merged = await history.merge(worktree, start, tip)
            if merged.conflicts is not None:
                clash = f"The work of {name} conflicts with the rest of what it starts from:"
                cure = _cure_for_conflict(agent, own, list(tips))
                raise SwarmError(Code.MERGE_CONFLICT, f"{clash}{listing(merged.conflicts)}\n{cure}")
            start = await history.commit(
                git, merged.tree, [start, tip], f"Merge the work of {name}"
            )
    return replace(
        own, start=start, earlier_starts=tuple(dict.fromkeys(starts)), is_from_upstream=True
    )


def _cure_for_conflict(agent: Agent, own: Worktree, names: list[str]) -> str:
    if not (own.follows or "").startswith(remotes.TRACKING):
        return f"It goes on once `swarm merge --resolve {' '.join(names)}` has landed that."
    resolve = "Merge one of their pull requests, and `swarm pr` has the other resolve the conflict."
    return f"{resolve} Then run `swarm retry {agent.spec.name}`."


async def _work_lacking(other: Agent, own: Worktree, base: str) -> str | None:
    """Return a commit with the other agent's result, unless the base has that."""
    worktree, goal = AgentWorktree.of(other), other.ledger.goal
    if dependencies.has_landed(other):
        if own.follows == f"refs/heads/{worktree.record.merged_into}":
            return None
        if goal and goal.commit and await worktree.repository.is_ancestor(goal.commit, base):
            return None
    checked = goal.candidate if goal and goal.stage in ("passed", "proposed") else None
    tip = await own_branch.commit_work(other, checked)
    return None if await history.has_content(worktree, base, tip) else tip
