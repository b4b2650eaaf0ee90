"""A git that never ends holds up no summary and no removal."""

import os
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from trio_swarm.agents.core.stored import Worktree
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.server.handlers import worktree
from trio_swarm.system.git import Git
from trio_swarm.worktrees import removal
from trio_swarm.worktrees.worktree import AgentWorktree

LEDGER = SimpleNamespace(is_archived=False, is_postponed=False, work=None)


async def never_end(*words, **options):
    await trio.sleep_forever()


async def with_stuck_git(sim, mock_clock, monkeypatch, seconds, work):
    """Does the work on a worktree, and checks that it gives up after just that long."""
    places = sim.roster.context.places
    folder, path = f"{places.agents}/a", f"{places.worktrees}/a"
    for made in (folder, path):
        os.makedirs(made)
    plan = Worktree(repository=path, git_dir=path, path=path, branch="a", start="", base_branch="")
    worktree, ended = AgentWorktree(folder, plan, {}, None), trio.Event()
    await worktree.note(stage="ready")
    monkeypatch.setattr(AgentWorktree, "of", lambda agent: worktree)
    monkeypatch.setattr(Git, "run", never_end)

    async def run():
        await work()
        ended.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run)
        for step, is_over in ((0, False), (seconds - 0.001, False), (0.001, True)):
            mock_clock.jump(step)
            await trio.testing.wait_all_tasks_blocked()
            assert ended.is_set() == is_over


async def test_a_digest_names_the_worktree_that_it_gave_up_on(sim, mock_clock, monkeypatch):
    spec, problems = SimpleNamespace(name="a", worktree=True), []
    agent = SimpleNamespace(id="a", spec=spec, ledger=LEDGER, is_removed=False)
    await with_stuck_git(
        sim, mock_clock, monkeypatch, 20, lambda: worktree.unmerged([agent], problems)
    )
    assert [(problem.code, problem.agent) for problem in problems] == [("TIMEOUT", "a")]


async def test_a_quick_diff_gives_up(sim, mock_clock, monkeypatch):
    async def find(name, archived):
        return SimpleNamespace(spec=SimpleNamespace(name=name), ledger=LEDGER)

    async def ask():
        call = SimpleNamespace(agent=find, step_aside=lambda: None)
        with pytest.raises(SwarmError, match="`swarm diff --stat a` waits"):
            await worktree.diff(call, methods.Diff(agent="a", quick=True))

    await with_stuck_git(sim, mock_clock, monkeypatch, 5, ask)


async def test_a_removal_that_gives_up_leaves_the_worktree(sim, mock_clock, monkeypatch):
    removing = removal.Removal(sim.roster)
    await with_stuck_git(sim, mock_clock, monkeypatch, 300, lambda: removing.release("a"))
    (kept,) = removing.kept
    assert (os.path.isdir(kept.path), "took over 300 s" in kept.detail) == (True, True)
