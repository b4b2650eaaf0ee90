"""One run of `swarm bridge --greet` on a host, with ssh's stdio on a socket of ours.

    bridge   whatever login scripts print, then a line: GREETING {"version", "time"}
    client   {"start": ...} for the daemon, or {"run": [words]} for a command of the host's own
    bridge   {"protocol", "version", "env", "umask", "has_service"}, {} for a run, or {"error"}

After that the bytes are the daemon's, or the command's. Every version must keep to these lines,
since they are how a difference of versions is found out, and mended.
"""

import atexit
import contextlib
import json
import math
import os
import select
import socket
import subprocess
import sys
import threading
import time
from typing import Any

from trio_swarm import __version__, protocol
from trio_swarm.client.hosts import Host
from trio_swarm.client.ssh import openssh
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.places import Places

GREETING = b"trio-swarm bridge 1 "
LINGER_SECONDS = 2
"""For the last output of a command that has ended, if ssh does not end with it."""

# Longer than it takes ssh to give up a shared connection that went silent, and make a new one.
_GREETING_SECONDS = 30
# Longer than a daemon may take to start.
_REPLY_SECONDS = 45
_QUIET_SECONDS = 2
_KEPT_BYTES = 64 * 1024

_running: set[subprocess.Popen[bytes]] = set()


class RemoteBridge:
    def __init__(self, places: Places, host: Host, *, may_prompt: bool) -> None:
        if threading.current_thread().daemon and not threading.main_thread().is_alive():
            raise SwarmError(Code.SYSTEM_ERROR, "The program is ending.")  # It would leave an ssh.
        self.host, self._may_prompt = host, may_prompt
        self.skew = 0.0
        """How many seconds the host's clock is ahead of ours."""
        self.status: int | None = None
        """That of the command on the host, once it is heard to have ended."""
        self.said_with_reply = b""
        """What came on stderr while the reply was awaited. A command's words can overtake that."""
        self._said, self._shown = b"", 0
        argv = openssh.command(places, host, "bridge --greet", may_prompt=may_prompt, tty=False)
        self.socket, theirs = socket.socketpair()
        try:
            self.process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                env=openssh.environment(may_prompt=may_prompt),
                cwd="/",
                # The ssh of a ProxyJump does not inherit BatchMode, but it needs our terminal.
                start_new_session=not may_prompt,
            )
        except OSError as error:
            self.socket.close()
            raise (
                openssh.not_installed() if isinstance(error, FileNotFoundError) else error
            ) from None
        finally:
            theirs.close()
        _running.add(self.process)
        assert self.process.stderr is not None
        self.stderr = self.process.stderr

    def ask(self, request: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        """The bridge's reply. `timeout` is for the greeting. On any failure, ssh is ended."""
        limit = timeout or (math.inf if self._may_prompt else _GREETING_SECONDS)
        try:
            self.skew = self._read(GREETING, limit)["time"] - time.time()
            with contextlib.suppress(OSError):  # Reading finds out why.
                self.socket.sendall(json.dumps(request).encode() + b"\n")
            reply = self._read(b"", _REPLY_SECONDS)
            if error := reply.get("error"):
                raise SwarmError(error["code"], f"{self.host.name}: {error['detail']}")
            if "start" in request and reply["protocol"] != protocol.VERSION:
                raise _other_protocol(self.host, reply)
        except BaseException:
            self.close()
            raise
        return reply

    def release(self) -> socket.socket:
        """Hand over the socket. ssh ends when that is closed, and is then reaped."""
        threading.Thread(target=self._reap, daemon=True).start()
        return self.socket

    def hear(self) -> bytes:
        """Read more of ssh's stderr, which gives nothing at its end."""
        said = os.read(self.stderr.fileno(), _KEPT_BYTES)
        self._said = (self._said + said)[-_KEPT_BYTES:]
        if ended := openssh.ENDED.search(self._said):
            self.status = int(ended[1])
        return said

    def close(self) -> None:
        self.socket.close()
        _end(self.process)
        self.stderr.close()

    def _reap(self) -> None:
        with self.stderr:
            while self.status is None and self.hear():
                pass
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(None if self.status is None else LINGER_SECONDS)
        _end(self.process)

    def _read(self, mark: bytes, seconds: float) -> dict[str, Any]:
        """The JSON that follows `mark` on its line. Nothing after that line is consumed."""
        began, heard = time.monotonic(), b""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        poller.register(self.stderr, select.POLLIN)
        while not (heard.endswith(b"\n") and mark in heard):
            if heard.endswith(b"\n"):
                heard = b""
            is_in = bool(mark) and openssh.BEGAN in self._said
            if is_in and seconds == math.inf:  # It is no longer a person that we wait for.
                began, seconds = time.monotonic(), _GREETING_SECONDS
            if (waited := time.monotonic() - began) > seconds:
                if is_in:
                    raise openssh.stuck_in_login(self.host, seconds)
                raise openssh.unreachable(self.host, f"no answer in {seconds:g} s")
            if mark and self._may_prompt and waited > _QUIET_SECONDS:
                self._show_what_was_said()
            ready = dict(poller.poll(min(seconds - waited, 0.5) * 1000))
            if not ready and self.status is not None:
                raise self._why_it_ended()
            if self.stderr.fileno() in ready:
                if not (said := self.hear()):
                    poller.unregister(self.stderr)
                elif not mark:
                    self.said_with_reply += said
            if self.socket.fileno() in ready:
                heard = heard[-16 * _KEPT_BYTES :] + self._up_to_a_newline()
        try:
            return dict(json.loads(heard.partition(mark)[2] if mark else heard))
        except (ValueError, TypeError):
            noise = f"Something that a login script starts on {self.host.name} keeps printing."
            cure = "Send its output elsewhere."
            raise SwarmError(Code.HOST_INCOMPATIBLE, f"{noise} {cure}") from None

    def _up_to_a_newline(self) -> bytes:
        with contextlib.suppress(OSError):
            if waiting := self.socket.recv(_KEPT_BYTES, socket.MSG_PEEK):
                return self.socket.recv(waiting.find(b"\n") + 1 or len(waiting))
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_QUIET_SECONDS)
        os.set_blocking(self.stderr.fileno(), False)
        with contextlib.suppress(BlockingIOError):
            self.hear()
        raise self._why_it_ended()

    def _why_it_ended(self) -> SwarmError:
        status = self.process.returncode if self.status is None else self.status
        said = openssh.without_marks(self._said).decode(errors="replace")
        return openssh.explain(self.host, status, said)

    def _show_what_was_said(self) -> None:
        """Show ssh's stderr, since a slow login may want a key touched or a page visited."""
        fresh = openssh.without_marks(self._said[self._shown :]).decode(errors="replace")
        self._shown = len(self._said)
        sys.stderr.write("".join(c for c in fresh if c == "\n" or c.isprintable()))
        sys.stderr.flush()


def _other_protocol(host: Host, reply: dict[str, Any]) -> SwarmError:
    theirs = f"The daemon on {host.name} ({reply['version']}) speaks protocol {reply['protocol']}"
    cure = f"Upgrade trio-swarm there, then run `swarm --host {host.name} daemon restart`."
    if reply["protocol"] > protocol.VERSION:
        cure = "Upgrade trio-swarm on this machine."
    ours = f"and this program ({__version__}) speaks {protocol.VERSION}"
    return SwarmError(Code.HOST_INCOMPATIBLE, f"{theirs}, {ours}. {cure}")


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(1)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    _running.discard(process)


@atexit.register
def _end_all() -> None:
    for process in list(_running):
        _end(process)
