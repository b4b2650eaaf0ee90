"""Running the person's own commands: the setup of a checkout, and a check.

A command's processes carry a marker in their environment. By that they are all ended when the
command is, and a later daemon can find them if this one is killed.
"""

import codecs
import contextlib
import os
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

import trio

from trio_swarm import config
from trio_swarm.agents import Agent
from trio_swarm.agents.core import environment, steps
from trio_swarm.agents.core.stored import Worktree
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.sandbox import planning
from trio_swarm.sandbox.command import wrap
from trio_swarm.sandbox.planning import Sandbox
from trio_swarm.system import git, markers, processes
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees import sandboxing
from trio_swarm.worktrees.isolation import survey
from trio_swarm.worktrees.isolation.redirection import redirected
from trio_swarm.worktrees.worktree import AgentWorktree

REPOSITORY = "TRIO_SWARM_REPOSITORY"
FLOOD_BYTES = 128 * limits.MIB
_TAIL_CHARACTERS = 4000
_TAIL_LINES = 30
_DRAIN_SECONDS = 1

Hear = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Script:
    """A command, and all that it is run with."""

    command: str
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    umask: int | None
    agent_folder: str
    sandbox: Sandbox | None = None


@dataclass(frozen=True)
class ScriptResult:
    command: str
    status: int | None
    """None if it was ended."""
    how: str
    output: str
    """Its beginning and its end, with a word on any processes that it left running."""

    @property
    def has_passed(self) -> bool:
        return self.status == 0

    def __str__(self) -> str:
        lines = self.output[-_TAIL_CHARACTERS:].rstrip().split("\n")[-_TAIL_LINES:]
        return "\n".join([f"`{self.command}` {self.how}.", *lines]).rstrip()


def settings_for(
    place: Worktree | str, env: Mapping[str, str], settings: config.Worktrees
) -> config.Repository:
    """Return the settings of the repository that a worktree or a folder belongs to."""
    tops = [git.top_of(place)] if isinstance(place, str) else place.homes
    return settings.of_repository(tops, env.get("HOME", "/"))


def setup_for(worktree: AgentWorktree, settings: config.Worktrees) -> str | None:
    """Return the setup command that the settings give the worktree's repository, if any."""
    own = settings_for(worktree.spec, worktree.env, settings).setup
    return settings.setup if own is None else own


async def in_checkout(
    worktree: AgentWorktree,
    settings: config.Settings,
    command: str,
    checkout: str,
    subfolder: str = "",
) -> Script:
    """Prepare to run a command in a checkout, with an environment that does not lead out of it."""
    env = redirected(worktree.env, await survey.survey(worktree, checkout))
    env[REPOSITORY] = worktree.spec.repository
    cwd = os.path.normpath(os.path.join(checkout, subfolder))
    if is_within(os.path.realpath(cwd), os.path.realpath(checkout)):
        os.makedirs(cwd, exist_ok=True)  # git does not track an empty folder.
    script = Script(command, cwd, env, worktree.umask, worktree.folder)
    if not worktree.spec.is_sandboxed:
        return script
    own, path = (
        await trio.to_thread.run_sync(sandboxing.own_folder, worktree, checkout),
        env.get("PATH", ""),
    )
    sandbox = await trio.to_thread.run_sync(
        planning.plan, own, settings.sandbox, worktree.env, path
    )
    return confined(script, sandbox, settings)


def confined(script: Script, sandbox: Sandbox, settings: config.Settings) -> Script:
    """Return the script as it is run in a sandbox, where it gets no engine's secrets either."""
    env = environment.without_secrets(script.env, settings.sandbox.variables, os.path.exists)
    return replace(script, env=env, sandbox=sandbox)


async def run(script: Script, seconds: float, hear: Hear | None = None) -> ScriptResult:
    """Run a command, then end whatever it left running."""
    owner, began_at = _owner(script.agent_folder), time.time()
    output, status, how = "", None, f"took over {seconds:g} s, and was ended"
    running = trio.move_on_after(seconds)

    async def read(stream: trio.abc.ReceiveStream) -> None:
        nonlocal output, how
        decoder, room = codecs.getincrementaldecoder("utf-8")("replace"), FLOOD_BYTES
        async for data in stream:
            output = steps.ends(output + (text := decoder.decode(data)))
            if hear:
                await hear(text)
            if (room := room - len(data)) < 0:
                how = f"printed over {FLOOD_BYTES // limits.MIB} MiB, and was ended"
                return running.cancel()
        return None

    argv = ["/bin/sh", "-c", script.command]
    env = {**script.env, "PWD": script.cwd, markers.OWNER: owner}
    if script.sandbox:
        argv, env = await trio.to_thread.run_sync(wrap, script.sandbox, argv, script.cwd, env)
    process = await trio.lowlevel.open_process(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=script.cwd,
        env=env,
        umask=-1 if script.umask is None else script.umask,
        start_new_session=True,
    )
    assert process.stdout is not None
    shell, left = processes.identify(process.pid), 0
    processes.record_leader(owner, shell)
    async with process.stdout, trio.open_nursery() as nursery:
        nursery.start_soon(read, process.stdout)
        try:
            with running:
                status = await process.wait()
            left = 0 if status is None else len(await processes.belonging_to(owner))
        finally:
            with trio.CancelScope(shield=True):
                session = processes.Session(process.pid, began_at, time.time())
                await processes.sweep(owner, shell, sessions=[session])
                process.poll()
        nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    if status is not None:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    if left:
        output = f"{output.rstrip()}\n[Processes that it left running were ended: {left}.]".lstrip()
    return ScriptResult(script.command, status, how, output)


async def end_strays(folder: str) -> None:
    """End the processes of an agent's setup or check, such as one whose daemon was killed."""
    await processes.sweep(_owner(folder), processes.recorded_leader(_owner(folder)))


async def unless(
    agent: Agent, is_off: Callable[[], object], work: Callable[[], Awaitable[None]]
) -> None:
    """Do `work`, cancelling it if `is_off` holds or the agent goes."""
    failure = None

    async def watch() -> None:
        with contextlib.suppress(SwarmError):
            await agent.wait_until(is_off)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        try:
            await work()
        except (SwarmError, OSError) as error:  # The nursery would wrap it in a group.
            failure = error
        nursery.cancel_scope.cancel()
    if failure:
        raise failure


def _owner(folder: str) -> str:
    """Return the marker of a command. With the agent's own, its end would end the engine too."""
    return os.path.join(folder, "script")
