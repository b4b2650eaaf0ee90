"""Bringing a worktree up to date with its base before each prompt that a job sends.

This is a gate, so it happens just before the turn, however long that was queued. Nothing of it is
stored: a new daemon looks again, and finds nothing left to do. If the base cannot be merged in, the
turn fails unstarted, since a run on old code would be reported as done.
"""

import contextlib
from weakref import WeakKeyDictionary

import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core import states, turns
from trio_swarm.agents.core.goal import MergeOrder
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.system import files
from trio_swarm.worktrees import bases, history, own_branch, remotes, snapshot
from trio_swarm.worktrees.branch_merge import BranchMerge
from trio_swarm.worktrees.worktree import AgentWorktree

_UPDATING = Reason(Code.AGENT_BUSY, "Its worktree is being brought up to date.")
_RETRY_SECONDS = 5


class UpdateGate:
    def __init__(self) -> None:
        self._cleared: WeakKeyDictionary[Agent, int] = WeakKeyDictionary()
        self._due: dict[Agent, int] = {}
        self._under_way: set[Agent] = set()
        self._news = trio.Event()

    def why_wait(self, agent: Agent, turn: int) -> Reason | None:
        """It must be the last gate, so that it is asked only when the turn could start."""
        if agent in self._under_way:
            return _UPDATING
        if agent.spec.worktree is None or self._cleared.get(agent) == turn:
            return None
        if not agent.store.queued(turn).source.startswith("job:"):
            self._cleared[agent] = turn
            return None
        self._due[agent] = turn
        self._news.set()
        return _UPDATING

    async def run(self, roster: Roster) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                await self._news.wait()
                self._news, due, self._due = trio.Event(), self._due, {}
                for agent, turn in due.items():
                    self._under_way.add(agent)
                    nursery.start_soon(self._clear, roster, agent, turn, name=f"update {agent.id}")

    async def _clear(self, roster: Roster, agent: Agent, turn: int) -> None:
        try:
            with roster.context.keep_awake.held():
                await agent.wait_until(lambda: agent.survey.is_done)
                await _update_for(agent, turn)
            self._cleared[agent] = turn
        except (SwarmError, OSError):  # The agent is gone, or the disk refused its commit.
            await trio.sleep(_RETRY_SECONDS)
        finally:
            self._under_way.remove(agent)
        with contextlib.suppress(SwarmError, OSError):
            async with agent.change() as change:
                if change.ledger.state == "asleep":
                    states.on(change, states.Released(roster.context.why_wait(agent) is None))
            roster.wake(agent)


async def _update_for(agent: Agent, turn: int) -> None:
    try:
        remark, why = await _update(agent), None
    except (SwarmError, OSError) as error:
        cause = files.explain(error, agent.spec.cwd)
        stale = "Its worktree could not be brought up to date, so the prompt was not run."
        remark, why = None, Reason(cause.code, f"{stale} {cause.message}")
    async with agent.change() as change:
        if remark:
            change.notice(remark)
        if why and turn in change.ledger.queue:
            turns.end_queued(change, [turn], "failed", why)


async def _update(agent: Agent) -> str | None:
    """Returns what to say of it."""
    worktree, name = AgentWorktree.of(agent), agent.spec.name
    own, branch = worktree.spec, await worktree.target()
    if branch is None:
        return f"{name} began on no branch, so there is nothing to bring it up to date with."
    ref = own.follows or f"refs/heads/{branch}"
    if worktree.record.stage == "planned" and not own.is_from_upstream:
        await bases.move_start(agent, ref)
    if not (worktree.record.was_used and worktree.exists):
        return (
            "Its worktree is gone, and is made again as it was."
            if worktree.record.was_used
            else None
        )
    async with worktree.locked():
        base, work = await bases.latest(worktree, ref), await snapshot.take(worktree)
        if work.head and await worktree.repository.is_ancestor(base, work.head):
            return None
        if work.operation and (goal := agent.ledger.goal) and goal.land and goal.conflict:
            return None  # The goal has merged the base in, and will conclude that merge itself.
        parts = await BranchMerge.of(worktree, agent, MergeOrder())
        await parts.check_finished(work)
        tip = await parts.tip_of(work)
        if (conflicts := (await history.merge(worktree, base, tip)).conflicts) is not None:
            verb = "pr" if ref.startswith(remotes.TRACKING) else "merge --resolve"
            clash = f"Its work conflicts with {branch}:{listing(conflicts)}"
            raise SwarmError(
                Code.MERGE_CONFLICT, f"{clash}\nThe agent can resolve that: swarm {verb} {name}"
            )
        await own_branch.adopt(worktree, work.head, tip)
        await own_branch.merge_base_in(parts, tip, base)
    committed = "" if tip == work.head else " Its uncommitted work was committed first."
    return f"Brought up to date with {branch}, at {base[:10]}.{committed}"
