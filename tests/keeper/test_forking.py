"""Keepers that are forked from one process are as separate as any others."""

import os
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest
import trio
import trio.testing

from tests.support.needs import lacks
from tests.support.waiting import is_alive, until
from trio_swarm.keeper import birth, starting
from trio_swarm.system.platforms import this_system

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _only_where_they_are_forked():
    if not this_system.FORKS_KEEPERS:
        lacks("Linux")


def live(machine, name, **params):
    machine.spawn(name=name, **params)
    machine.reaches(name, state="live")
    return psutil.Process(machine.keeper_pid(name))


def memory_of(process):
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
            if line.split()[1].startswith("rw"):
                start, end = (int(it, 16) for it in line.split()[0].split("-"))
                yield os.pread(memory.fileno(), end - start, start)


def test_each_has_its_own_name_session_settings_and_secrets(machine):
    secret = "dummy-secret-of-the-first"
    first = live(machine, "first", env=machine.env | {"A_TOKEN": secret}, umask=0o027)
    second = live(machine, "second", umask=0o002)
    forker, folder = second.parent(), str(machine.folder("second"))
    assert (first.parent(), forker.name()) == (forker, "swarm-forker")
    assert (second.name(), second.cmdline()[:2]) == ("swarm-keeper", ["swarm-keeper", folder])
    assert second.environ() == {"TRIO_SWARM_SERVICE": folder}
    assert os.getsid(second.pid) == second.pid
    assert machine.ask("umask; echo ${A_TOKEN-none}", "second")["result"].split() == [
        "0002",
        "none",
    ]
    assert forker.num_fds() == 4  # The standard three, and its socket.
    try:
        has_it = [
            any(secret.encode() in part for part in memory_of(it)) for it in (first, second, forker)
        ]
    except PermissionError:
        lacks("the right to read another process's memory")
    assert has_it == [True, False, False]


def test_none_needs_the_forker_and_that_ends_with_the_daemon(machine):
    first = live(machine, "first")
    (forker := first.parent()).kill()
    until(lambda: not is_alive(forker.pid))
    live(machine, "second")  # This finds it gone, and is started afresh.
    forker = live(machine, "third").parent()
    assert forker.name() == "swarm-forker"
    machine.kill_daemon()
    until(lambda: not is_alive(forker.pid))
    for name in ("first", "second", "third"):
        assert machine.ask("echo still", name)["result"].strip() == "still"
    assert machine.keeper_pid("first") == first.pid


def test_a_stuck_forker_holds_up_a_launch_only_for_a_while_and_starts_nothing_later(machine):
    (forker := live(machine, "first").parent()).send_signal(signal.SIGSTOP)
    try:
        machine.spawn("echo once >> ran", name="second")
        assert machine.wait(name="second")["status"] == "done"
    finally:
        forker.resume()
    until(lambda: not is_alive(forker.pid))
    machine.call("daemon.stop", agents=True)
    until(lambda: machine.agent_processes() == [])
    assert (machine.work / "ran").read_text() == "once\n"


async def test_a_burst_waits_for_room_in_the_forkers_socket(monkeypatch):
    ours, theirs = trio.socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    starter, channels = starting.KeeperStarter(), []

    async def run_forker():
        return ours

    async def fork():
        channels.append(await starter._fork("owner"))

    monkeypatch.setattr(starting, "_run_forker", run_forker)
    with ours, theirs:
        async with trio.open_nursery() as nursery:
            for _ in range(30):
                nursery.start_soon(fork)
            await trio.testing.wait_all_tasks_blocked()
            for _ in range(30):
                _, rights, _, _ = await theirs.recvmsg(100, 100)
                with socket.socket(fileno=int.from_bytes(rights[0][2], sys.byteorder)) as keeper:
                    keeper.send(birth.PID.pack(1))
    assert len(channels) == 30
    assert all(channels)
    for channel in channels:
        channel.close()


def test_a_keeper_that_was_started_afresh_has_the_same_name(machine):
    (forker := live(machine, "first").parent()).kill()
    until(lambda: not is_alive(forker.pid))
    keeper = live(machine, "second")
    assert (keeper.name(), keeper.cmdline()[0]) == ("swarm-keeper", "swarm-keeper")


def test_the_signals_of_whoever_started_the_daemon_reach_no_keeper_or_engine(machine, puppet):
    starter = (
        "import os, signal; signal.signal(signal.SIGUSR1, signal.SIG_IGN);"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD]);"
        "os.execvp('swarm', ['swarm', 'daemon', 'start'])"
    )
    machine.run(sys.executable, "-I", "-c", starter)
    puppet("os.kill(os.getpid(), signal.SIGUSR1)")
    assert machine.wait()["error"]["code"] == "ENGINE_EXITED"
