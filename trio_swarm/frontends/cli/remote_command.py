"""Have a host's own `swarm` run a command. The words travel as data, past no shell."""

import contextlib
import os
import select
import socket
import sys
import threading
from collections.abc import Iterable
from typing import TextIO

from trio_swarm.client import hosts
from trio_swarm.client.route import Route, aimed_at
from trio_swarm.client.ssh import openssh
from trio_swarm.client.ssh.remote_bridge import LINGER_SECONDS, RemoteBridge
from trio_swarm.frontends.cli import stdio_copy
from trio_swarm.frontends.shared.plain_text import plain
from trio_swarm.protocol.framing import LineSplitter
from trio_swarm.system.places import Places


def run(name: str, words: list[str], *, is_server: bool, is_json: bool) -> int:
    """A server gets our standard input. What it prints, and JSON, are passed on untouched."""
    route = Route(Places.find(), name)
    link = RemoteBridge(route.places, hosts.find(route.places, name), may_prompt=route.may_prompt)
    link.ask({"run": words})
    with contextlib.closing(link):
        if is_server:
            threading.Thread(target=stdio_copy.pass_input, args=(link.socket,), daemon=True).start()
        else:
            link.socket.shutdown(socket.SHUT_WR)
        streams = {link.socket.fileno(): sys.stdout, link.stderr.fileno(): sys.stderr}
        lines = {descriptor: LineSplitter() for descriptor in streams}
        _show_lines(lines[link.stderr.fileno()].feed(link.said_with_reply), name, sys.stderr)
        while streams:
            # What ssh started, such as a proxy, may keep stderr open for longer than ssh lives.
            patience: float | None = None if link.status is None else LINGER_SECONDS
            patience = patience if link.socket.fileno() in streams else 0.2
            if not (ready := select.select(list(streams), [], [], patience)[0]):
                break
            for descriptor in ready:
                stream = streams[descriptor]
                data = _read(descriptor) if stream is sys.stdout else link.hear()
                if stream is sys.stdout and (is_server or is_json):
                    stdio_copy.write_out(data)
                else:
                    _show_lines(lines[descriptor].feed(data), name, stream)
                if not data:
                    del streams[descriptor]
        # Only ssh knows whether all the output came, but it may be kept from ending.
        is_held_open = link.socket.fileno() in streams
        status = link.status if is_held_open else link.process.wait()
        if status is None or not 0 <= status < openssh.FAILED:
            raise route.lost()
    return status


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, stdio_copy.READ_BYTES)
    except ConnectionError:
        return b""


def _show_lines(lines: Iterable[bytes | None], host: str, stream: TextIO) -> None:
    for line in lines:
        if unmarked := openssh.without_marks((line or b"") + b"\n"):
            text = plain(unmarked.removesuffix(b"\n").decode(errors="replace"))
            words = text.lstrip(" ")
            print(text.removesuffix(words) + aimed_at(host, words), file=stream, flush=True)
