"""`bridge`: the far end of a link. `client/ssh/remote_bridge.py` describes its first lines."""

import argparse
import json
import os
import socket
import sys
import time

from trio_swarm import __version__
from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import Login, Route
from trio_swarm.frontends.cli import host_choice
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.verbs import service
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system.places import Places


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add("bridge", bridge, "join stdio to the socket, starting the daemon", "bridge")
    parser.add_argument("--greet", action="store_true", help=argparse.SUPPRESS)


def bridge(args: Args) -> None:
    from trio_swarm.frontends.cli import stdio_copy

    if not args.greet:
        host_choice.upgrade_daemon()
        route = Route(Places.find())
        with route.connect(True) as daemon:
            return stdio_copy.join(daemon, route, socket.SHUT_WR)
    from trio_swarm.client.ssh.remote_bridge import GREETING

    stdio_copy.write_out(b"\n" + GREETING + _line({"version": __version__, "time": time.time()}))
    # The client sends no more until it has our reply, so the buffer takes nothing else.
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return None
    # The login's PATH and sshd's were joined, and overlap.
    os.environ["PATH"] = ":".join(dict.fromkeys(os.get_exec_path()))
    if "run" in (request := json.loads(line)):
        stdio_copy.write_out(_line({}))
        os.execv(sys.executable, [sys.executable, "-Pu", "-m", "trio_swarm", *request["run"]])
    try:
        host_choice.upgrade_daemon()
        client = BlockingClient(start=request["start"])
        info = client.call_until_answered("daemon.info")
    except SwarmError as error:
        return stdio_copy.write_out(_line({"error": {"code": error.code, "detail": error.message}}))
    login = Login.here()
    reply = {"env": login.env, "umask": login.umask, "has_service": service.is_installed()}
    stdio_copy.write_out(_line(reply | {"protocol": info["protocol"], "version": info["version"]}))
    with client, socket.socket(fileno=os.dup(client.fileno())) as daemon:
        # Our clients never half-close, so the end of input means that this one has gone.
        return stdio_copy.join(daemon, client.route, socket.SHUT_RDWR)


def _line(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"
