"""The real daemon, which kills itself at a chosen step: `python -m ... STEP COUNT`.

Each step is a place between accepting a prompt and ending its turn, or on a goal's way to landing.
"""

import inspect
import os
import signal
import sys

from trio_swarm import daemon
from trio_swarm.agents import commands, spawning
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.storage.log import EventLog
from trio_swarm.agents.storage.store import Store
from trio_swarm.agents.storage.turn_index import TurnIndex
from trio_swarm.goals import landing
from trio_swarm.goals.step import GoalStep
from trio_swarm.keeper.handle import KeeperHandle
from trio_swarm.keeper.link import Link
from trio_swarm.server.outbox import Outbox
from trio_swarm.system import processes
from trio_swarm.system.git import Git
from trio_swarm.worktrees import making, own_branch, scripts
from trio_swarm.worktrees.branch_merge import BranchMerge
from trio_swarm.worktrees.fast_forward import Move
from trio_swarm.worktrees.journal import Journal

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
SPAWN_CALLS = {"created": (Store, "create")}
GOAL_CALLS = {
    "check-began": (processes, "record_leader"),
    "check-ran": (scripts, "run"),
    "check-checkout-filled": (making, "fill"),
    "result-reported": (GoalStep, "report"),
    "reviewer-spawned": (spawning, "spawn"),
    "reviewer-asked": (commands, "send"),
    "reviewer-removed": (spawning, "remove"),
    "landing-noted": (BranchMerge, "note_landing"),
    "work-committed": (own_branch, "adopt"),
    "plan-stored": (Journal, "write_plan"),
    "base-moved": (Move, "run"),
    "plan-forgotten": (Move, "end"),
    "base-merged-in": (own_branch, "merge_base_in"),
    "merge-concluded": (own_branch, "conclude_merge"),
    "git-ran": (Git, "run"),
}
STEPS = [*CALLS, *(f"{when} {kind}" for kind in COMMITS for when in ("before", "amid", "after"))]


def main(step, count):
    def is_time():
        nonlocal count
        count -= 1
        return count == 0

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    if call := (CALLS | SPAWN_CALLS | GOAL_CALLS).get(step):
        owner, name = call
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
    landing.QUIET_SECONDS = 0.1  # Or few daemons would live to land anything.
    daemon.main([])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
