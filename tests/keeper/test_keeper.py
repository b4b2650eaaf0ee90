"""The keeper, against real processes."""

import contextlib
import os
import signal

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from tests.support.needs import lacks
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.keeper import program
from trio_swarm.keeper.exit import Exit
from trio_swarm.keeper.handle import KeeperHandle, Orders
from trio_swarm.keeper.link import greet
from trio_swarm.keeper.starting import KeeperStarter
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import scopes
from trio_swarm.system.platforms import this_system


@pytest.fixture(params=["forked", "afresh"])
async def starter(request, monkeypatch):
    if request.param == "forked" and not this_system.FORKS_KEEPERS:
        lacks("Linux")
    monkeypatch.setattr(this_system, "FORKS_KEEPERS", request.param == "forked")
    with contextlib.closing(KeeperStarter()) as starter:
        yield starter


@pytest.fixture
def keeper(machine, starter):
    return KeeperHandle(str(machine.work), str(machine.root / "run"), starter)


async def start(keeper, machine, script):
    await keeper.start(Orders(["/bin/sh", "-c", script], str(machine.work), machine.env).encode())


async def connect(keeper, nursery):
    link = await keeper.connect()
    nursery.start_soon(link.run, lambda: None)
    return link


async def comes_true(condition):
    return await trio.to_thread.run_sync(until, condition)


async def test_a_repeated_frame_is_dropped_and_the_greeting_names_the_last(
    keeper, machine, nursery
):
    await start(keeper, machine, "cat")
    link = await connect(keeper, nursery)
    link.send_input("one")
    await comes_true(lambda: keeper.read(0) == b"one\n")
    link = await connect(keeper, nursery)
    assert link.greeting.accepted == 1
    link.delivered = 0
    link.send_input("one")
    link.send_input("two")
    await comes_true(lambda: keeper.read(0) == b"one\ntwo\n")
    assert keeper.read(4) == b"two\n"


async def test_half_a_frame_never_reaches_the_engine(keeper, machine, nursery):
    await start(keeper, machine, "cat")
    (path,) = (machine.root / "run").iterdir()
    async with await trio.open_unix_socket(path) as stream:
        await stream.receive_some()
        await stream.send_all(program.HEADER.pack(program.INPUT, 1, 100) + b"torn")
    (await connect(keeper, nursery)).send_input("whole")
    assert await comes_true(lambda: keeper.read(0)) == b"whole\n"


async def test_there_is_never_a_second_keeper_for_one_agent(keeper, machine):
    for _ in range(2):
        await start(keeper, machine, "echo $$ >> started; exec cat")
    pid_in(machine.work / "started")
    assert len(machine.processes()) == 2


async def test_orders_that_were_cut_short_start_nothing(keeper, machine):
    await keeper.start(Orders(["/bin/sh", "-c", "touch ran"], str(machine.work), {}).encode()[:-2])
    assert (keeper.is_running(), keeper.exit(), machine.processes()) == (False, None, [])


async def test_the_exit_is_recorded_though_a_grandchild_holds_stdout(keeper, machine):
    await start(
        keeper, machine, "setsid sleep 300 & echo $! > left; echo out; echo err >&2; exit 3"
    )
    await comes_true(lambda: not keeper.is_running())
    assert (keeper.exit(), keeper.read(0)) == (Exit(3, "exited", "err\n"), b"out\n")
    assert not is_alive(pid_in(machine.work / "left"))


async def test_the_engine_inherits_no_descriptor_and_no_ignored_signal(keeper, machine):
    await start(keeper, machine, "ls /proc/$$/fd; grep SigIgn /proc/self/status")
    await comes_true(lambda: not keeper.is_running())
    *descriptors, _, ignored = keeper.read(0).split()
    assert descriptors == [b"0", b"1", b"2"]
    assert int(ignored, 16) % 2**31 == 0  # The C library keeps the signals above for itself.


@pytest.mark.parametrize("what", ["input", "output", "stale offset"])
async def test_input_or_output_calls_retirement_off(keeper, machine, nursery, what):
    await start(keeper, machine, "trap 'echo woke' USR1; echo up; while :; do sleep 0.05; done")
    await comes_true(lambda: keeper.read(0))
    link = await connect(keeper, nursery)
    link.idle(0 if what == "stale offset" else 3, 0)
    if what == "input":
        link.send_input("more")
    await trio.testing.wait_all_tasks_blocked(0.1)
    if what == "output":
        os.kill(link.greeting.engine, signal.SIGUSR1)
        await comes_true(lambda: keeper.read(3))
    await link._stream.send_eof()
    await comes_true(lambda: link.closed)
    again = await connect(keeper, nursery)
    assert not again.ending

    again.idle(len(keeper.read(0)), 0)
    await trio.testing.wait_all_tasks_blocked(0.1)
    await again._stream.send_eof()
    assert (await comes_true(keeper.exit)).cause == "retired"


async def test_a_keeper_of_a_newer_protocol_is_refused_by_name():
    ours, theirs = trio.socket.socketpair()
    with ours, theirs, pytest.raises(SwarmError, match="newer trio-swarm"):
        await theirs.send(b'{"protocol":%d}\n' % (program.PROTOCOL + 1))
        await greet(trio.SocketStream(ours))


@given(st.lists(st.sampled_from([b"sec", b"ret-", b"secret-key", b"key", b"\n", b"x"])))
def test_a_secret_is_redacted_however_the_reads_fall(chunks):
    redactor = program.Redactor(b"secret-key")
    cleaned = b"".join(map(redactor.feed, [*chunks, b""]))
    assert cleaned == b"".join(chunks).replace(b"secret-key", b"[redacted]")


async def test_no_engine_starts_outside_the_scope_that_its_keeper_is_owed(
    keeper, machine, monkeypatch
):
    """A forked keeper that cannot be moved into one is given up, for one that starts in it."""
    machine.install("busctl", "#!/bin/sh\nexit 1\n")
    machine.install("in-scope", f'#!/bin/sh\necho scope >> {machine.work}/order\nexec "$@"\n')
    monkeypatch.setenv("PATH", str(machine.bin))
    monkeypatch.setattr(scopes, "own_scope", lambda: (str(machine.bin / "in-scope"),))
    await start(keeper, machine, "echo engine >> order")
    await comes_true(keeper.exit)
    assert (machine.work / "order").read_text().split() == ["scope", "engine"]
