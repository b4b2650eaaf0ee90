"""The methods that look across agents: the digest and the search."""

import itertools
from collections import Counter
from datetime import datetime, timedelta

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, authority, search
from trio_swarm.agents.core.attention import attention
from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.limits import counted_removal, removed_turns
from trio_swarm.protocol import events, limits, methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Problem, Turn, Usage
from trio_swarm.server.call import Call, handler
from trio_swarm.server.handlers import worktree
from trio_swarm.system import clock

_LINE_CHARACTERS = 200


@handler(authority=authority.any_agent)
async def digest(call: Call, asked: methods.ReadDigest) -> methods.Digest:
    since, jobs = asked.since or clock.now() - timedelta(days=1), call.services.jobs
    call.step_aside()
    agents = await call.agents(asked.scope, archived=True)
    briefs: list[methods.Brief] = []
    figures: list[removed_turns.Figures] = []
    problems = [*call.services.problems(), *call.roster.archive.problems.values()]
    for agent in (agent for agent in agents if agent.ledger.active_at >= since):
        try:
            async for turn in counted_removal.ended_turns(agent, since):
                briefs.append(_brief(agent, turn))
                figures.append(counted_removal.figures_of(agent, turn))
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
        if run.turn is None or not (run.agent in call.roster.agents or run.agent in ids)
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
    moves = [
        replace(move, name=agent.spec.name)
        for agent in agents
        for move in agent.ledger.moves
        if move.time >= since
    ]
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
        moves=sorted(moves, key=lambda move: move.time)[-limits.PAGE_COUNT :],
        problems=problems,
    )


@handler(authority=authority.any_agent)
async def find(call: Call, asked: methods.Search) -> methods.Matches:
    call.step_aside()
    if asked.agent:
        agents, problems = [await call.agent(asked.agent, archived=True)], []
    else:
        agents = await call.agents(asked.scope, archived=True)
        problems = [*call.roster.unreadable.values(), *call.roster.archive.problems.values()]
    found: list[methods.Match] = []

    def read_logs() -> None:
        for agent in sorted(agents, key=lambda agent: agent.ledger.active_at, reverse=True):
            hits = search.matches(agent.store.log, asked.text, trio.from_thread.check_cancelled)
            try:
                for event, line in itertools.islice(hits, asked.limit + 1 - len(found)):
                    found.append(_match(agent, event, line))
            except (SwarmError, OSError) as error:
                problems.extend(_unread(agent, error))

    await trio.to_thread.run_sync(read_logs)
    return methods.Matches(found[: asked.limit], len(found) > asked.limit, problems)


def _is_news(agent: Agent, since: datetime) -> bool:
    ledger = agent.ledger
    needs_person = attention(agent.spec, ledger) is not None
    return not agent.is_gone and (ledger.is_busy or needs_person or ledger.active_at >= since)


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
        undone=turn.undone,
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
    return [] if agent.is_gone else [left_out]
