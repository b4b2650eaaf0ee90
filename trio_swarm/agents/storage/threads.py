"""Threads, read from the turns. `single` has one; `multi` has one for each conversation."""

import trio
from msgspec.structs import replace

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core.ledger import turn_number
from trio_swarm.agents.core.queue import FOLLOW_UPS
from trio_swarm.protocol import limits
from trio_swarm.protocol.methods import ThreadPage
from trio_swarm.protocol.records import Thread, Turn


async def page(agent: Agent, after: int, limit: int) -> ThreadPage:
    if agent.spec.threading == "single":
        return ThreadPage([] if after else await _only_thread(agent), more=False)
    threads: list[Thread] = []
    places: dict[str | None, int] = {}
    size, more = 0, False
    for number in range(after + 1, agent.ledger.turns + 1):
        if (turn := await _if_started(agent, number)) is None:
            continue
        if turn.source in FOLLOW_UPS:
            if (at := places.get(turn.conversation)) is not None:
                threads[at] = _with_follow_up(threads[at], turn)
        elif len(threads) >= limit or size > limits.PAGE_BYTES:
            more = True
        else:
            places[turn.conversation] = len(threads)
            threads.append(thread := _opened_by(agent, turn))
            size += len(thread.input.encode()) + len((thread.summary or "").encode())
    return ThreadPage(threads, more)


async def _only_thread(agent: Agent) -> list[Thread]:
    """The latest turn's status and input, and the latest reply that there is."""
    latest: list[Turn] = []
    for number in range(agent.ledger.turns, 0, -1):
        if turn := await _if_started(agent, number):
            latest.append(turn)
            if any(turn.result for turn in latest) and turn.source not in FOLLOW_UPS:
                break
    if not latest:
        return []
    first, number = None, 0
    while first is None:
        first = await _if_started(agent, number := number + 1)
    latest.sort(key=lambda turn: (turn.started_at, turn_number(turn.id)), reverse=True)
    asked = next((turn for turn in latest if turn.source not in FOLLOW_UPS), latest[0])
    thread = replace(
        _opened_by(agent, first),
        conversation=agent.ledger.conversation,
        status=latest[0].status,
        input=asked.prompt[: limits.TEXT_CHARACTERS],
        summary=next(filter(None, map(_summary, latest)), None),
        turns=agent.ledger.started,
    )
    return [thread]


async def _if_started(agent: Agent, number: int) -> Turn | None:
    await trio.lowlevel.checkpoint()
    if agent.is_gone:
        agent.check_exists()
    turn = agent.turn(number)
    return turn if turn.started_at and not turn.joined else None


def _opened_by(agent: Agent, turn: Turn) -> Thread:
    assert turn.started_at is not None
    return Thread(
        conversation=turn.conversation,
        agent=agent.id,
        threading=agent.spec.threading,
        status=turn.status,
        input=turn.prompt[: limits.TEXT_CHARACTERS],
        summary=_summary(turn),
        turns=1,
        first_turn=turn.id,
        started_at=turn.started_at,
    )


def _with_follow_up(thread: Thread, turn: Turn) -> Thread:
    summary = _summary(turn) or thread.summary
    return replace(thread, status=turn.status, summary=summary, turns=thread.turns + 1)


def _summary(turn: Turn) -> str | None:
    return turn.result and turn.result[: limits.TEXT_CHARACTERS]
