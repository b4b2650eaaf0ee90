"""The person's own commands: the setup of a checkout, and the check of a merge."""

import codecs
import contextlib
import os
import subprocess
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from trio_swarm import config
from trio_swarm.agents import Agent
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import markers, processes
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


def setup_for(site: AgentWorktree, settings: config.Worktrees) -> str | None:
    checkouts = (site.worktree.repository, site.worktree.git_dir.removesuffix("/.git"))
    home = site.env.get("HOME", "/")
    by_folder = {
        os.path.realpath(os.path.join(home, folder.removeprefix("~/"))): own.setup
        for folder, own in settings.repositories.items()
        if "\0" not in folder
    }
    return next((by_folder[top] for top in checkouts if top in by_folder), settings.setup)


async def run(
    site: AgentWorktree, command: str, checkout: str, seconds: float, hear: Hear | None = None
) -> ScriptFailure | None:
    """Whatever it starts ends with it."""
    env = site.env | {"PWD": checkout, REPOSITORY: site.worktree.repository}
    tail, status = "", None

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
        env=env | {markers.OWNER: _owner(site.folder)},
        umask=-1 if site.umask is None else site.umask,
        start_new_session=True,
    )
    assert process.stdout is not None
    shell = processes.identify(process.pid)
    async with process.stdout, trio.open_nursery() as nursery:
        nursery.start_soon(read, process.stdout)
        try:
            with trio.move_on_after(seconds):
                status = await process.wait()
        finally:
            with trio.CancelScope(shield=True):
                await processes.sweep(_owner(site.folder), shell)
                process.poll()
        nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    if status == 0:
        return None
    how = f"took over {seconds:g} s" if status is None else f"exited with status {status}"
    return ScriptFailure(f"`{command}` {how}", "\n".join(tail.rstrip().split("\n")[-_TAIL_LINES:]))


async def end_strays(folder: str) -> None:
    """Those of a command that nothing else will end, as when its daemon was killed."""
    await processes.sweep(_owner(folder))


async def unless(
    agent: Agent, is_off: Callable[[], object], work: Callable[[], Awaitable[None]]
) -> bool:
    """Do the work, but drop it once `is_off` or the agent is removed. True if it was finished."""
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
    """Not the agent's own marker, or ending a check would end its engine."""
    return os.path.join(folder, "script")
