"""The four supervisors. Each is asked on its own socket, by a Python client that stays on it."""

import json
import shutil
import socket
import struct
import sys
import xmlrpc.client
from pathlib import Path

import cbor2
import msgspec
import psutil
from supervisor.xmlrpc import SupervisorTransport

from contrib.benchmarks.rig import Line, wait_for
from tests.support.machine import CHECKOUT

PEERS, SCRIPTS = CHECKOUT / ".peers", Path(sys.executable).parent


def connect(path):
    def attempt():
        connection = socket.socket(socket.AF_UNIX)
        return connection if connection.connect_ex(str(path)) == 0 else connection.close()

    return wait_for(attempt)


class Swarm:
    name, listing_command = "trio-swarm", ("swarm", "ls")

    def __init__(self, machine, child, count, engine="claude"):
        self.machine, self.count, self.engine = machine, count, engine
        protocol = "engines.acp.protocol = 'acp'\n" if engine == "acp" else ""
        machine.configure(
            f"engines.{engine}.command = ['{child}']\n{protocol}limits.max_working = 1000\n"
            "lifecycle = { initial_grace = 86400, idle_linger = 86400, orphan_grace = 600 }"
        )
        self.connect()

    def connect(self):
        self.process = psutil.Process(self.machine.daemon_pid())
        self.socket = self.machine.state / "run" / "daemon.sock"
        self.line = Line(self.socket)

    def launch(self):
        for number in range(self.count):
            self.line.send("agent.spawn", cwd="/", engine=self.engine, name=f"child-{number}")
        for _ in range(self.count):
            self.line.read()

    def ping(self):
        self.line.call("daemon.ping")

    def listing(self, **params):
        return self.line.call("agent.list", **params)["agents"]


class Supervisord:
    name = "supervisord"

    def __init__(self, machine, child, count):
        settings, path = machine.root / "supervisord.conf", machine.root / "supervisor.sock"
        settings.write_text(f"""
[supervisord]
nodaemon = true
silent = true
[unix_http_server]
file = {path}
[supervisorctl]
serverurl = unix://{path}
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[program:child]
command = {child}
process_name = %(process_num)d
numprocs = {count}
autostart = false
startsecs = 0
""")
        self.process = psutil.Process(machine.start(SCRIPTS / "supervisord", "-c", settings).pid)
        self.listing_command = (SCRIPTS / "supervisorctl", "-c", settings, "status")
        connect(path).close()
        transport = SupervisorTransport(None, None, f"unix://{path}")
        self._api = xmlrpc.client.ServerProxy("http://localhost", transport).supervisor

    def launch(self):
        self._api.startAllProcesses(False)

    def ping(self):
        self._api.getState()

    def listing(self):
        return self._api.getAllProcessInfo()


class Pm2:
    name, listing_command = "pm2", ("pm2", "ls")

    def __init__(self, machine, child, count):
        self.machine, self.log = machine, machine.root / "out.log"
        (machine.bin / "node").symlink_to(shutil.which("node"))
        (machine.bin / "pm2").symlink_to(PEERS / "node_modules" / ".bin" / "pm2")
        machine.run("pm2", "ping")
        app = {"script": child, "interpreter": "none", "out_file": str(self.log)}
        apps = [app | {"name": f"child-{number}"} for number in range(count)]
        (machine.work / "apps.json").write_text(json.dumps({"apps": apps}))
        self.process = psutil.Process(int((machine.home / ".pm2" / "pm2.pid").read_text()))
        self._socket = connect(machine.home / ".pm2" / "rpc.sock")
        self._replies = self._socket.makefile("rb", buffering=2**18)

    def launch(self):
        self.machine.start("pm2", "start", "--silent", "apps.json")

    def ping(self):
        self._call("ping")

    def listing(self):
        return self._call("getMonitorData")

    def _call(self, method):
        """A message is a byte with the number of its parts, then each part after its length."""
        parts = (
            b"j:" + msgspec.json.encode({"type": "call", "method": method, "args": [{}]}),
            b"s:1",
        )
        self._socket.sendall(b"\x12" + b"".join(struct.pack("!I", len(p)) + p for p in parts))
        read = self._replies.read
        reply, *_ = [read(*struct.unpack("!I", read(4))) for _ in range(read(1)[0] & 15)]
        return msgspec.json.decode(reply[2:])["args"][0]


class Pueue:
    name, listing_command = "pueue", (PEERS / "pueue" / "bin" / "pueue", "status")

    def __init__(self, machine, child, count):
        self.machine, self._program = machine, self.listing_command[0]
        (machine.root / "run").mkdir()
        machine.env["XDG_RUNTIME_DIR"] = str(machine.root / "run")
        self.process = psutil.Process(machine.start(f"{self._program}d").pid)
        self._socket = connect(wait_for(lambda: next(machine.root.glob("run/*.socket"), None)))
        self._replies = self._socket.makefile("rb", buffering=2**18)
        self._exchange(next(machine.home.rglob("shared_secret")).read_bytes())
        machine.run(self._program, "parallel", count)
        machine.run(self._program, "pause")
        for _ in range(count):
            machine.run(self._program, "add", f"exec {child}")

    def launch(self):
        self.machine.run(self._program, "start")

    def ping(self):
        assert "Group" in cbor2.loads(self._exchange(cbor2.dumps({"Group": "List"})))

    def listing(self):
        return cbor2.loads(self._exchange(cbor2.dumps("Status")))["Status"]["tasks"]

    def _exchange(self, message):
        self._socket.sendall(struct.pack("!Q", len(message)) + message)
        return self._replies.read(*struct.unpack("!Q", self._replies.read(8)))


ALL = (Swarm, Supervisord, Pm2, Pueue)
