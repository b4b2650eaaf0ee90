"""Keeping the size of each worktree's change in its agent's record, for lists to show.

A list cannot run git for every agent. So a worktree is measured once each time that its agent comes
to rest, and a merge or a goal records what it learns on the way.
"""

import contextlib

import trio

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import turn_id
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.methods.worktree import Changes
from trio_swarm.protocol.records import WorkSize
from trio_swarm.worktrees import diffing
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for

_SECONDS = 5


def record(change: Change, status: str, size: Changes | WorkSize) -> None:
    """With nothing left to merge, the size of what has landed stays."""
    known = change.ledger.work
    if status == "unmerged" and not size.files_changed:
        status, size = (
            ("landed", known) if known and known.status == "landed" else ("unchanged", size)
        )
    counts = size.files_changed, size.insertions, size.deletions
    change.ledger.work = WorkSize(status, *counts, turn_id(change.ledger.turns))


async def run(roster: Roster) -> None:
    """Measure one worktree at a time, so that this never crowds out other work."""
    waiting: dict[Agent, None] = {}
    tried: dict[str, int] = {}
    news = trio.Event()

    def note(agent: Agent, *_: object) -> None:
        if agent.is_removed:
            tried.pop(agent.id, None)
        elif _is_due(agent) and tried.get(agent.id) != agent.ledger.turns:
            waiting[agent] = None
            news.set()

    for agent in roster.agents.values():
        note(agent)
    roster.listen(None, note)
    while True:
        await news.wait()
        news = trio.Event()
        while waiting:
            del waiting[agent := next(iter(waiting))]
            if _is_due(agent):
                tried[agent.id] = agent.ledger.turns
                await _measure(agent)


def _is_due(agent: Agent) -> bool:
    ledger = agent.ledger
    if agent.is_removed or agent.spec.worktree is None or not ledger.started:
        return False
    is_known = ledger.work is not None and ledger.work.turn == turn_id(ledger.turns)
    return not (is_known or ledger.unfinished or ledger.is_judged)


async def _measure(agent: Agent) -> None:
    turns = agent.ledger.turns
    # `show` and `digest` say why a worktree cannot be measured.
    with contextlib.suppress(SwarmError, OSError), trio.move_on_after(_SECONDS):
        async with lock_for("changing", agent.store.folder):
            size = await diffing.estimate(AgentWorktree.of(agent))
            async with agent.change() as change:
                if change.ledger.turns == turns and _is_due(agent):
                    record(change, "unmerged", size)
