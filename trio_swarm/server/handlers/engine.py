from trio_swarm.agents import launching, trial
from trio_swarm.protocol import methods
from trio_swarm.server.call import Call, handler


@handler
async def check(call: Call, asked: methods.CheckEngines) -> methods.EngineChecks:
    env = launching.capture(asked.env)
    call.step_aside()
    async with call.services.checking_engines:
        return methods.EngineChecks(await trial.check_engines(call.roster.context, env))
