from trio_swarm.agents import authority
from trio_swarm.protocol import methods
from trio_swarm.protocol.records import Relay
from trio_swarm.relay import editing
from trio_swarm.server.call import Call, handler


@handler
async def add(call: Call, asked: methods.AddRelay) -> Relay:
    _check_caller(call)
    return await editing.add(call.services.relay, asked)


@handler
async def list_all(call: Call, asked: methods.ListRelays) -> methods.RelayList:
    call.services.relay.check()
    return methods.RelayList(call.services.relay.describe())


@handler
async def update(call: Call, asked: methods.UpdateRelay) -> Relay:
    _check_caller(call)
    return await editing.update(call.services.relay, asked)


@handler
async def remove(call: Call, asked: methods.RemoveRelay) -> Relay:
    _check_caller(call)
    return await editing.remove(call.services.relay, asked.relay)


@handler
async def test(call: Call, asked: methods.TryRelay) -> Relay:
    worker = call.services.relay.find(asked.relay)
    call.step_aside()
    await worker.test()
    return worker.describe()


def _check_caller(call: Call) -> None:
    """A destination can run a program or be sent a file's contents, and a pause hides a request."""
    authority.check_grant(call.caller(), "all", "change the relay's destinations")
