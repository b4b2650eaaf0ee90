"""The keeper's frames and greeting, with the keeper in this process and a pipe for its engine."""

import contextlib
import os
import socket
import tempfile
import time
from unittest import mock

import pytest
import trio
import trio.testing
from hypothesis import strategies as st

from tests.support.fuzz import fuzz, pieces
from tests.support.fuzz.mutation import line_of, mutants
from trio_swarm.keeper import program
from trio_swarm.keeper.link import greet
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import processes

pytestmark = pytest.mark.slow
CUTS = st.lists(st.integers(0, 200), max_size=5)


class Rig:
    def __init__(self, stack, root):
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=root))
        self._path, self._stack = f"{folder}/socket", stack
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(self._path)
        listener.listen()
        with mock.patch.object(program, "signal") as signals:  # Ours stay as they are.
            self.keeper = keeper = program.Keeper(folder, listener, b"")
        keeper.signal_engine = lambda number: None  # It has no process.
        self._engine, keeper.stdin = os.pipe()
        os.set_blocking(self._engine, False)
        for pipe in (self._engine, keeper.signals, signals.set_wakeup_fd.call_args.args[0]):
            stack.callback(os.close, pipe)
        stack.callback(keeper.close_stdin)
        stack.callback(keeper.hang_up)

    def connect(self):
        self.daemon = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        self.daemon.connect(self._path)
        self.keeper.wait(0)
        return self.daemon.recv(4096)

    def send(self, chunks):
        for chunk in chunks:
            self.daemon.sendall(chunk)
            self.keeper.wait(0)

    def engine_got(self):
        with contextlib.suppress(BlockingIOError):
            return os.read(self._engine, 65536)
        return b""


async def greeted(chunks, speak):
    """What the link writes once it has that greeting and `speak` has used it. None if no link."""
    ours, theirs = trio.socket.socketpair()

    async def say():
        for chunk in chunks:
            await theirs.send(chunk)
            await trio.testing.wait_all_tasks_blocked()
        theirs.shutdown(socket.SHUT_WR)

    with ours, theirs:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(say)
            try:
                link = await greet(trio.SocketStream(ours))
            except SwarmError as error:
                return error.code
        if link is not None:
            speak(link)
            return bytes(link._unsent)
    return None


@fuzz(
    60,
    frames=st.lists(st.text(max_size=12), min_size=1, max_size=6),
    # For each daemon: how many it repeats, where it dies, its cuts, and if it closes its socket.
    daemons=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 200), CUTS, st.booleans())),
)
def test_the_engine_gets_each_frame_once_and_in_order(root, frames, daemons):
    with contextlib.ExitStack() as stack:
        rig, got = Rig(stack, root), b""
        for repeats, dies_at, cuts, closes in [*daemons, (0, None, [], False)]:

            def speak(link, repeats=repeats):
                link.delivered = max(link.delivered - repeats, 0)
                for frame in frames[link.delivered :]:
                    link.send_input(frame)
                    link.seen(0)

            data = trio.run(greeted, pieces(rig.connect(), cuts), speak)
            rig.send(pieces(data[:dies_at], cuts))
            if closes:
                rig.daemon.close()
            got += rig.engine_got()
            assert got == "".join(f"{frame}\n" for frame in frames[: rig.keeper.accepted]).encode()
        assert rig.keeper.accepted == len(frames)


FRAMES = st.builds(
    lambda kind, number, payload: program.HEADER.pack(kind, number, len(payload)) + payload,
    st.sampled_from([program.INPUT, program.SEEN, program.RELEASE, program.IDLE, b"?"]),
    st.sampled_from([0, 1, 2**64 - 1]),
    st.sampled_from([b"", b"nan", b"inf", b"-inf", b"-1", b"3600", b"\xff"]),
)


@fuzz(100, garbage=st.lists(FRAMES | st.binary(max_size=20), max_size=6), cuts=CUTS)
def test_garbage_leaves_the_keeper_and_its_engine_to_the_next_daemon(root, garbage, cuts):
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, root)
        rig.connect()
        rig.send(pieces(b"".join(garbage).replace(program.END, b"?"), cuts))
        rig.daemon.close()
        rig.keeper.wait(0)
        assert rig.keeper.retirement() is None or rig.keeper.retirement() > time.monotonic()
        rig.engine_got()
        rig.send([trio.run(greeted, [rig.connect()], lambda link: link.send_input("next"))])
        assert rig.engine_got() == b"next\n"


GREETING = {"protocol": 1, "accepted": 0, "keeper": 0, "engine": 0, "ending": False}


@fuzz(60, lines=mutants([GREETING], [b"\0"]), cuts=CUTS)
def test_a_garbled_greeting_counts_as_no_answer(lines, cuts):
    def speak(link):
        link.send_input("first")
        processes.identify(link.greeting.keeper), processes.identify(link.greeting.engine)

    data = b"".join((line_of(line) or b"") + b"\n" for line in lines)
    outcome, sound = trio.run(greeted, pieces(data, cuts), speak), line_of(GREETING) + b"\n"
    match lines:
        case [{"protocol": int(protocol)}, *_] if protocol > program.PROTOCOL:
            assert outcome == "NEWER_FORMAT"
        case _:
            assert outcome.endswith(b"first\n") if outcome else not data.startswith(sound)
