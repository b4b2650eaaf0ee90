"""A whole daemon on MockClock, with a client. It starts no process and reaches no address."""

import contextlib
import json
import logging
import os
import socket
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import trio
import trio.testing

from tests.support.simulation import FakeKeeper, Simulation
from trio_swarm.agents import context
from trio_swarm.relay import connection
from trio_swarm.relay.workers import Workers
from trio_swarm.server.broadcast import Broadcast
from trio_swarm.server.call import Services
from trio_swarm.server.connection import serve_connection
from trio_swarm.system import clock, files, processes


def seal(monkeypatch, root):
    async def without_a_thread(function, *args, **_):
        await trio.lowlevel.checkpoint()
        return function(*args)

    async def no_program(command, **_):
        if any(b"\0" in os.fsencode(word) for word in command):
            raise ValueError("embedded null byte")
        raise FileNotFoundError(2, "No such file or directory", command[0])

    async def nothing(*_, **__):
        return []

    async def stay_open(*_):
        await trio.sleep_forever()

    async def no_transport(route, places):
        return SimpleNamespace(send=nothing, keep=stay_open)

    monkeypatch.setattr(os, "environ", {"PATH": str(root), "HOME": str(root)})
    monkeypatch.chdir(root)
    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    monkeypatch.setattr(trio.from_thread, "check_cancelled", lambda: None)
    monkeypatch.setattr(trio, "run_process", no_program)
    monkeypatch.setattr(trio.lowlevel, "open_process", no_program)
    monkeypatch.setattr(context, "KeeperHandle", lambda *_: FakeKeeper())
    monkeypatch.setattr(processes, "sweep", nothing)
    monkeypatch.setattr(processes, "owner_of", lambda pid: None)
    monkeypatch.setattr(connection, "load_transport", no_transport)
    monkeypatch.setattr(files, "sync", lambda path: None)
    monkeypatch.setattr(clock, "now", clock.now)  # Each daemon sets its own.


def run(scenario, root, prepare=lambda home: None):
    """Run `scenario(daemon)` in a new home. Any exception that the daemon logs is raised."""

    async def main(home):
        async with trio.open_nursery() as nursery:
            result = await scenario(Daemon(home, time, nursery))
            nursery.cancel_scope.cancel()
        return result

    time = trio.testing.MockClock()
    with tempfile.TemporaryDirectory(dir=root) as home, _raising_what_is_logged():
        prepare(Path(home))
        return trio.run(main, Path(home), clock=time)


@contextlib.contextmanager
def _raising_what_is_logged():
    logged, handler = [], logging.Handler()
    handler.emit = logged.append
    logging.getLogger("trio_swarm").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("trio_swarm").removeHandler(handler)
        for record in logged:
            if record.exc_info:
                raise record.exc_info[1]


class Daemon:
    def __init__(self, home, time, nursery):
        self.home, self._nursery = home, nursery
        self.sim = sim = Simulation(home, time, nursery)
        clock.now, keepers, broadcast = sim.now, defaultdict(FakeKeeper), Broadcast()
        sim.keeper_of = lambda agent: keepers[agent.id]
        self.keepers = keepers
        relay = Workers(sim.roster, broadcast.post)
        self.services = Services(
            sim.roster, sim.enforcer, sim.jobs, relay, broadcast, restore=sim.summary
        )
        relay.start(nursery)
        nursery.start_soon(sim.survey.run, sim.roster)

    async def exchange(self, chunks, pause=0):
        """The replies to what one client writes, with `pause` seconds after each chunk."""
        ours, theirs = socket.socketpair()
        stream = trio.SocketStream(trio.socket.from_stdlib_socket(theirs))
        self._nursery.start_soon(serve_connection, stream, self.services)
        received = bytearray()

        async def listen():
            async for data in client:
                received.extend(data)

        client = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
        async with client, trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            for chunk in chunks:
                await client.send_all(chunk)
                await self.sim.pass_time(pause)
            await client.send_eof()
            await self.sim.pass_time(pause)
            nursery.cancel_scope.cancel()
        *lines, rest = received.split(b"\n")
        assert not rest
        messages = [json.loads(text.decode(), parse_constant=_refuse) for text in lines]
        return [message for message in messages if "method" not in message]

    async def call(self, *calls, pause=0):
        """One reply for each pair of a method and its parameters."""
        lines = [request(number, *call) + b"\n" for number, call in enumerate(calls)]
        replies = sorted(await self.exchange(lines, pause), key=lambda reply: reply["id"])
        assert [reply["id"] for reply in replies] == list(range(len(calls)))
        return replies


def request(id_, method, params):
    return json.dumps({"jsonrpc": "2.0", "id": id_, "method": method, "params": params}).encode()


def code_of(reply):
    """The name of its error, if it has one. It must be a valid reply."""
    assert reply["jsonrpc"] == "2.0"
    assert reply.keys() - {"jsonrpc"} in ({"id", "result"}, {"id", "error"})
    return reply["error"]["data"]["code"] if "error" in reply else None


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")
