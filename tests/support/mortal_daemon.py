"""The real daemon, which kills itself at a chosen step: `python -m ... STEP COUNT`.

Each step is a place between accepting a prompt and ending its turn.
"""

import inspect
import os
import signal
import sys

from trio_swarm import daemon
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.storage.log import EventLog
from trio_swarm.agents.storage.store import Store
from trio_swarm.agents.storage.turn_index import TurnIndex
from trio_swarm.keeper.handle import KeeperHandle
from trio_swarm.keeper.link import Link
from trio_swarm.server.outbox import Outbox

COMMITS = ("turn.queued", "turn.started", "text", "turn.ended")
CALLS = {
    "indexed": (TurnIndex, "record"),
    "committed": (Agent, "_commit"),
    "checkpointed": (Store, "checkpoint"),
    "replying": (Outbox, "put"),
    "keeper-started": (KeeperHandle, "start"),
    "keeper-found": (KeeperHandle, "connect"),
    "frame-queued": (Link, "send_input"),
    "spool-read": (KeeperHandle, "read"),
    "engine-ending": (Link, "end"),
    "swept": (KeeperHandle, "sweep"),
    "keeper-discarded": (KeeperHandle, "discard"),
}
STEPS = [*CALLS, *(f"{when} {kind}" for kind in COMMITS for when in ("before", "amid", "after"))]


def main(step, count):
    def is_time():
        nonlocal count
        count -= 1
        return count == 0

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    if step in CALLS:
        owner, name = CALLS[step]
        original = getattr(owner, name)

        def passing(result):
            return die() if is_time() else result

        async def awaiting(*args, **kwargs):
            return passing(await original(*args, **kwargs))

        def calling(*args, **kwargs):
            return passing(original(*args, **kwargs))

        setattr(owner, name, awaiting if inspect.iscoroutinefunction(original) else calling)
    elif step != "never":
        when, kind = step.split()
        write = EventLog.write

        def writing(log, lines):
            size = write(log, lines)
            if (
                any(line.startswith(b'{"type":"%s"' % kind.encode()) for line in lines)
                and is_time()
            ):
                os.truncate(log.path, {"before": log.size, "amid": size - 20, "after": size}[when])
                die()
            return size

        EventLog.write = writing
    daemon.main([])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
