"""Settling what a killed daemon left: its commands, its worktrees, and a merge that was landing.

`recover` runs once, when the daemon starts. A merge that it cannot settle then, because a git is
still at work, is settled by `clear_way` before the next merge in that repository.
"""

import contextlib
import itertools
import logging
import os
from collections.abc import Mapping

import trio

from trio_swarm.agents import Agent, Roster, launch_plan
from trio_swarm.agents.core import states
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock
from trio_swarm.system.git import Git, undirected
from trio_swarm.worktrees import checking, scripts
from trio_swarm.worktrees.fast_forward import Move, StillBusyError
from trio_swarm.worktrees.journal import Journal
from trio_swarm.worktrees.worktree import ORPHAN_SECONDS, AgentWorktree, lock_for

logger = logging.getLogger(__name__)


async def recover(roster: Roster) -> None:
    async with trio.open_nursery() as nursery:
        try:
            for journal in Journal.all(roster.context.places):
                nursery.start_soon(_recover_merge, roster, journal)
        except OSError as error:
            logger.warning("merges that were cut short were not looked for: %s", error)
        for agent in roster.agents.values():
            if agent.spec.worktree:
                nursery.start_soon(_recover, agent)


async def clear_way(roster: Roster, journal: Journal, worktree: AgentWorktree) -> None:
    """Settle any earlier merge in the repository. The caller holds its lock for merging."""
    deadline = trio.current_time() + ORPHAN_SECONDS
    for attempts in itertools.count(1):
        try:
            await _settle(roster, journal, worktree.env)
            break
        except StillBusyError as error:
            if trio.current_time() >= deadline:
                cure = "Wait for it or end it, then merge again."
                raise SwarmError(Code.GIT_FAILED, f"{error} {cure}") from None
        await trio.sleep(clock.backoff(attempts, 0.05, 1))
    for holder, paths in journal.mixed().items():
        status = ("status", "--porcelain", "-z", "--no-renames", "--ignored", "-uall", "--")
        git = worktree.git_at(holder).using(GIT_LITERAL_PATHSPECS="1")
        with contextlib.suppress(SwarmError, OSError):
            left = await git.fields(*status, *paths) if os.path.isdir(holder) else []
            still = [entry[3:] for entry in left]
            await trio.to_thread.run_sync(journal.write_mixed, holder, still)


async def _recover_merge(roster: Roster, journal: Journal) -> None:
    try:
        for attempts in itertools.count(1):
            if (plan := journal.plan()) is None or not os.path.isdir(plan.git_dir):
                return None
            with contextlib.suppress(StillBusyError):
                async with lock_for("merging", plan.git_dir):
                    return await _settle(roster, journal, launch_plan.capture(None))
            await trio.sleep(clock.backoff(attempts, 0.05, 5))
    except (SwarmError, OSError) as error:
        logger.warning("%s: the next merge must settle it: %s", journal.folder, error)


async def _settle(roster: Roster, journal: Journal, env: Mapping[str, str]) -> None:
    """Finish or take back the journal's merge. git gets `env` if the merged agent is gone."""
    if (plan := journal.plan()) is None:
        return
    if agent := roster.agents.get(plan.agent):
        with contextlib.suppress(SwarmError, OSError):
            env = agent.store.env()
    git = Git(plan.git_dir, undirected(env), agent.spec.umask if agent else None)
    with trio.CancelScope(shield=True):
        outcome = await Move(journal, plan, git).recover()
        logger.info("%s: %s", plan.agent, outcome)
        if agent:
            with contextlib.suppress(SwarmError, OSError):
                async with agent.change() as change:
                    change.notice(outcome)


async def _recover(agent: Agent) -> None:
    try:
        worktree = AgentWorktree.of(agent)
        if worktree.record.stage == "made" or os.path.lexists(worktree.check_place):
            async with lock_for("preparing", worktree.folder), worktree.locked():
                await scripts.end_strays(worktree.folder)
                await checking.clear(worktree)
        if worktree.record.stage in ("planned", "making", "made"):
            await agent.wait_until(lambda: agent.survey.is_done)
            async with agent.change() as change:
                if change.ledger.state == "asleep":  # Its launch finishes the preparation.
                    states.on(change, states.Woken())
    except (SwarmError, OSError) as error:
        logger.warning("%s: its worktree was not tidied: %s", agent.id, error)
