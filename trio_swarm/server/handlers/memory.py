"""The method that measures agents' memory."""

from trio_swarm.agents import authority
from trio_swarm.protocol import methods
from trio_swarm.server.call import Call, handler
from trio_swarm.system import memory


@handler(authority=authority.any_agent)
async def measure(call: Call, asked: methods.MeasureMemory) -> methods.Footprints:
    agents = [call.roster.find(word) for word in asked.agents]
    engines = {agent.store.folder: agent.ledger.pid for agent in agents if agent.ledger.pid}
    call.step_aside()
    sizes = await memory.by_owner(engines)
    found = [(agent.id, sizes.get(agent.store.folder, [])) for agent in agents]
    return methods.Footprints([methods.Footprint(id_, sum(each), len(each)) for id_, each in found])
