"""Running the person's own commands: the setup of a checkout, and the check of a merge.

A command's processes carry a marker in their environment. By that they are all ended when the
command is, and a later daemon can find them if this one is killed.
"""

import codecs
import contextlib
import os
import subprocess
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from trio_swarm import config
from trio_swarm.agents import Agent
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import markers, processes
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.isolation.redirection import redirected
from trio_swarm.worktrees.worktree import AgentWorktree

REPOSITORY = "TRIO_SWARM_REPOSITORY"
_TAIL_CHARACTERS = 4000
_TAIL_LINES = 30
_DRAIN_SECONDS = 1

Hear = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class ScriptFailure:
    how: str
    tail: str

    def __str__(self) -> str:
        return f"{self.how}.\n{self.tail}".rstrip()


def setup_for(worktree: AgentWorktree, settings: config.Worktrees) -> str | None:
    """Return the setup command that the settings give the worktree's repository, if any."""
    root = worktree.spec.git_dir.removesuffix("/.git").removesuffix("/.bare")
    checkouts = (worktree.spec.repository, root)
    home = worktree.env.get("HOME", "/")
    by_folder = {
        os.path.realpath(os.path.join(home, folder.removeprefix("~/"))): own.setup
        for folder, own in settings.repositories.items()
        if "\0" not in folder
    }
    return next((by_folder[top] for top in checkouts if top in by_folder), settings.setup)


async def run(
    worktree: AgentWorktree, command: str, checkout: str, seconds: float, hear: Hear | None = None
) -> ScriptFailure | None:
    """Run `command` in `checkout`, then end whatever it left running. None means success."""
    env = redirected(worktree.env, await survey.survey(worktree, checkout))
    env |= {"PWD": checkout, REPOSITORY: worktree.spec.repository}
    tail, status, began_at = "", None, time.time()

    async def read(stream: trio.abc.ReceiveStream) -> None:
        nonlocal tail
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async for data in stream:
            text = decoder.decode(data)
            tail = (tail + text)[-_TAIL_CHARACTERS:]
            if hear:
                await hear(text)

    process = await trio.lowlevel.open_process(
        ["/bin/sh", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=checkout,
        env=env | {markers.OWNER: _owner(worktree.folder)},
        umask=-1 if worktree.umask is None else worktree.umask,
        start_new_session=True,
    )
    assert process.stdout is not None
    shell = processes.identify(process.pid)
    processes.record_leader(_owner(worktree.folder), shell)
    async with process.stdout, trio.open_nursery() as nursery:
        nursery.start_soon(read, process.stdout)
        try:
            with trio.move_on_after(seconds):
                status = await process.wait()
        finally:
            with trio.CancelScope(shield=True):
                session = processes.Session(process.pid, began_at, time.time())
                await processes.sweep(_owner(worktree.folder), shell, sessions=[session])
                process.poll()
        nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    if status == 0:
        return None
    how = f"took over {seconds:g} s" if status is None else f"exited with status {status}"
    return ScriptFailure(f"`{command}` {how}", "\n".join(tail.rstrip().split("\n")[-_TAIL_LINES:]))


async def end_strays(folder: str) -> None:
    """End the processes of an agent's setup or check, such as one whose daemon was killed."""
    await processes.sweep(_owner(folder), processes.recorded_leader(_owner(folder)))


async def unless(
    agent: Agent, is_off: Callable[[], object], work: Callable[[], Awaitable[None]]
) -> bool:
    """Do `work`, cancelling it if `is_off` holds or the agent goes. Returns whether it finished."""
    is_finished, failure = False, None

    async def watch() -> None:
        with contextlib.suppress(SwarmError):
            await agent.wait_until(is_off)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        try:
            await work()
            is_finished = True
        except (SwarmError, OSError) as error:  # The nursery would wrap it in a group.
            failure = error
        nursery.cancel_scope.cancel()
    if failure:
        raise failure
    return is_finished


def _owner(folder: str) -> str:
    """Return the marker of a command. With the agent's own, its end would end the engine too."""
    return os.path.join(folder, "script")
