"""The methods that read an agent's events, or subscribe to them."""

from typing import cast

import msgspec

from trio_swarm.agents import authority
from trio_swarm.protocol import events, methods, news
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.server.call import Call, handler


@handler(authority=authority.any_agent)
async def read(call: Call, asked: methods.ReadEvents) -> methods.EventPage:
    agent = await call.agent(asked.agent, archived=True)
    log, after, end = agent.store.log, asked.after or 0, agent.ledger.seq + 1
    before = end if asked.before is None else min(asked.before, end)
    if asked.after is None and asked.before is not None:
        lines = log.last_page(before, asked.limit)
    else:
        lines = log.page(after, before, asked.limit)
    page = cast(list[events.Event], [msgspec.Raw(line) for line in lines])
    return methods.EventPage(page, more=len(lines) < before - after - 1)


@handler(authority=authority.any_agent)
async def subscribe(call: Call, asked: methods.Subscribe) -> methods.Subscribed:
    known = [*events.TYPES, *news.TYPES]
    for name in set(asked.types or ()).difference(known):
        hint = suggestion(name, known)
        raise SwarmError(Code.INVALID_PARAMS, f"There is no event type {name[:100]!r}.{hint}")
    if asked.agent is None:
        if asked.after is not None:
            raise SwarmError(Code.INVALID_PARAMS, "`after` needs `agent`: each has its own seq.")
        agent, after = None, 0
    else:
        agent = await call.agent(asked.agent, archived=True)
        after = agent.ledger.seq if asked.after is None else asked.after
        if after > agent.ledger.seq:
            ahead = f"`after` is {after}, but the last seq is {agent.ledger.seq}."
            raise SwarmError(Code.INVALID_PARAMS, ahead)
    relays = call.services.relay.describe() if agent is None else []
    name, begin = call.subscriptions.add(agent, after, asked.types)
    call.after_reply.append(begin)
    if agent is not None:
        waiting = call.services.enforcer.waiting(call.caller(), agent)
        call.subscriptions.open[name].at_end.enter_context(waiting)
        return methods.Subscribed(name, [agent.describe()])
    described = [agent.describe() for agent in call.roster.agents.values()]
    return methods.Subscribed(name, described, jobs=call.services.jobs.describe(), relays=relays)


@handler(authority=authority.any_agent)
async def unsubscribe(call: Call, asked: methods.Unsubscribe) -> methods.Nothing:
    call.subscriptions.remove(asked.subscription)
    return methods.Nothing()
