"""The methods that look across agents: the digest and the search."""

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime, timedelta

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, authority, search, spawning
from trio_swarm.agents.core import queue
from trio_swarm.agents.core.attention import attention
from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.limits import removed_turns
from trio_swarm.protocol import events, limits, methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Problem, Turn, Usage
from trio_swarm.server.call import Call, handler
from trio_swarm.server.handlers import worktree
from trio_swarm.system import clock

logger = logging.getLogger(__name__)

_LINE_CHARACTERS = 200


@handler(authority=authority.any_agent)
async def digest(call: Call, asked: methods.ReadDigest) -> methods.Digest:
    since, jobs = asked.since or clock.now() - timedelta(days=1), call.services.jobs
    call.step_aside()
    agents = await call.agents(asked.scope)
    briefs: list[methods.Brief] = []
    figures: list[removed_turns.Figures] = []
    problems = call.services.problems()
    for agent in (agent for agent in agents if agent.ledger.active_at >= since):
        try:
            async for turn in _ended_turns(agent, since):
                briefs.append(_brief(agent, turn))
                figures.append(_figures(agent, turn))
        except (SwarmError, OSError) as error:
            problems += _unread(agent, error)
    # If some must be left out, it is those that went well.
    kept = sorted(briefs, key=lambda brief: (brief.status != "done", brief.ended_at))
    ids = {agent.id for agent in agents}
    living = {
        removed_turns.file_name(agent.spec) for agent in (*agents, *call.roster.agents.values())
    }
    try:
        folder = call.roster.context.places.removed
        gone = await trio.to_thread.run_sync(removed_turns.read, folder, since, living)
    except OSError as error:
        gone = []
        problems.append(Problem(Code.SYSTEM_ERROR, f"Removed agents are not counted: {error}"))
    runs = [
        run
        for entry in jobs.registry.entries.values()
        for run in entry.record.runs
        if run.ended_at and run.ended_at >= since and (asked.scope is None or run.agent in ids)
        if run.turn is None or run.agent not in call.roster.agents
    ]
    runs.sort(key=lambda run: run.due_at)
    # A job's run is counted as a run, also once its agent is gone.
    in_runs = {(removed_turns.mask(run.agent), run.turn) for run in runs[-limits.PAGE_COUNT :]}
    of_removed = [
        (turn, (agent.agent, turn.turn) in in_runs)
        for agent in gone
        if asked.scope is None or agent.scope in (None, asked.scope)
        for turn in agent.turns
        if turn.ended_at >= since
    ]
    counted = [*figures, *(turn for turn, is_run in of_removed if not is_run)]
    figures += [turn for turn, _ in of_removed]
    news = [agent for agent in agents if _is_news(agent, since)]
    return methods.Digest(
        since=since,
        turns=sorted(kept[-limits.PAGE_COUNT :], key=lambda brief: brief.ended_at),
        more=max(len(briefs), len(runs)) > limits.PAGE_COUNT,
        counts=Counter(turn.status for turn in counted if not turn.is_continued),
        usage=sum((turn.usage for turn in figures), Usage()),
        unpriced=sum(turn.lacks_cost for turn in figures),
        removed=sum(not turn.is_continued for turn, _ in of_removed),
        runs=runs[-limits.PAGE_COUNT :],
        agents=[agent.describe() for agent in news],
        unmerged=await worktree.unmerged(news, problems),
        problems=problems,
    )


@handler(authority=authority.any_agent)
async def find(call: Call, asked: methods.Search) -> methods.Matches:
    agents = [await call.agent(asked.agent)] if asked.agent else await call.agents(asked.scope)
    call.step_aside()
    found: list[methods.Match] = []
    problems = [] if asked.agent else list(call.roster.unreadable.values())

    def read_logs() -> None:
        for agent in sorted(agents, key=lambda agent: agent.ledger.active_at, reverse=True):
            log = agent.store.log.oldest_first()
            hits = search.matches(log, asked.text, trio.from_thread.check_cancelled)
            try:
                for event, line in itertools.islice(hits, asked.limit + 1 - len(found)):
                    found.append(_match(agent, event, line))
            except (SwarmError, OSError) as error:
                problems.extend(_unread(agent, error))

    await trio.to_thread.run_sync(read_logs)
    return methods.Matches(found[: asked.limit], len(found) > asked.limit, problems)


async def remove_keeping_figures(
    call: Call, agent: Agent, *, force: bool, release: spawning.Release
) -> None:
    """Remove an agent, and store what later digests count of it before its log goes."""
    turns: list[removed_turns.Figures] = []
    is_stored = False

    async def store() -> None:
        folder = call.roster.context.places.removed
        await trio.to_thread.run_sync(removed_turns.keep, folder, agent.spec, turns, clock.now())

    async def release_and_count(id_: str) -> None:
        nonlocal is_stored
        await release(id_)
        try:
            async for turn in _ended_turns(agent, clock.now() - removed_turns.KEPT_FOR):
                turns.append(_figures(agent, turn))
        except (SwarmError, OSError) as error:
            logger.warning("%s: not all its turns stay counted: %s", id_, error)
        with contextlib.suppress(OSError):
            await store()
            is_stored = True

    with trio.CancelScope(shield=True):
        await spawning.remove(call.roster, agent, force=force, release=release_and_count)
        if not is_stored:  # The disk may have been full until now.
            try:
                await store()
            except OSError as error:
                logger.warning("%s: its turns are no longer counted: %s", agent.id, error)


def _is_news(agent: Agent, since: datetime) -> bool:
    ledger = agent.ledger
    needs_person = attention(agent.spec, ledger) is not None
    return not agent.is_removed and (ledger.is_active or needs_person or ledger.active_at >= since)


async def _ended_turns(agent: Agent, since: datetime) -> AsyncIterator[Turn]:
    for number in queue.unfinished_at(agent.ledger, agent.store, since):
        await trio.lowlevel.checkpoint()
        if (turn := agent.turn(number)).ended_at:
            yield turn


def _figures(agent: Agent, turn: Turn) -> removed_turns.Figures:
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
    return has_model and turn.started_at is not None and turn.usage.cost_usd is None


def _brief(agent: Agent, turn: Turn) -> methods.Brief:
    assert turn.ended_at
    assert turn.status not in ("queued", "working", "blocked")
    asked = agent.store.queued(turn_number(turn.continues)) if turn.continues else turn
    return methods.Brief(
        agent=agent.id,
        name=agent.spec.name,
        turn=turn.id,
        source=asked.source,
        status=turn.status,
        prompt=_first_line(asked.prompt),
        result=turn.result and _first_line(turn.result),
        error=turn.error and replace(turn.error, detail=_first_line(turn.error.detail)),
        usage=turn.usage,
        started_at=turn.started_at,
        ended_at=turn.ended_at,
        unanswered=turn.unanswered,
        continued_by=turn.continued_by,
    )


def _first_line(text: str) -> str:
    return text.lstrip()[:_LINE_CHARACTERS].partition("\n")[0].rstrip()


def _match(agent: Agent, event: events.Event, line: str) -> methods.Match:
    return methods.Match(
        agent=agent.id,
        name=agent.spec.name,
        turn=event.turn,
        seq=event.seq,
        time=event.time,
        type=events.type_of(event),
        line=line,
    )


def _unread(agent: Agent, error: Exception) -> list[Problem]:
    left_out = Problem(Code.DAMAGED_RECORD, f"Its log was not read to the end: {error}", agent.id)
    return [] if agent.is_removed else [left_out]
