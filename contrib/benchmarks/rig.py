"""Scratch machines, the child that every supervisor runs, and stopwatches."""

import contextlib
import json
import os
import shutil
import socket
import statistics
import struct
import tempfile
import time
from pathlib import Path

import msgspec

from tests.support.machine import Machine
from tests.support.namespaces import Namespace

PATIENCE_SECONDS = 300
READY = {"type": "control_response", "response": {"subtype": "success", "request_id": "initialize"}}
DONE = json.dumps({"type": "result", "subtype": "success", "result": "ok"})


def text_line(text):
    """What Claude Code prints for a chunk of its reply."""
    event = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}
    return json.dumps({"type": "stream_event", "event": event}, separators=(",", ":")) + "\n"


@contextlib.contextmanager
def scratch_machine():
    """An empty environment and only loopback: pm2 would otherwise look for updates."""
    root, network = Path(tempfile.mkdtemp(prefix="swarm-", dir="/tmp")).resolve(), Namespace()
    machine = Machine(root, network.enter)
    try:
        yield machine
    finally:
        machine.close()
        network.close()
        shutil.rmtree(root)


def install_child(machine, name, then="exec sleep 1d"):
    """It answers Claude Code's handshake, so that all run the same program. Returns its path."""
    counted = f"echo >> {machine.root}/started"
    machine.install(name, f"#!/bin/sh\necho '{json.dumps(READY)}'\n{counted}\n{then}\n")
    return str(machine.bin / name)


def started(machine):
    with contextlib.suppress(FileNotFoundError):
        return os.stat(machine.root / "started").st_size
    return 0


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it took too long"
        time.sleep(0.002)
    return found


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def interleaved(actions, rounds, each=1):
    """The median of each action's seconds. They take turns, so that all meet the same noise."""
    samples = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            samples[name] += [action() for _ in range(each)]
    return {name: statistics.median(found) for name, found in samples.items()}


def seconds(value):
    unit, size = ("s", 1) if value >= 1 else ("ms", 1e-3) if value >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{value / size:.3g}'):g} {unit}"


def megabytes(value):
    return f"{value / 1e6:.1f} MB"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


class Line:
    """A connection that speaks JSON-RPC lines."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.connect(str(path))
        self.socket.settimeout(None)  # Python's own timeout would add a poll to each read.
        patience = struct.pack("ll", PATIENCE_SECONDS, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
        self._lines = self.socket.makefile("rb", buffering=2**18)

    def send(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.socket.sendall(msgspec.json.encode(request) + b"\n")

    def read(self):
        message = msgspec.json.decode(self._lines.readline())
        assert "error" not in message, message
        return message.get("result", message.get("params"))

    def call(self, method, **params):
        self.send(method, **params)
        return self.read()

    def close(self):
        self._lines.close()
        self.socket.close()
