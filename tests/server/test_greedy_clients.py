"""Clients that ask for much and read little cost the daemon a bounded amount."""

import collections
import contextlib
import json
import re
import socket
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc"),
]

MOST_MB = 150


def request(method, id=1, **params):
    line = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    return line.encode() + b"\n"


def subscriptions(count):
    """A batch, whose subscriptions all begin at the same instant."""
    return b"[%s]\n" % b",".join([request("events.subscribe", agent="a", after=0).strip()] * count)


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def wait_until_idle(pid):
    process = psutil.Process(pid)
    until(lambda: process.cpu_percent(0.3) == 0, seconds=120)


def write_a_long_log(machine):
    machine.spawn("head -c 6000000 /dev/zero | tr '\\0' x")
    machine.wait()
    machine.swarm("daemon", "restart")  # So that the peak is that of the subscriptions alone.
    return machine.daemon_pid()


def test_1024_unread_subscriptions_to_a_long_log_on_one_connection(machine):
    daemon = write_a_long_log(machine)
    with machine.socket() as raw:
        raw.sendall(subscriptions(256) * 4)
        wait_until_idle(daemon)
        assert peak_mb(daemon) < MOST_MB


def test_unread_subscriptions_to_a_long_log_on_many_connections(machine):
    daemon = write_a_long_log(machine)
    with contextlib.ExitStack() as stack:
        for _ in range(256):
            raw = stack.enter_context(machine.socket())
            raw.sendall(subscriptions(4))
        wait_until_idle(daemon)
        assert peak_mb(daemon) < MOST_MB


def test_subscriptions_that_take_turns_each_get_the_whole_history_in_order(machine):
    machine.spawn("seq 100000")
    machine.wait()
    last, heard = machine.agent()["last_seq"], collections.defaultdict(list)
    with machine.socket() as raw, raw.makefile("rb") as lines:
        raw.sendall(request("events.subscribe", agent="a", after=0) * 5)
        while sum(len(seqs) >= last for seqs in heard.values()) < 5:
            if params := json.loads(lines.readline()).get("params"):
                heard[params["subscription"]].append(params["event"]["seq"])
    assert [seqs[:last] for seqs in heard.values()] == [list(range(1, last + 1))] * 5


@pytest.mark.parametrize(
    "frame",
    [b"[%s{}]", b'{"jsonrpc":"2.0","id":1,"method":"daemon.ping","params":{"x":[%s{}]}}'],
    ids=["batch", "parameter"],
)
def test_15_mib_of_empty_objects_are_refused_unparsed(machine, frame):
    machine.swarm("daemon", "start")  # A forked one would begin with a lower peak.
    with machine.socket() as raw, raw.makefile("rb") as lines:
        raw.sendall(frame % (b"{}," * 5 * 2**20) + b"\n")
        refusal = json.loads(lines.readline())["error"]
    assert peak_mb(machine.daemon_pid()) < MOST_MB
    assert refusal["data"]["code"] == "TOO_LARGE"


def test_json_inside_a_string_does_not_count_against_a_line(machine):
    with machine.socket() as raw, raw.makefile("rb") as lines:
        raw.sendall(request("daemon.ping", id='{"a":[],"\\"},' * 200_000))
        assert json.loads(lines.readline())["result"] == {}


@pytest.mark.parametrize("half_closes_first", [False, True])
def test_a_hang_up_behind_too_many_waits_ends_them_and_the_rest_takes_effect(
    machine, half_closes_first
):
    machine.spawn("sleep 300")
    machine.reaches(phase="working")
    daemon = psutil.Process(machine.daemon_pid())
    wait_until_idle(daemon.pid)
    unconnected = daemon.num_fds()
    with machine.socket() as raw:
        raw.sendall(request("turn.wait", agent="a", turn="t1") * 1100)
        raw.sendall(request("agent.send", agent="a", prompt="true"))
        if half_closes_first:
            raw.shutdown(socket.SHUT_WR)
        wait_until_idle(daemon.pid)
        assert machine.statuses() == ["working"]
    until(lambda: daemon.num_fds() <= unconnected, seconds=15)
    assert machine.statuses() == ["working", "queued"]
