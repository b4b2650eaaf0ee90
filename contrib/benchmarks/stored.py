"""Stored agents in bulk, and how long a daemon takes to start on them."""

import shutil
import subprocess
import sys
import time

from contrib.benchmarks.rig import Line, wait_for
from tests.support.copies import copy_agent
from tests.support.waiting import is_alive


def names(count):
    """As long as "original", so that the log's offsets hold."""
    return [f"a{number:07}" for number in range(count)]


def store_agents(machine, count, *, can_wake=False):
    """Copies of one real agent that took a turn and fell asleep. It leaves no daemon running."""
    machine.configure("lifecycle.idle_linger = 0")
    machine.spawn("echo hello", name="original")
    id_ = machine.reaches("original", state="asleep")["id"]
    wait_for(lambda: '"asleep"' in (machine.state / "agents" / id_ / "meta.json").read_text())
    machine.swarm("daemon", "stop")
    original = machine.state / "agents" / id_
    copy_agent(original, "original", names(count))
    for name in names(count) if can_wake else ():
        shutil.copytree(
            original / "engine", original.with_name(id_.replace("original", name)) / "engine"
        )
    shutil.rmtree(original)


def start_up(machine, then=lambda line: line.call("daemon.ping")):
    """Seconds from starting the daemon until `then` returns. It is stopped again afterwards."""
    path, began = machine.state / "run" / "daemon.sock", time.perf_counter()
    command = (sys.executable, "-P", "-Xutf8", "-m", "trio_swarm.daemon")
    daemon = machine.start(*command, stderr=subprocess.DEVNULL)
    wait_for(path.exists)
    then(line := Line(path))
    took = time.perf_counter() - began
    line.call("daemon.stop")
    line.close()
    wait_for(lambda: not is_alive(daemon.pid))
    return took
