"""The methods that start, change, prompt and end an agent."""

from typing import cast

import trio
from msgspec.structs import asdict

from trio_swarm.agents import (
    Agent,
    authority,
    commands,
    launch_plan,
    neighbours,
    spawn_options,
    spawning,
)
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.lifecycle import Stage
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.backlog import applying, drafting
from trio_swarm.goals import prerequisites, proposing, terms
from trio_swarm.limits import counted_removal
from trio_swarm.protocol import methods, records
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.server.call import Call, handler
from trio_swarm.server.handlers import worktree
from trio_swarm.server.handlers.turn import as_placed, number_of
from trio_swarm.system import files
from trio_swarm.timeline import archiving
from trio_swarm.worktrees import preparing, scripts
from trio_swarm.worktrees.removal import Removal


@handler(authority=authority.to_spawn)
async def spawn(call: Call, asked: methods.Spawn) -> methods.SpawnedAgent:
    if asked.from_:
        await call.agent(asked.from_, archived=True)  # The survey may yet end its turn.
    agent, warnings = await drafting.spawn(call.roster, asked, call.caller())
    warnings += neighbours.warnings(agent.spec, call.roster.agents.values())
    record = (
        await worktree.once_checked_out(call, agent) if agent.spec.worktree else agent.describe()
    )
    return methods.SpawnedAgent(**asdict(record), warnings=warnings)


@handler(authority=authority.any_agent)
async def options(call: Call, asked: methods.ListSpawnOptions) -> methods.SpawnOptions:
    env, settings = launch_plan.capture(asked.env), call.roster.context.settings.current()
    call.step_aside()
    folders = spawn_options.recent_folders(await call.agents(None, archived=True))
    folders += [asked.cwd] if asked.cwd else []
    return methods.SpawnOptions(
        projects=await trio.to_thread.run_sync(
            spawn_options.projects, folders, abandon_on_cancel=True
        ),
        engines=list(spawn_options.engines(settings, env)),
        sandbox=settings.defaults.sandbox,
    )


@handler(authority=authority.OnlyWithAll("start several tasks at once"))
async def apply(call: Call, asked: methods.Apply) -> methods.AppliedTasks:
    if caller := call.caller():
        for task in asked.tasks:
            authority.to_spawn(caller, task, call.roster)
    return await applying.apply(call.roster, asked, caller)


@handler(authority=authority.any_agent)
async def list_agents(call: Call, asked: methods.ListAgents) -> methods.AgentList:
    known = records.Agent.__struct_fields__
    for name in set(asked.fields).difference(known):
        hint = suggestion(name, list(known))
        raise SwarmError(Code.INVALID_PARAMS, f"An agent has no field {name[:100]!r}.{hint}")
    fields = " ".join(dict.fromkeys(asked.fields))
    encoded = [it.encoded(fields) for it in await call.agents(asked.scope, archived=asked.all)]
    return methods.AgentList(cast(list[records.Agent], encoded))


@handler(authority=authority.any_agent)
async def get(call: Call, asked: methods.GetAgent) -> records.Agent:
    return (await call.agent(asked.agent, archived=True)).describe()


@handler(authority=authority.any_agent)
async def rules(call: Call, asked: methods.GetRules) -> methods.RulesInForce:
    found = call.roster.context.rules_of((await call.agent(asked.agent, archived=True)).spec)
    return methods.RulesInForce(
        allow=tuple(dict.fromkeys(rule.text for rule in found.allow)),
        deny=tuple(dict.fromkeys(rule.text for rule in found.deny)),
    )


@handler(authority=authority.to_update)
async def update(call: Call, asked: methods.Update) -> records.Agent:
    agent = await call.agent(asked.agent)
    given, settings = terms.given_in(asked), call.roster.context.settings.current()
    env, caller = (agent.store.env(), call.caller()) if given else ({}, None)
    awaited = await prerequisites.update(call.roster, agent, asked)
    if asked.land == "pr" and agent.spec.worktree:
        await proposing.check_possible(agent)

    def set_goal(change: Change) -> None:
        terms.apply(change, given, env, settings, caller)
        if awaited:
            prerequisites.apply(call.roster, change, awaited)

    await spawning.update(call.roster, agent, asked, set_goal)
    await call.services.enforcer.review(agent)
    return agent.describe()


@handler(authority=authority.to_give_work)
async def send(call: Call, asked: methods.Send) -> methods.PlacedTurn:
    agent = await _find_attached(call, asked.agent, asked.attachment)
    source = authority.source(call.caller())
    prompt = Prompt(asked.prompt, source, asked.key, when=asked.when, if_done=asked.if_done)
    if asked.image:
        prompt = await commands.with_images(agent, prompt, asked.image)
    turn = as_placed(agent, await commands.place(agent, prompt, to_shell=asked.shell))
    await call.services.enforcer.review(agent)  # So that the sender finds it held, if it is.
    return turn


@handler(authority=authority.to_answer)
async def answer(call: Call, asked: methods.Answer) -> records.Agent:
    agent = await _find_attached(call, asked.agent, asked.attachment)
    await commands.answer(agent, asked)
    return agent.describe()


