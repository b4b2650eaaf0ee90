"""The methods that undo, fork and archive."""

import trio
from msgspec.structs import asdict

from trio_swarm.agents import authority, spawning
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler
from trio_swarm.server.handlers import worktree
from trio_swarm.timeline import archiving, carrying, forking, parcels, undoing

_TO_FORK = authority.OnlyWithAll("fork an agent, which passes on that one's permissions")


@handler(authority=authority.to_undo)
async def undo(call: Call, asked: methods.UndoTurns) -> methods.Undone:
    agent = await call.agent(asked.agent, whole=True)
    call.step_aside()
    return await undoing.undo(call.roster, agent, asked)


@handler(authority=_TO_FORK)
async def fork(call: Call, asked: methods.Fork) -> methods.ForkedAgent:
    if (asked.agent is None) == (asked.parcel is None):
        raise SwarmError(Code.INVALID_PARAMS, "agent.fork needs either `agent` or `parcel`.")
    call.step_aside()
    if known := spawning.spawned_with(call.roster, asked.key):
        made = forking.Forked(known, carrying.memory_of(known))
    elif asked.agent:
        source = await call.agent(asked.agent, archived=True)
        made = await forking.fork(call.roster, source, asked, call.caller())
    else:
        made = await parcels.fork(call.roster, asked, call.caller())
    record = asdict(await worktree.once_checked_out(call, made.agent))
    return methods.ForkedAgent(**record, memory=made.memory, warnings=made.warnings)


@handler(authority=authority.any_agent)
async def archive(call: Call, asked: methods.ArchiveAgent) -> methods.RemovedAgent:
    agent = await call.agent(asked.agent, whole=True, archived=True)
    if agent.ledger.is_archived:
        return methods.RemovedAgent(agent.id)
    call.step_aside()
    return await archiving.archive(call.roster, agent, force=asked.force)


@handler(authority=authority.OnlyWithAll("delete archives and saved files"))
async def prune(call: Call, asked: methods.PruneArchive) -> methods.Pruned:
    call.step_aside()
    return methods.Pruned(await archiving.prune(call.roster, asked.before, set(asked.delete)))


@handler(authority=_TO_FORK)
async def describe(call: Call, asked: methods.DescribeRepository) -> methods.RepositoryMarks:
    agent = await call.agent(asked.agent, archived=True)
    call.step_aside()
    return await parcels.marks_of(agent)


@handler(authority=_TO_FORK)
async def find_clone(call: Call, asked: methods.FindRepository) -> methods.FoundClone:
    call.step_aside()
    return await parcels.find_clone(call.roster, asked)


@handler(authority=_TO_FORK)
async def make_parcel(call: Call, asked: methods.MakeParcel) -> methods.MadeParcel:
    agent = await call.agent(asked.agent, archived=True)
    call.step_aside()
    return await parcels.make(call.roster, agent, asked)


@handler(authority=_TO_FORK)
async def read_parcel(call: Call, asked: methods.ReadParcel) -> methods.ParcelPart:
    await call.wait_for_room()
    places = call.roster.context.places
    return methods.ParcelPart(await trio.to_thread.run_sync(parcels.read_part, places, asked))


@handler(authority=_TO_FORK)
async def write_parcel(call: Call, asked: methods.WriteParcel) -> methods.Nothing:
    await trio.to_thread.run_sync(parcels.write_part, call.roster.context.places, asked)
    return methods.Nothing()
