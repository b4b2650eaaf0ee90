"""What the wrapper does while its sandbox runs: pass the output on, and add notices to it.

Notices travel in the output so that a keeper stores them, in order, whether or not a daemon runs.
Before each piece of output the logins and the guarded names are looked after. So by the time that
anyone hears of a tool's end, what the tool did to those has been dealt with.
"""

import _thread
import contextlib
import itertools
import json
import os
import select
import sys
from collections import deque

from trio_swarm.sandbox.wrapper import entry
from trio_swarm.sandbox.wrapper.logins import LoginCopy
from trio_swarm.sandbox.wrapper.set_aside import GuardedNames

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket

    from trio_swarm.sandbox.wrapper.orders import WrapperOrders
else:
    import _signal as signal
    import _socket as socket

_LOOK_SECONDS = 0.25
_HEAD_START_SECONDS = 0.1
_CHUNK = 256 * 1024
_MOST_WAITING_NOTICES = 100
_ROOM_FOR_DESCRIPTORS = 2048


class Output:
    """The command's output, with each notice on a line of its own between two of its lines."""

    def __init__(self, orders: "WrapperOrders") -> None:
        self._orders = orders
        self._waiting: deque[bytes] = deque(maxlen=_MOST_WAITING_NOTICES)
        self._refused: set[str] = set()
        self._is_in_a_line = False
        self.news, self._tell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def notice(self, text: str, host: str | None = None) -> None:
        """Any thread may call this. `host` is the one that was refused."""
        if self._orders["speaks_json"]:
            is_routine = host in self._orders["own_traffic"]
            text = json.dumps({"trio_swarm_notice": text, "host": host, "is_routine": is_routine})
        elif host in self._refused:
            return
        elif host:
            self._refused.add(host)
        self._waiting.append(text.encode(errors="replace") + b"\n")
        with contextlib.suppress(BlockingIOError):
            os.write(self._tell, b".")

    def pass_on(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self.news, _CHUNK)
        cut = data.find(b"\n") + 1 if self._is_in_a_line else 0
        if self._waiting and (cut or not self._is_in_a_line):
            notices = [self._waiting.popleft() for _ in range(len(self._waiting))]
            data = data[:cut] + b"".join(dict.fromkeys(notices)) + data[cut:]
        self._is_in_a_line = not data.endswith(b"\n") if data else self._is_in_a_line
        while data:
            data = data[os.write(1, data) :]

    def finish(self) -> None:
        self.pass_on(b"\n" if self._waiting and self._is_in_a_line else b"")


def serve(given: str, upstream: str, bwrap: int, to_entry: int, source: int) -> int:
    """Serve the sandbox until all in it have ended. Returns the command's exit status."""
    orders: WrapperOrders = json.loads(given)
    output, channel = Output(orders), socket.socket(fileno=to_entry)
    logins = [LoginCopy(*arguments) for arguments in orders["logins"]]
    guarded = GuardedNames(orders["folder"], orders["guarded"])

    def look() -> None:
        for text in itertools.chain(guarded.look(), *(login.look() for login in logins)):
            output.notice(text)

    look()
    _let_start(channel, orders, upstream, output)
    seconds = _LOOK_SECONDS if logins or orders["guarded"] else None
    try:
        while True:
            is_ready = source in select.select([source, output.news], [], [], seconds)[0]
            data = os.read(source, _CHUNK) if is_ready else b""
            if is_ready and not data:
                break
            look()
            output.pass_on(data)
    except BrokenPipeError:  # Nobody is left to hear the command.
        os.kill(bwrap, signal.SIGKILL)
        while os.read(source, _CHUNK):  # The last look must come after its last process.
            pass
    status = os.waitstatus_to_exitcode(os.waitpid(bwrap, 0)[1])
    with contextlib.suppress(OSError, ValueError):  # `entry` was killed, or never started.
        status, left = map(int, channel.recv(100).split())
        if left and not orders["speaks_json"]:
            output.notice(f"[Processes that it left running were ended: {left}.]")
    look()
    for login in logins:
        login.close()
    with contextlib.suppress(BrokenPipeError):
        output.finish()
    return status


def _let_start(
    channel: socket.socket, orders: "WrapperOrders", upstream: str, output: Output
) -> None:
    """Take the listeners from `entry`. If there are none, bubblewrap has said why on stderr."""
    sent = {kind: data for _, kind, data in channel.recvmsg(1, _ROOM_FOR_DESCRIPTORS)[1]}
    if socket.SCM_RIGHTS not in sent:
        return
    first = int.from_bytes(sent[socket.SCM_CREDENTIALS][:4], sys.byteorder)

    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(OSError):
            os.kill(first, number)

    def start_proxy() -> None:
        """Its imports take longer than all the rest, so they wait until the command has begun."""
        listeners = list(memoryview(sent[socket.SCM_RIGHTS]).cast("i"))
        select.select(listeners, [], [], _HEAD_START_SECONDS)
        from trio_swarm.sandbox.wrapper.proxy import Proxy

        proxy = Proxy(orders["hosts"], json.loads(upstream), output.notice)
        for listener, host in zip(listeners, [*orders["forwarded"], None], strict=True):
            proxy.serve(listener, host)

    with contextlib.suppress(BrokenPipeError):
        channel.send(b".")
    _thread.start_new_thread(start_proxy, ())  # First, so that it leaves every signal to this one.
    for number in entry.PASSED_ON:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, entry.PASSED_ON)
