"""The methods about the relay's destinations."""

from trio_swarm.agents import authority
from trio_swarm.protocol import methods
from trio_swarm.protocol.records import Relay
from trio_swarm.relay import editing
from trio_swarm.server.call import Call, handler

# A destination can run a program or be sent a file's contents, and a pause hides a request.
_CHANGES_DESTINATIONS = authority.OnlyWithAll("change the relay's destinations")


@handler(authority=_CHANGES_DESTINATIONS)
async def add(call: Call, asked: methods.AddRelay) -> Relay:
    return await editing.add(call.services.relay, asked)


@handler(authority=authority.any_agent)
async def list_all(call: Call, asked: methods.ListRelays) -> methods.RelayList:
    call.services.relay.check()
    return methods.RelayList(call.services.relay.describe())


@handler(authority=_CHANGES_DESTINATIONS)
async def update(call: Call, asked: methods.UpdateRelay) -> Relay:
    return await editing.update(call.services.relay, asked)


@handler(authority=_CHANGES_DESTINATIONS)
async def remove(call: Call, asked: methods.RemoveRelay) -> Relay:
    return await editing.remove(call.services.relay, asked.relay)


@handler(authority=authority.any_agent)
async def test(call: Call, asked: methods.TryRelay) -> Relay:
    worker = call.services.relay.find(asked.relay)
    call.step_aside()
    await worker.test()
    return worker.describe()
