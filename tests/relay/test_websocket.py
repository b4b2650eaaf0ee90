"""The WebSocket destination on MockClock, against trio-websocket's server over memory streams."""

import errno
import json

import pytest_trio
import trio
import trio.testing
from trio_websocket import ConnectionClosed, wrap_server_stream

from tests.support.relay_rig import Rig
from trio_swarm.relay.transports import websocket


class Receiver:
    def __init__(self, nursery):
        self._nursery = nursery
        self.subprotocol, self.acknowledges, self.is_down = "trio-swarm.ack", True, False
        self.refusal = None
        self.dials, self.frames = 0, []

    async def open_stream(self, host, port, *, is_secure):
        self.dials += 1
        if self.is_down:
            raise OSError(errno.ECONNREFUSED, "refused")
        self._client, self._server = trio.testing.memory_stream_pair()
        self._nursery.start_soon(self._serve, self._server)
        return self._client

    def go_deaf(self):
        """As when a router forgets the connection."""
        self._client.send_stream.send_all_hook = None

    async def hang_up(self):
        await self._server.aclose()

    async def _serve(self, stream):
        self.request = await wrap_server_stream(self._nursery, stream)
        if self.refusal:
            return await self.request.reject(self.refusal[0], extra_headers=self.refusal[1])
        socket = await self.request.accept(subprotocol=self.subprotocol)
        try:
            while True:
                self.frames.append(frame := json.loads(await socket.get_message()))
                for noise in ("not JSON", b"\xff", '{"ack": "another"}'):
                    await socket.send_message(noise)
                if self.acknowledges:
                    await socket.send_message(json.dumps({"ack": frame["id"]}))
        except ConnectionClosed:
            pass


@pytest_trio.trio_fixture
async def rig(sim, nursery, monkeypatch):
    rig = Rig(sim, nursery, monkeypatch)
    rig.receiver = Receiver(nursery)
    monkeypatch.setattr(websocket, "open_stream", rig.receiver.open_stream)
    return rig


async def test_a_frame_that_is_not_acknowledged_is_sent_again_on_a_new_connection(
    mock_clock, sim, rig
):
    (token := sim.root / "token").write_text("word")
    await rig.add(url="ws://receiver.invalid/in?x=1", token_file=str(token))
    receiver = rig.receiver
    assert receiver.request.path == "/in?x=1"
    assert (b"authorization", b"Bearer word") in receiver.request.headers
    receiver.acknowledges = False
    await rig.block()
    assert await sim.changes_at(10, lambda: rig.relay().status) == ("ok", "failing")
    receiver.acknowledges = True
    await sim.pass_time(1)
    first, second = receiver.frames
    assert first == second
    assert (receiver.dials, rig.relay().status, rig.relay().backlog) == (2, "ok", 0)


async def test_for_a_receiver_that_knows_nothing_of_ours_a_pong_acknowledges(mock_clock, rig):
    rig.receiver.subprotocol, rig.receiver.acknowledges = None, False
    await rig.add(url="ws://receiver.invalid")
    await rig.work()
    assert (len(rig.receiver.frames), rig.relay().backlog) == (1, 0)
    rig.receiver.go_deaf()
    await rig.block()
    assert rig.relay().backlog == 1


async def test_a_ping_finds_a_dead_connection_and_the_new_one_gets_a_replay(mock_clock, sim, rig):
    await rig.add(url="ws://receiver.invalid")
    await rig.block()
    await sim.pass_time(30)
    rig.receiver.go_deaf()
    await sim.pass_time(30)
    assert await sim.changes_at(10, lambda: rig.relay().status) == ("ok", "failing")
    await sim.pass_time(1)
    assert [frame["replay"] for frame in rig.receiver.frames] == [False, True]


async def test_it_reconnects_with_backoff_until_paused_and_a_test_dials_at_once(
    mock_clock, sim, rig
):
    await rig.add(url="ws://receiver.invalid")
    receiver = rig.receiver
    receiver.is_down = True
    await receiver.hang_up()
    await rig.block()
    for dials, pause in enumerate((1, 2, 4, 8, 16, 30, 30), 1):
        assert await sim.changes_at(pause, lambda: receiver.dials) == (dials, dials + 1)
    assert rig.relay().last_error.detail == "It cannot be reached: connection refused."
    receiver.is_down = False
    await rig.hub.workers["hook"].test()
    await sim.pass_time(0)
    assert [frame["activity"]["phase"] for frame in receiver.frames] == ["done", "blocked"]
    await rig.update(paused=True)
    await receiver.hang_up()
    await sim.pass_time(100)
    assert receiver.dials == 9


async def test_a_refused_handshake_is_explained_and_its_retry_after_is_kept(mock_clock, sim, rig):
    rig.receiver.refusal = (503, [(b"Retry-After", b"50")])
    await rig.add(url="ws://receiver.invalid")
    rig.receiver.refusal = (401, [])
    assert await sim.changes_at(50, lambda: rig.receiver.dials) == (1, 2)
    assert rig.relay().last_error.code == "CREDENTIAL_REQUIRED"
