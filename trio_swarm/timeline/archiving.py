"""Archiving an agent, and deleting archives and saved files.

An archive is a removal that keeps the log and the snapshots. Its last commit says that it is
archived, and is written only once the worktree has been given up. A daemon that dies before then
leaves a stopped agent, which can be archived again. After that, the next one moves the folder.
"""

import contextlib
import logging
import os
from collections.abc import Collection
from datetime import UTC, datetime

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, spawning
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.points import Point
from trio_swarm.goals import stepping
from trio_swarm.limits import counted_removal
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import clock, files
from trio_swarm.timeline import past
from trio_swarm.worktrees import kept_snapshots
from trio_swarm.worktrees.removal import Removal
from trio_swarm.worktrees.worktree import AgentWorktree

logger = logging.getLogger(__name__)

_LAST = "archived"
_SNAPSHOT_SECONDS = 60


async def archive(roster: Roster, agent: Agent, *, force: bool) -> methods.RemovedAgent:
    removal, final = Removal(roster, keeps_snapshots=True), Point(clock.now())

    async def release(id_: str) -> None:
        nonlocal final
        bookmark = await past.present_bookmark(agent, roster.context.settings.current())
        final = Point(clock.now(), await _last_snapshot(agent), bookmark)
        await removal.release(id_)

    async def move() -> None:
        change = Change(agent.spec, agent.ledger, agent.store, clock.now())
        _cancel_unfinished(change)
        change.ledger.final = final
        saved = f" Its unmerged work is saved as {removal.saved.ref}." if removal.saved else ""
        kept = "".join(f"\nKept {it.path}: {it.detail}" for it in removal.kept)
        change.notice(f"Archived.{saved}{kept}")
        logged, commit = change.finish()
        assert commit is not None
        lines, size = agent.store.write(logged, commit)
        try:
            await trio.to_thread.run_sync(files.sync, agent.store.log.path)
            await roster.archive.take_in_while_read(agent)
        except OSError:
            agent.store.log.cut()
            raise
        agent.ledger, agent.store.log.size = change.ledger, size
        roster.publish(agent, logged, lines)

    await trio.to_thread.run_sync(roster.former_names.add, agent.spec.name, agent.id)
    try:
        await spawning.remove(roster, agent, force=force, release=release, archive=move)
    except SwarmError:
        if not agent.ledger.is_archived:  # Another call may have been quicker.
            raise
    return methods.RemovedAgent(agent.id, removal.saved, removal.kept)


def _cancel_unfinished(change: Change) -> None:
    """End what was given to it since its stop, or a wait for that would never return."""
    if change.ledger.running:
        turns.end_running(change, "cancelled")
    turns.end_queued(change, change.ledger.queue, "cancelled")
    turns.set_background(change, ())
    if change.ledger.goal and change.ledger.goal.is_open:
        stepping.end(change, "cancelled")


async def _last_snapshot(agent: Agent) -> str | None:
    """If the files cannot be read now, that of its last turn stands in."""
    if agent.spec.worktree is None:
        return None
    with contextlib.suppress(SwarmError, OSError), trio.move_on_after(_SNAPSHOT_SECONDS):
        worktree = AgentWorktree.of(agent)
        if worktree.record.stage == "removing":  # The last daemon died while it was doing this.
            return await worktree.repository.resolve(kept_snapshots.ref_of(worktree, _LAST))
        commit = await past.present_snapshot(agent)
        await kept_snapshots.give_name(worktree, _LAST, commit)
        return commit
    return past.last_snapshot(agent, agent.ledger.seq + 1)


async def delete(roster: Roster, agent: Agent) -> None:
    """Delete an archive with its snapshots. The ref of its unmerged work stays, as after `rm`."""
    with trio.CancelScope(shield=True):
        if agent.spec.worktree:
            try:
                await kept_snapshots.drop_all(AgentWorktree.of(agent))
            except (SwarmError, OSError) as error:
                logger.warning("%s: its snapshots were not dropped: %s", agent.id, error)
        await counted_removal.keep_figures(roster, agent)
        await roster.archive.delete(agent)


async def prune(roster: Roster, before: datetime, chosen: Collection[str]) -> list[methods.Expired]:
    """List what is older or, if any paths are `chosen`, delete and list those among them."""
    archived = {agent.id: agent for agent in await roster.archive.agents()}
    found = [
        methods.Expired("archive", it.id, it.spec.name, it.store.folder, it.ledger.final.time)
        for it in archived.values()
        if it.ledger.final
    ]
    for saved in await trio.to_thread.run_sync(_saved_files, roster.context.places.saved):
        if saved.id not in roster.agents:  # An undo may yet bring a living agent's back.
            name = archived[saved.id].spec.name if saved.id in archived else saved.id
            found.append(replace(saved, name=name))
    found = [it for it in found if it.time < before and (not chosen or it.path in chosen)]
    for item in found if chosen else ():
        if item.kind == "archive":
            await delete(roster, archived[item.id])
        else:
            await trio.to_thread.run_sync(files.remove_tree, item.path)
    return found


def _saved_files(top: str) -> list[methods.Expired]:
    """A folder is as old as the last thing that was put into it."""
    folders = [it for it in os.scandir(top) if it.is_dir()] if os.path.isdir(top) else []
    times = (datetime.fromtimestamp(it.stat().st_mtime, UTC) for it in folders)
    return [
        methods.Expired("saved", it.name, it.name, it.path, time)
        for it, time in zip(folders, times, strict=True)
    ]
