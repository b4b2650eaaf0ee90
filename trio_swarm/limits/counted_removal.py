"""Removing an agent so that its turns and their cost stay counted in the digest."""

import contextlib
import logging
from collections.abc import AsyncIterator
from datetime import datetime

import trio

from trio_swarm.agents import Agent, Roster, spawning
from trio_swarm.agents.core import queue
from trio_swarm.limits import removed_turns
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.records import Turn
from trio_swarm.system import clock

logger = logging.getLogger(__name__)


async def remove(roster: Roster, agent: Agent, *, force: bool, release: spawning.Release) -> None:
    """Remove an agent, and store what later digests count of it before its log goes."""
    turns: list[removed_turns.Figures] = []
    is_stored = False

    async def release_and_count(id_: str) -> None:
        nonlocal is_stored
        await release(id_)
        turns.extend(await _recent_figures(agent))
        with contextlib.suppress(OSError):
            await _store(roster, agent, turns)
            is_stored = True

    with trio.CancelScope(shield=True):
        await spawning.remove(roster, agent, force=force, release=release_and_count)
        if not is_stored:  # The disk may have been full until now.
            await _store_or_warn(roster, agent, turns)


async def keep_figures(roster: Roster, agent: Agent) -> None:
    """The same for an archived agent that is about to be deleted."""
    await _store_or_warn(roster, agent, await _recent_figures(agent))


async def _store(roster: Roster, agent: Agent, turns: list[removed_turns.Figures]) -> None:
    folder = roster.context.places.removed
    await trio.to_thread.run_sync(removed_turns.keep, folder, agent.spec, turns, clock.now())


async def _store_or_warn(roster: Roster, agent: Agent, turns: list[removed_turns.Figures]) -> None:
    try:
        await _store(roster, agent, turns)
    except OSError as error:
        logger.warning("%s: its turns are no longer counted: %s", agent.id, error)


async def _recent_figures(agent: Agent) -> list[removed_turns.Figures]:
    found = []
    try:
        async for turn in ended_turns(agent, clock.now() - removed_turns.KEPT_FOR):
            found.append(figures_of(agent, turn))
    except (SwarmError, OSError) as error:
        logger.warning("%s: not all its turns stay counted: %s", agent.id, error)
    return found


async def ended_turns(agent: Agent, since: datetime) -> AsyncIterator[Turn]:
    for number in queue.unfinished_at(agent.ledger, agent.store, since):
        await trio.lowlevel.checkpoint()
        if (turn := agent.turn(number)).ended_at:
            yield turn


def figures_of(agent: Agent, turn: Turn) -> removed_turns.Figures:
    assert turn.ended_at
    assert turn.status not in ("queued", "working", "blocked")
    is_continued, lacks_cost = turn.continued_by is not None, _lacks_cost(agent, turn)
    return removed_turns.Figures(
        turn.id, turn.ended_at, turn.status, turn.usage, is_continued, lacks_cost
    )


def _lacks_cost(agent: Agent, turn: Turn) -> bool:
    """A shell's turns are free, but for those of an engine that was typed into it."""
    is_typed_in = agent.spec.terminal and (turn.source == "terminal" or bool(turn.conversation))
    has_model = agent.spec.engine != "shell" or is_typed_in
    has_run = turn.started_at is not None and not turn.joined
    return has_model and has_run and turn.usage.cost_usd is None
