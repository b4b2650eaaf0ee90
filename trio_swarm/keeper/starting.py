"""The daemon's side of `birth.py`: get a new keeper's process, and hand it its orders.

A keeper is forked if that can be done, and otherwise is started afresh. Until it has its orders it
holds nothing, so one that is given up on simply exits, and the other way can be tried.
"""

import array
import contextlib
import logging
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType

import trio

from trio_swarm.keeper import birth, program
from trio_swarm.system import files, markers, programs, scopes, sockets
from trio_swarm.system.platforms import this_system

logger = logging.getLogger(__name__)

_FORK_SECONDS = 5
# On Linux, a keeper writes its name over its own arguments and environment.
_ROOM = " " * (birth.LONGEST_OWNER + 100)


def _compiled(module: ModuleType) -> tuple[bytes, bytes]:
    code = module.__spec__.loader.get_code(module.__name__)  # type: ignore[union-attr]
    return marshal.dumps(code), files.read(str(module.__file__))


# The programs come on stdin, since an upgrade may have removed their files. They come compiled,
# since a keeper would keep the compiler's memory. The source is for a Python that was replaced by
# another version.
_PROGRAMS = marshal.dumps((sys.implementation.cache_tag, _compiled(program), _compiled(birth)))
_RUN = (
    f"import marshal, sys; sent = sys.stdin.buffer.read(); len(sent) == {len(_PROGRAMS)} or "
    "sys.exit(); tag, *both = marshal.loads(sent); names = {}, {}; "
    "[exec(marshal.loads(code) if tag == sys.implementation.cache_tag else source, into) "
    "for (code, source), into in zip(both, names)]; "
    "del sent, both; names[1]['main'](names[0]['keep'])"
)


class KeeperStarter:
    def __init__(self) -> None:
        self._forker: trio.socket.SocketType | None = None
        self._turn = trio.Lock()
        self._scope: tuple[str, ...] | None = None
        self._may_fork = this_system.FORKS_KEEPERS
        self._has_forked = False

    async def start(self, owner: str, orders: bytes, listener: int, lock: int, log: int) -> None:
        """Returns once the keeper holds the lock, or has failed and said why in the log."""
        if self._scope is None:
            self._scope = await trio.to_thread.run_sync(scopes.own_scope)
        channel = await self._fork(owner) if self._may_fork else None
        with channel or await _run_afresh(self._scope, owner, log) as channel:
            await _hand_over(channel, orders, (listener, lock, log))

    def close(self) -> None:
        """This ends the forker. The next keeper gets a new one."""
        if self._forker:
            self._forker.close()
        self._forker = None

    async def _fork(self, owner: str) -> trio.socket.SocketType | None:
        """The channel to a keeper that waits for its orders, in a scope if it is to have one."""
        channel, theirs = trio.socket.socketpair()
        pid = forker = None
        gone = contextlib.suppress(OSError, trio.ClosedResourceError)
        with trio.move_on_after(_FORK_SECONDS) as patience, gone:
            with theirs:
                async with self._turn:  # Only one task can wait for room in a socket.
                    forker = self._forker = self._forker or await _run_forker()
                    await forker.sendmsg([os.fsencode(owner)], _rights([theirs.fileno()]))
            pid = await _pid_on(channel)
        if pid and (not self._scope or await scopes.move_to_own(pid)):
            self._has_forked = True
            return channel
        channel.close()
        if forker is self._forker:  # Or an earlier launch has dealt with that one.
            logger.warning("a keeper could not be forked, and is started afresh")
            # If it has never worked, and not for being slow, this machine lacks something for it.
            self._may_fork = self._has_forked or patience.cancelled_caught
            self.close()
        return None


async def _run_forker() -> trio.socket.SocketType:
    ours, theirs = trio.socket.socketpair(type=socket.SOCK_SEQPACKET)
    with _closed_on_failure(ours), theirs:
        await _run((), theirs.fileno(), "forker", "daemon", subprocess.DEVNULL)
    return ours


async def _run_afresh(scope: Sequence[str], owner: str, log: int) -> trio.socket.SocketType:
    channel, theirs = trio.socket.socketpair()
    with _closed_on_failure(channel), theirs:
        await _run(scope, theirs.fileno(), "keeper", owner, log)
    return channel


@contextlib.contextmanager
def _closed_on_failure(ours: trio.socket.SocketType) -> Iterator[None]:
    try:
        yield
    except BaseException:
        ours.close()
        raise


async def _run(scope: Sequence[str], channel: int, role: str, owner: str, log: int) -> None:
    room = _ROOM if this_system.ADOPTS_ORPHANS else ""
    env = {name: os.environ[name] for name in scopes.VARIABLES if name in os.environ}
    words = (str(channel), str(int(this_system.ADOPTS_ORPHANS)), role, owner, room)
    await trio.run_process(
        [*scope, programs.PYTHON, "-I", "-S", "-c", _RUN, *filter(None, words)],
        stdin=_PROGRAMS,
        stdout=subprocess.DEVNULL,
        stderr=log,
        env=env | {markers.SERVICE: owner} | ({"ROOM": room} if room else {}),
        cwd="/",
        pass_fds=[channel],
        start_new_session=True,
        check=False,
    )


async def _pid_on(channel: trio.socket.SocketType) -> int | None:
    said = await sockets.receive(trio.SocketStream(channel))
    return birth.PID.unpack(said)[0] if said else None


async def _hand_over(
    channel: trio.socket.SocketType, orders: bytes, descriptors: Sequence[int]
) -> None:
    """A keeper that has died is not an error here. Whoever follows it finds its lock free."""
    stream = trio.SocketStream(channel)
    with contextlib.suppress(ConnectionError, trio.BrokenResourceError):
        sent = await channel.sendmsg([orders], _rights(descriptors))
        if rest := orders[sent:]:
            await stream.send_all(rest)
        channel.shutdown(socket.SHUT_WR)
        while await sockets.receive(stream):
            pass


def _rights(descriptors: Sequence[int]) -> list[tuple[int, int, bytes]]:
    return [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors).tobytes())]
