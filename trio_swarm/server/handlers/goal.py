"""The methods about goals."""

import math
from collections.abc import Callable, Mapping

import trio

from trio_swarm.agents import Agent, authority
from trio_swarm.agents.core.attention import attention
from trio_swarm.agents.core.change import Change
from trio_swarm.goals import stages, terms
from trio_swarm.protocol import methods, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler


def setter(
    call: Call, asked: methods.Spawn | methods.Update
) -> Callable[[Change, Mapping[str, str]], None]:
    """Return what adds the goal, if one was asked for, to the commit of a spawn or an update."""
    given, settings = terms.given_in(asked), call.roster.context.settings.current()
    caller = call.caller() if given else None
    return lambda change, env: terms.apply(change, given, env, settings, caller)


@handler(authority=authority.to_retry)
async def retry(call: Call, asked: methods.RetryGoal) -> records.Agent:
    agent = await call.agent(asked.agent)
    async with agent.change() as change:
        stages.retry(change)
    return agent.describe()


@handler(authority=authority.any_agent)
async def wait(call: Call, asked: methods.WaitGoal) -> records.Agent:
    agent = await call.agent(asked.agent, archived=True)
    call.step_aside()

    def is_over() -> bool:
        is_blocked = asked.or_blocked and attention(agent.spec, agent.ledger) is not None
        return is_blocked or has_ended(agent)

    seconds = math.inf if asked.timeout is None else asked.timeout
    with trio.move_on_after(seconds), call.services.enforcer.waiting(call.caller(), agent):
        await agent.wait_until(is_over)
    if not is_over() and agent.ledger.goal:
        still = f"The goal of {agent.spec.name} is still {agent.ledger.goal.stage}."
        raise SwarmError(Code.TIMEOUT, still)
    return agent.describe()


def has_ended(agent: Agent) -> bool:
    return agent.ledger.goal is None or not agent.ledger.goal.is_open
