"""Taking a point when a turn starts and when it ends.

The point is stored in the very commit that starts or ends the turn. So nobody hears of the end
before its snapshot is there, no prompt reaches the engine before the files have been read, and a
daemon that dies in between owes nothing. The price is that the agent's lock is held meanwhile.

The point before a turn is what keeps a person's own edits between two turns out of its diff, and
safe from its undo.
"""

import contextlib
import os
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent
from trio_swarm.agents.core import moves, queue
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger, turn_id, turn_number
from trio_swarm.agents.core.points import Bookmark, Point, TurnPoints
from trio_swarm.agents.core.stored import Spec
from trio_swarm.config import Settings, SettingsFile
from trio_swarm.protocol import events, limits
from trio_swarm.protocol.errors import SwarmError, listing
from trio_swarm.timeline import engine_history
from trio_swarm.worktrees import kept_snapshots
from trio_swarm.worktrees.kept_snapshots import CheckoutState
from trio_swarm.worktrees.worktree import AgentWorktree

SECONDS = 20


@dataclass
class _Latest:
    """An agent's latest snapshot, which spares the next one its commit if nothing has changed."""

    state: CheckoutState | None = None
    commit: str = ""
    remark: str | None = None
    was_too_slow: bool = False


class PointTaker:
    def __init__(self, settings: SettingsFile) -> None:
        self._settings = settings
        self._latest: WeakKeyDictionary[Agent, _Latest] = WeakKeyDictionary()

    async def add_to(self, agent: Agent, change: Change) -> None:
        turns = (it for it in change.added if isinstance(it, events.TurnStarted | events.TurnEnded))
        if not (found := [it for it in turns if not it.joined]):
            return
        ended = [it for it in found if isinstance(it, events.TurnEnded) and it.started_at]
        has_started = any(isinstance(it, events.TurnStarted) for it in found)
        agent.is_taking_point = True
        try:
            after = None
            if ended and not _has_gone_on(change):
                after = await self._take(agent, change, change.ledger, ended[-1].turn or "")
                change.add_snapshot(ended[-1].turn, after.snapshot)
            for event in ended:
                number, running = turn_number(event.turn), agent.ledger.running
                before = agent.ledger.before if running and running.number == number else None
                change.points.append(
                    TurnPoints(number, before, after if event is ended[-1] else None)
                )
                change.ledger.before = None
            if has_started and change.ledger.running:
                change.ledger.before = after or await self._take_before(agent, change)
        finally:
            agent.is_taking_point = False

    async def _take_before(self, agent: Agent, change: Change) -> Point | None:
        assert change.ledger.running is not None
        name = f"before-{turn_id(change.ledger.running.number)}"
        # What a person types first into a terminal has no earlier turn to go back to.
        is_first = not (agent.ledger.started or agent.ledger.has_history)
        is_seen_at_once = change.ledger.running.started_at == change.now
        if _is_engines_start(change) and not (is_first and is_seen_at_once):
            return None
        return await self._take(agent, change, agent.ledger, name)

    async def _take(self, agent: Agent, change: Change, ledger: Ledger, name: str) -> Point:
        settings, snapshot = self._settings.current(), None
        bookmark = await bookmark_of(agent, change.spec, ledger, settings)
        if change.spec.worktree:
            latest = self._latest.setdefault(agent, _Latest())
            snapshot, remark = await _snapshot(agent, latest, name)
            if remark and remark != latest.remark:
                change.notice(remark)
            latest.remark = remark
        return Point(change.now, snapshot, bookmark)


async def bookmark_of(
    agent: Agent, spec: Spec, ledger: Ledger, settings: Settings
) -> Bookmark | None:
    """Mark how far the conversation has come. The engine must be between turns."""
    if spec.engine == "shell" or ledger.is_plain_terminal(spec):
        return None
    handover = ledger.handover
    if handover.start_from:
        return handover.start_from
    spec = moves.with_choice(spec, handover.left) if handover.left else spec
    top, home = engine_history.top_of(spec), os.path.expanduser("~")
    bookmark = Bookmark(
        engine=spec.engine, profile=spec.profile, top=top, home=home, since=handover.since
    )
    if handover.brief:
        return bookmark
    if ledger.conversation is None or (
        ledger.launch and ledger.launch.is_fresh and not ledger.has_history
    ):
        return replace(bookmark, is_blank=True)
    bookmark = replace(bookmark, conversation=ledger.conversation)
    with contextlib.suppress(SwarmError, OSError):  # Then a brief is the way to go on.
        folder = engine_history.folder_for(spec, agent.store.env(), settings)
        return await trio.to_thread.run_sync(engine_history.mark, bookmark, folder)
    return bookmark


async def _snapshot(agent: Agent, latest: _Latest, name: str) -> tuple[str | None, str | None]:
    """Return the commit, and whatever a person should know of it. A failure fails no turn."""
    is_start, lacking = (
        name.startswith("before-"),
        "No snapshot was taken, so there is no undo to here.",
    )
    if is_start and latest.was_too_slow:
        return None, latest.remark
    try:
        with trio.move_on_after(SECONDS) as patience:
            worktree = AgentWorktree.of(agent)
            state, too_large = await kept_snapshots.look(worktree)
            commit = latest.commit
            if state != latest.state:
                commit = await kept_snapshots.write(worktree.repository, state)
            if state != latest.state or not is_start:
                await kept_snapshots.give_name(worktree, name, commit)
            latest.state, latest.commit = state, commit
    except (SwarmError, OSError) as error:
        return None, f"{lacking} {error}"
    latest.was_too_slow = patience.cancelled_caught
    if latest.was_too_slow:
        return None, f"{lacking} git took over {SECONDS} s."
    size = kept_snapshots.LARGEST_FILE // limits.MIB
    left_out = f"Snapshots leave out untracked files of over {size} MiB:{listing(too_large)}"
    return commit, left_out if too_large else None


def _has_gone_on(change: Change) -> bool:
    """Whether the engine has begun another turn by itself, or is about to for a steer."""
    return (
        _is_engines_start(change) if change.ledger.running else bool(queue.offered(change.ledger))
    )


def _is_engines_start(change: Change) -> bool:
    running, launch = change.ledger.running, change.ledger.launch
    assert running is not None
    is_steer = launch is not None and launch.self_started == running.number
    return is_steer or change.queued(running.number).source in ("engine", "terminal")
