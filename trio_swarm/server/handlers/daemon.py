"""The methods about the daemon itself."""

import contextlib
import os
import socket
from typing import Any

import trio

from trio_swarm import __version__, protocol
from trio_swarm.agents import Agent, Context, authority, commands, system_check
from trio_swarm.protocol import methods, schema
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.server.call import Call, handler


@handler(authority=authority.any_agent)
async def ping(call: Call, asked: methods.Ping) -> methods.Nothing:
    return methods.Nothing()


@handler(authority=authority.any_agent)
async def discover(call: Call, asked: methods.Discover) -> dict[str, Any]:
    return schema.openrpc()


@handler(authority=authority.any_agent)
async def info(call: Call, asked: methods.Info) -> methods.DaemonInfo:
    context = call.roster.context
    return methods.DaemonInfo(
        pid=os.getpid(),
        version=__version__,
        protocol=protocol.VERSION,
        host=socket.gethostname(),
        socket=context.places.socket,
        log=context.places.log,
        problems=call.services.problems(),
        restore=call.services.restore,
    )


@handler(authority=authority.any_agent)
async def check_system(call: Call, asked: methods.CheckSystem) -> methods.SystemReport:
    call.step_aside()
    return await system_check.check_system(call.roster, asked.cwd, asked.path)


@handler(authority=authority.to_stop_daemon)
async def stop(call: Call, asked: methods.StopDaemon) -> methods.Nothing:
    context = call.roster.context
    context.closing.set()
    call.services.expects_successor = asked.restart
    call.after_reply.append(call.services.stop_requested.set)
    if asked.agents:
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                for agent in call.roster.agents.values():
                    if agent.ledger.launch is not None:
                        nursery.start_soon(_shut_down, agent, context)
                for name in call.roster.unreadable:
                    nursery.start_soon(context.end_processes, name)
    return methods.Nothing()


async def _shut_down(agent: Agent, context: Context) -> None:
    with trio.move_on_after(commands.STOP_SECONDS), contextlib.suppress(OSError, SwarmError):
        await commands.shut_down(agent)
    if agent.ledger.launch is not None:
        await context.end_processes(agent.id)
