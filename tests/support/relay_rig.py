"""The relay on MockClock: real agents' ledgers and files, driven by hand, and fake far ends."""

import collections
from types import SimpleNamespace

import trio

from trio_swarm.agents import spawning
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.roster import Roster
from trio_swarm.protocol import events, methods
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Request, Usage
from trio_swarm.relay import connection, editing
from trio_swarm.relay.transports.base import DeliveryError, Transport
from trio_swarm.relay.workers import Workers
from trio_swarm.system import files

URL = "http://one.invalid/hook"


class FarEnd:
    def __init__(self):
        self.attempts, self.taken = [], []
        self.is_down, self.takes, self.retry_after = False, 0, 0

    async def receive(self, route, parcel):
        activity = parcel.message.activity
        got = SimpleNamespace(
            at=trio.current_time(),
            id=parcel.id,
            token=route.token,
            is_alert=parcel.is_alert,
            agent=parcel.message.agent,
            replay=parcel.message.replay,
            activity=activity,
            gist=f"{activity.name} {activity.phase}" if activity else "tombstone",
        )
        self.attempts.append(got)
        await trio.sleep(self.takes)
        if self.is_down:
            raise DeliveryError(Code.RELAY_FAILED, "It is down.", self.retry_after)
        self.taken.append(got)

    def gists(self):
        return [got.gist + " again" * got.replay for got in self.taken]

    def tries(self):
        return len(self.attempts)


class Rig:
    def __init__(self, sim, nursery, monkeypatch):
        self.sim, self._nursery = sim, nursery
        self.file = sim.root / "relays.toml"
        self.ends = collections.defaultdict(FarEnd)
        self.end, self.news, self.ids = self.ends[URL], [], {}
        ends, load_real_transport = self.ends, connection.load_transport

        class Fake(Transport):
            async def send(self, parcel):
                await ends[self.route.url].receive(self.route, parcel)

        async def load_transport(route, places):
            if route.kind == "websocket":
                return await load_real_transport(route, places)
            return Fake(route, places)

        monkeypatch.setattr(connection, "load_transport", load_transport)
        monkeypatch.setattr(files, "sync", lambda path: None)
        monkeypatch.setattr("trio_swarm.agents.roster.needs_task", lambda *_: False)
        self._start()

    def _start(self):
        self.roster = Roster(self.sim.context, self._nursery)
        self.roster.load()
        self.hub = Workers(self.roster, self.news.append)
        self.hub.start(self._nursery)

    async def restart(self, meanwhile=lambda: None, *, survey=True):
        for worker in self.hub.workers.values():
            worker.close()
        await self.sim.pass_time(0)
        meanwhile()
        self._start()
        await self.sim.pass_time(0)
        for agent in self.roster.agents.values() if survey else ():
            await self.survey(agent.spec.name)

    async def survey(self, name):
        if (agent := self.roster.names[name]).survey.is_done:
            return
        async with agent.change() as change:
            change.repeat_state()
        agent.survey.mark_done()
        await self.sim.pass_time(0)

    # Destinations.

    async def add(self, name="hook", url=URL, **fields):
        await editing.add(self.hub, methods.AddRelay(name, url, **fields))
        await self.sim.pass_time(0)

    async def update(self, name="hook", **fields):
        await editing.update(self.hub, methods.UpdateRelay(name, **fields))
        await self.sim.pass_time(0)

    def relay(self, name="hook"):
        return self.hub.workers[name].describe()

    # Agents.

    async def spawn(self, name="a", **params):
        asked = methods.Spawn(str(self.sim.root), "shell", name=name, env={}, **params)
        self.ids[name] = (await spawning.spawn(self.roster, asked)).id
        await self.state("live", name=name)

    async def change(self, make, name="a"):
        if name not in self.ids:
            await self.spawn(name)
        async with self.roster.agents[self.ids[name]].change() as change:
            make(change)
        await self.sim.pass_time(0)

    async def state(self, state, code=None, name="a", resets_at=None):
        reason = code and Reason(code, "private detail", resets_at)
        await self.change(lambda change: change.set_state(state, reason), name)

    async def work(self, name="a"):
        await self.change(start_turn, name)

    async def finish(self, status="done", name="a"):
        await self.change(lambda change: end_turn(change, status), name)

    async def block(self, name="a", kind="approval"):
        await self.change(lambda change: open_request(change, kind), name)

    async def unblock(self, name="a"):
        await self.change(close_requests, name)

    async def rename(self, new, name="a"):
        await self.change(lambda change: change.update(name=new), name)

    async def remove(self, name="a"):
        agent = self.roster.agents[self.ids[name]]
        if agent.ledger.running:  # As the end of its engine would.
            await self.finish("cancelled", name)
        await spawning.remove(self.roster, agent, force=True)
        await self.sim.pass_time(0)


def start_turn(change):
    turns.queue(change, Prompt("private prompt"))
    start_next(change)


def start_next(change):
    change.add(events.TurnStarted(*change.head(f"t{change.ledger.queue[0]}")))


def end_turn(change, status="done", code=Code.ENGINE_ERROR):
    close_requests(change)
    change.add(
        events.TurnEnded(
            *change.head(change.running_turn),
            status=status,
            result="private result",
            error=Reason(code, "private error") if status == "failed" else None,
            usage=Usage(),
            conversation=None,
            started_at=None,
        )
    )


def open_request(change, kind="approval"):
    request = Request(f"r{change.ledger.asked + 1}", kind, "private title", "private detail")
    change.add(events.RequestOpened(*change.head(change.running_turn), request=request))


def close_requests(change, only=None):
    for request in only or change.ledger.requests:
        head = change.head(change.running_turn)
        change.add(events.RequestClosed(*head, request=request.id, outcome="allowed"))