@handler(authority=authority.any_agent)
async def cancel(call: Call, asked: methods.Cancel) -> records.Agent:
    agent = await call.agent(asked.agent, whole=True)
    only = number_of(agent, asked.turn) if asked.turn else None
    if asked.if_queued:
        await commands.withdraw(agent, number_of(agent, asked.turn))
    elif (number := await commands.cancel(agent, only)) is not None:
        call.step_aside()
        with trio.move_on_after(commands.CANCEL_SECONDS):
            await agent.wait_until(lambda: not agent.ledger.is_unfinished(number))
        if agent.ledger.is_unfinished(number):
            raise _not_yet(agent, "cancelled")
    await call.services.enforcer.review(agent)
    return agent.describe()


@handler(authority=authority.any_agent)
async def stop(call: Call, asked: methods.Stop) -> records.Agent:
    agent = await call.agent(asked.agent, whole=True)
    try:
        await commands.stop(agent)
    except OSError as error:
        agent.owes_stop = True
        # It may well be this agent that is filling the disk.
        with trio.CancelScope(shield=True):
            await call.roster.context.keeper(agent).sweep(None)
            await scripts.end_strays(agent.store.folder)
        cause = files.explain(error, agent.store.folder)
        ended = "Its processes were ended. It is recorded as stopped once that can be written."
        raise SwarmError(cause.code, f"{ended} {cause}") from None
    call.step_aside()

    def is_over() -> bool:
        return agent.ledger.launch is None or agent.ledger.launch.ending != "stop"

    with trio.move_on_after(commands.STOP_SECONDS):
        await preparing.wait_for_stop(agent)
        await agent.wait_until(is_over)
        return agent.describe()
    raise _not_yet(agent, "stopped")


@handler(authority=authority.to_give_work)
async def resume(call: Call, asked: methods.Resume) -> records.Agent:
    agent = await call.agent(asked.agent)
    _step_aside_if_retiring(call, agent)
    await commands.let_retire(agent)
    await call.services.enforcer.review(agent)  # No limit is applied while an engine is ending.
    was_held_by_limit = agent.ledger.is_rationed
    if not was_held_by_limit or asked != methods.Resume(asked.agent):
        await commands.resume(agent, asked, call.roster.context)
    if was_held_by_limit:
        await call.services.enforcer.try_now(agent)
    return agent.describe()


@handler(authority=authority.any_agent)
async def remove(call: Call, asked: methods.Remove) -> methods.RemovedAgent:
    removal = Removal(call.roster)
    try:
        agent = await call.agent(asked.agent, whole=True, archived=True)
    except SwarmError as error:
        if not (asked.force and error.code == Code.DAMAGED_RECORD):
            raise
        call.step_aside()
        await trio.to_thread.run_sync(call.roster.former_names.add, asked.agent)
        id_ = await spawning.remove_damaged(call.roster, asked.agent, removal.release)
        return methods.RemovedAgent(id_, removal.saved, removal.kept)
    if agent.ledger.launch is not None or agent.spec.worktree:
        call.step_aside()
    if agent.ledger.is_archived:
        await archiving.delete(call.roster, agent)
        return methods.RemovedAgent(agent.id)
    await trio.to_thread.run_sync(call.roster.former_names.add, agent.spec.name, agent.id)
    try:
        await counted_removal.remove(call.roster, agent, force=asked.force, release=removal.release)
    except SwarmError:
        if not agent.ledger.is_archived:  # An archive may have been quicker.
            raise
        await archiving.delete(call.roster, agent)
    return methods.RemovedAgent(agent.id, removal.saved, removal.kept)


@handler(authority=authority.any_agent)
async def attach(call: Call, asked: methods.Attach) -> methods.Attachment:
    agent = await call.agent(asked.agent)
    _step_aside_if_retiring(call, agent)
    return methods.Attachment(await call.attachments.attach(agent))


@handler(authority=authority.any_agent)
async def detach(call: Call, asked: methods.Detach) -> methods.Attachment:
    agent = await call.agent(asked.agent)
    call.after_reply.append(await call.attachments.hold(agent, asked.attachment))
    call.attachments.detach(agent, asked.attachment)
    return methods.Attachment(asked.attachment)


async def _find_attached(call: Call, word: str, attachment: str | None) -> Agent:
    """Find an agent and, given an attachment, keep that active until the reply is sent."""
    agent = await call.agent(word)
    if attachment is not None:
        _step_aside_if_retiring(call, agent)
        call.after_reply.append(await call.attachments.hold(agent, attachment))
    return agent


def _step_aside_if_retiring(call: Call, agent: Agent) -> None:
    if agent.lifecycle.stage is Stage.RETIRING:
        call.step_aside()


def _not_yet(agent: Agent, what: str) -> SwarmError:
    why = f" {agent.trouble}" if agent.trouble else ""
    return SwarmError(Code.TIMEOUT, f"{agent.spec.name} is still being {what}.{why}")
