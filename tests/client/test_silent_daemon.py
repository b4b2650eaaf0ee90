"""A daemon that is suspended or stuck is named as such, and a slow call is not taken for one."""

import contextlib
import json
import os
import signal
import socket
import sys
import time

import pytest
import trio
from trio_websocket import ConnectionClosed

from tests.frontends.web.test_server import connect
from tests.support.dashboard import dashboard, on_asyncio
from tests.support.fleet import open_fleet
from tests.support.machine import Machine
from tests.support.waiting import is_alive, until
from tests.support.web import WebServer
from trio_swarm.client import BlockingClient, SwarmError, open_client
from trio_swarm.protocol import methods

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(90),
    pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it takes 30 s to notice"),
]

HOLD = "echo before; until [ -e go ]; do sleep 0.02; done; echo after"
SILENT = "does not answer"


def suspend(machine):
    os.kill(pid := machine.daemon_pid(), signal.SIGSTOP)
    return pid


def finish(process, status):
    said = process.communicate(timeout=25)
    assert process.returncode == status, said
    return "".join(said)


def look_every(seconds, monkeypatch):
    """In place of every second."""
    for module in ("silence", "blocking", "typed"):
        monkeypatch.setattr(f"trio_swarm.client.{module}.LOOK_SECONDS", seconds)


def test_verbs_name_a_suspended_daemon_keep_their_time_limit_and_leave_it_nothing_to_do(machine):
    machine.spawn(HOLD)
    machine.reaches(phase="working")
    daemon = suspend(machine)
    began = time.monotonic()
    assert SILENT in finish(machine.start("swarm", "wait", "--timeout", "2", "a"), 124)
    assert 2 < time.monotonic() - began < 10
    verbs = (["ls"], ["send", "a", "true"], ["wait", "a"], ["daemon", "status"], ["doctor"])
    for process in [machine.start("swarm", *words) for words in (*verbs, ["bridge"])]:
        said = finish(process, 1)
        assert f"pid {daemon}, {SILENT}: it is suspended. `swarm daemon restart`" in said
    os.kill(daemon, signal.SIGCONT)
    assert machine.statuses() == ["working"]


def test_restart_replaces_a_suspended_daemon_and_a_wait_under_way_gets_the_outcome(machine):
    machine.spawn(HOLD)
    engine = machine.reaches(phase="working")["pid"]
    wait = machine.start("swarm", "wait", "a")
    # Its second thread starts once it has found the turn.
    until(lambda: len(os.listdir(f"/proc/{wait.pid}/task")) > 1)
    daemon = suspend(machine)
    assert SILENT in wait.stderr.readline()
    assert "killed" in finish(machine.start("swarm", "daemon", "restart"), 0)
    assert not is_alive(daemon)
    assert machine.agent()["pid"] == engine
    (machine.work / "go").touch()
    assert "after" in finish(wait, 0)


def test_stop_ends_a_suspended_daemon_for_good(machine):
    daemon = suspend(machine)
    assert "Stopped the daemon" in finish(machine.start("swarm", "daemon", "stop"), 0)
    assert not is_alive(daemon)
    assert not (machine.state / "run/daemon.sock").exists()


def test_a_pid_in_the_lock_that_is_another_programs_is_not_killed(machine):
    daemon, bystander = suspend(machine), machine.start("sleep", "60")
    (machine.state / "daemon.lock").write_text(f"{bystander.pid}\n")
    assert "cannot be seen" in finish(machine.start("swarm", "daemon", "restart"), 1)
    assert is_alive(bystander.pid)
    assert is_alive(daemon)


async def test_both_clients_give_up_on_a_connection_that_was_open(machine, monkeypatch):
    machine.spawn()
    with machine.client() as blocking:
        async with (
            open_client(machine.state, start=False) as typed,
            typed.subscribe("a", types=["text"]) as events,
        ):
            suspend(machine)
            look_every(0.02, monkeypatch)
            with pytest.raises(SwarmError, match="may still do what was asked") as refusal:
                blocking.call("daemon.ping")
            assert refusal.value.code == "DAEMON_NOT_ANSWERING"
            with pytest.raises(SwarmError, match=SILENT):
                blocking.call("agent.send", agent="a", prompt="#" * 5_000_000)
            with pytest.raises(SwarmError, match=SILENT):
                await typed.call_until_answered(methods.Ping())
            with pytest.raises(SwarmError, match=SILENT):
                await typed.call(methods.Send("a", "#" * 5_000_000))
            with pytest.raises(SwarmError, match=SILENT):
                await anext(events)


def test_a_daemon_that_runs_but_answers_no_ping_is_given_up(root, monkeypatch):
    look_every(0.02, monkeypatch)
    (root / "run").mkdir()
    with socket.socket(socket.AF_UNIX) as stuck:
        stuck.bind(str(root / "run/daemon.sock"))
        stuck.listen()
        with BlockingClient(root, start=False) as client, pytest.raises(SwarmError, match=SILENT):
            client.call("daemon.ping")


async def test_a_call_that_takes_longer_than_that_is_answered(machine, monkeypatch):
    machine.spawn("sleep 7")
    look_every(0.15, monkeypatch)  # With no reply to its pings, it would give up after 4.5 s.
    results = []
    with machine.client() as blocking:
        async with open_client(machine.state, start=False) as typed, trio.open_nursery() as tasks:

            def wait():
                results.append(blocking.call("turn.wait", agent="a")["status"])

            tasks.start_soon(trio.to_thread.run_sync, wait)
            results.append((await typed.call(methods.WaitTurn("a"))).status)
    assert results == ["done", "done"]


@on_asyncio
async def test_the_dashboard_says_so_and_recovers(machine):
    async with dashboard(machine, size=(120, 24)) as person:
        daemon = suspend(machine)
        await person.sees(SILENT)
        os.kill(daemon, signal.SIGCONT)
        await person.sees_no(SILENT)


async def test_the_pages_socket_is_closed_with_the_cause(root):
    with contextlib.closing(Machine(root)) as machine:  # On this process's own loopback.
        async with connect(WebServer(machine)) as page:
            await page.send_message(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": "daemon.ping"})
            )
            await page.get_message()
            suspend(machine)
            with trio.fail_after(25), pytest.raises(ConnectionClosed) as closed:
                await page.get_message()
    assert closed.value.reason.code == 1013
    assert SILENT in closed.value.reason.reason


def test_a_hosts_suspended_daemon_is_named_and_replaced(machine):
    with open_fleet(machine, "box") as fleet:
        fleet.add(box := fleet.hosts[0])
        box.spawn(HOLD)
        wait = machine.start("swarm", "wait", "box:a")
        until(lambda: len(os.listdir(f"/proc/{wait.pid}/task")) > 2)  # One more is for ssh.
        daemon = suspend(box)
        assert SILENT in wait.stderr.readline()
        assert "`swarm --host box daemon restart`" in finish(
            machine.start("swarm", "show", "box:a"), 1
        )
        finish(machine.start("swarm", "--host", "box", "daemon", "restart"), 0)
        assert not is_alive(daemon)
        (box.work / "go").touch()
        assert "after" in finish(wait, 0)
