"""The methods that read turns and threads, wait for a turn or move one."""

import math

import trio
from msgspec.structs import asdict

from trio_swarm.agents import Agent, authority, commands, threads
from trio_swarm.agents.core import queue
from trio_swarm.agents.core.attention import attention
from trio_swarm.agents.prompt_outcome import Work, work_of
from trio_swarm.protocol import limits, methods, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler
from trio_swarm.timeline import past


@handler(authority=authority.any_agent)
async def list_turns(call: Call, asked: methods.ListTurns) -> methods.TurnPage:
    agent = await call.agent(asked.agent, archived=True)
    ledger, after = agent.ledger, number_of(agent, asked.after) if asked.after else 0
    numbers: range | list[int] = range(after + 1, ledger.turns + 1)
    if asked.unfinished_at:
        unfinished = queue.unfinished_at(ledger, agent.store, asked.unfinished_at)
        numbers = sorted(number for number in unfinished if number > after)
    page: list[records.Turn] = []
    size = 0
    for number in numbers[: min(asked.limit, limits.PAGE_COUNT)]:
        turn = agent.turn(number)
        size += len(turn.prompt.encode()) + len((turn.result or "").encode())
        if page and size > limits.PAGE_BYTES:
            break
        page.append(turn)
    return methods.TurnPage(page, more=len(page) < len(numbers))


@handler(authority=authority.any_agent)
async def get(call: Call, asked: methods.GetTurn) -> records.Turn:
    agent = await call.agent(asked.agent, archived=True)
    return agent.turn(number_of(agent, asked.turn))


@handler(authority=authority.any_agent)
async def wait(call: Call, asked: methods.WaitTurn) -> records.Turn:
    agent = await call.agent(asked.agent, archived=True)
    number = number_of(agent, asked.turn)
    call.step_aside()

    def is_over() -> bool:
        if asked.or_blocked and attention(agent.spec, agent.ledger):
            return True
        if agent.ledger.is_unfinished(number):
            return False
        return not asked.background or work_of(agent, number).outcome is not None

    seconds = math.inf if asked.timeout is None else asked.timeout
    with trio.move_on_after(seconds), call.services.enforcer.waiting(call.caller(), agent):
        await agent.wait_until(is_over)
    await call.wait_for_room()  # Many waits can end at once, each with a long result.
    work = work_of(agent, number) if asked.background else Work([agent.turn(number)], [])
    if is_over():
        return work.outcome or work.unfinished or work.turns[-1]
    late = work.unfinished
    still = f"Turn {late.id} of" if late else "Background work of"
    how = late.status if late else f"going on: {'; '.join(work.background)}"
    raise SwarmError(Code.TIMEOUT, f"{still} {agent.spec.name} is still {how}.")


@handler(authority=authority.to_give_work)
async def move(call: Call, asked: methods.MoveTurn) -> methods.PlacedTurn:
    agent = await call.agent(asked.agent)
    number = number_of(agent, asked.turn)
    return as_placed(agent, await commands.move(agent, number, asked.position, now=asked.now))


def as_placed(agent: Agent, placed: commands.Placement) -> methods.PlacedTurn:
    return methods.PlacedTurn(**asdict(agent.turn(placed.number)), warnings=placed.warnings)


@handler(authority=authority.any_agent)
async def list_threads(call: Call, asked: methods.ListThreads) -> methods.ThreadPage:
    agent = await call.agent(asked.agent, archived=True)
    after = number_of(agent, asked.after) if asked.after else 0
    call.step_aside()
    return await threads.page(agent, after, min(asked.limit, limits.PAGE_COUNT))


def number_of(agent: Agent, turn: str | None) -> int:
    latest, name = agent.ledger.turns, agent.spec.name
    if not latest:
        raise SwarmError(Code.TURN_NOT_FOUND, f"{name} has had no turn. Send it a prompt.")
    if turn is not None:
        return past.number_of(agent, turn)
    undone = set(agent.ledger.undone)
    return next((number for number in range(latest, 0, -1) if number not in undone), latest)
