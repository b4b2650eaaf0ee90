"""The method that tries each engine, for `swarm doctor`."""

from trio_swarm.agents import authority, engine_check, launch_plan
from trio_swarm.protocol import methods
from trio_swarm.server.call import Call, handler


@handler(authority=authority.any_agent)
async def check(call: Call, asked: methods.CheckEngines) -> methods.EngineChecks:
    env = launch_plan.capture(asked.env)
    call.step_aside()
    async with call.services.checking_engines:
        return methods.EngineChecks(await engine_check.check_engines(call.roster.context, env))
