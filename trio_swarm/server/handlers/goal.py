"""The methods about goals."""

import math

import trio

from trio_swarm.agents import Agent, authority, launch_environment, prompt_outcome
from trio_swarm.agents.core.attention import attention
from trio_swarm.agents.core.goal import MergeOrder
from trio_swarm.goals import ordering, proposing, stages, terms
from trio_swarm.protocol import methods, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler
from trio_swarm.server.handlers.turn import number_of


@handler(authority=authority.to_retry)
async def retry(call: Call, asked: methods.RetryGoal) -> records.Agent:
    agent = await call.agent(asked.agent)
    async with agent.change() as change:
        stages.retry(change)
    return agent.describe()


@handler(authority=authority.to_propose)
async def open_pull_request(call: Call, asked: methods.OpenPullRequest) -> records.Agent:
    agent = await call.agent(asked.agent, whole=True)
    call.step_aside()
    goal = agent.ledger.goal
    if not (goal and goal.stage == "landing" and goal.land == "pr"):  # Or this is a repeat.
        await launch_environment.renew(agent, call.roster.context)
        await proposing.check_possible(agent)
        settings = call.roster.context.settings.current()
        check = (
            None
            if goal and goal.asked.check
            else terms.check_in_settings(agent.spec, agent.store.env(), settings)
        )
        order = MergeOrder(message=asked.title, check=check, land="pr", draft=asked.draft)
        await ordering.queue_merge(agent, order, force=asked.force, seen=asked.tree)

    def is_answered() -> bool:
        goal = agent.ledger.goal
        return not (
            goal and goal.is_open and goal.land == "pr" and not goal.is_pushed and not goal.reason
        )

    await agent.wait_until(is_answered)
    goal = agent.ledger.goal
    if goal and (goal.is_pushed or (goal.url and goal.outcome == "done")):
        return agent.describe()
    if goal and goal.reason:
        goes_on = " It goes on by itself once it can." if goal.is_open else ""
        raise SwarmError(goal.reason.code, f"{goal.reason.detail}{goes_on}")
    raise SwarmError(
        Code.AGENT_BUSY, f"{agent.spec.name} was given other work, so nothing was pushed."
    )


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


@handler(authority=authority.any_agent)
async def covers(call: Call, asked: methods.GoalCovers) -> methods.Coverage:
    agent = await call.agent(asked.agent, archived=True)
    return methods.Coverage(prompt_outcome.own_ending(agent, number_of(agent, asked.turn)))


def has_ended(agent: Agent) -> bool:
    return agent.ledger.goal is None or agent.ledger.goal.outcome is not None
