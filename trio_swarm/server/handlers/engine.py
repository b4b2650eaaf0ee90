"""The methods that start an engine only to learn something about it."""

from trio_swarm.agents import authority, engine_check, launch_plan, spawning
from trio_swarm.protocol import methods
from trio_swarm.server.call import Call, handler


@handler(authority=authority.any_agent)
async def check(call: Call, asked: methods.CheckEngines) -> methods.EngineChecks:
    env = launch_plan.capture(asked.env)
    call.step_aside()
    async with call.services.checking_engines:
        return methods.EngineChecks(await engine_check.check_engines(call.roster.context, env))


@handler(authority=authority.any_agent)
async def options(call: Call, asked: methods.ListOptions) -> methods.EngineOptions:
    context = call.roster.context
    call.step_aside()
    async with call.services.checking_engines:
        models = await call.services.model_lists.of(context, asked)
    settings = context.settings.current()
    usual = spawning.default_permissions(settings, sandbox=settings.defaults.sandbox)
    return methods.EngineOptions(usual, models)
