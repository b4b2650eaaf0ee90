"""Stored agents in bulk, and how long a daemon takes to start on them."""

import re
import shutil
import subprocess
import sys
import time

from contrib.benchmarks.rig import Line, wait_for
from tests.support.waiting import is_alive
from trio_swarm.system import checksums


def names(count):
    """As long as "original", so that the log's offsets hold."""
    return [f"a{number:07}" for number in range(count)]


def store_agents(machine, count):
    """Copies of one real agent that took a turn and fell asleep. It leaves no daemon running."""
    machine.configure("lifecycle.idle_linger = 0")
    machine.spawn("echo hello", name="original")
    id_ = machine.reaches("original", state="asleep")["id"]
    wait_for(lambda: '"asleep"' in (machine.state / "agents" / id_ / "meta.json").read_text())
    machine.swarm("daemon", "stop")
    original = machine.state / "agents" / id_
    paths = (path for path in original.rglob("*") if path.is_file())
    files = {path.relative_to(original): path.read_bytes() for path in paths}
    for name in names(count):
        folder = original.with_name(id_.replace("original", name))
        (folder / "engine").mkdir(parents=True)
        for file, data in files.items():
            (folder / file).write_bytes(_renamed(data, name))
    shutil.rmtree(original)


def _renamed(data, name):
    lines = data.replace(b"original", name.encode()).split(b"\n")
    bare = (re.sub(rb',"crc":"\w{8}"\}$', b"}", line) for line in lines)
    return b"\n".join(
        checksums.add(new) if new != old else old for old, new in zip(lines, bare, strict=True)
    )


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
