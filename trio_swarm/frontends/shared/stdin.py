"""Standard input as lines, for the frontends that another program speaks to."""

import os
from collections.abc import AsyncIterator

import trio

from trio_swarm.protocol import limits
from trio_swarm.protocol.framing import LineSplitter

_STDIN = 0
_CHUNK = 256 * 1024


async def lines() -> AsyncIterator[bytes | None]:
    """None stands for one over the limit. A thread reads, since this may be a file."""
    splitter = LineSplitter(limits.CLIENT_LINE)
    while data := await trio.to_thread.run_sync(_read, abandon_on_cancel=True):
        for line in splitter.feed(data):
            yield line
    yield splitter.finish()


def _read() -> bytes:
    try:
        os.set_blocking(_STDIN, True)
        return os.read(_STDIN, _CHUNK)
    except OSError:  # A socket that was reset, or a terminal that was closed.
        return b""
