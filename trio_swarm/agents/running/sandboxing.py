"""An agent's sandbox: which folder it gets, which secrets, and what of its engine's own files."""

import contextlib
import glob
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence

import trio

from trio_swarm.agents.core.stored import Spec
from trio_swarm.config import Settings, SettingsFile
from trio_swarm.engines import guards
from trio_swarm.engines.base import Engine, Setup
from trio_swarm.engines.needs import EngineFolder
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox import bubblewrap, command, planning, run_by_git
from trio_swarm.sandbox.installations import MountFinder, resolve
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.sandbox.planning import OwnFolder, Sandbox
from trio_swarm.system import files
from trio_swarm.system.paths import is_within

GUARDED = (*guards.GUARDED, *run_by_git.SETTINGS)
"""The names of the files and folders that make something run outside, with nobody asked."""


async def check(spec: Spec, env: Mapping[str, str], settings: Settings) -> None:
    """Refuse a new agent whose sandbox cannot be had."""
    folder = None if spec.worktree else spec.cwd
    await trio.to_thread.run_sync(planning.check, folder, settings.sandbox, env)


async def plan(
    spec: Spec,
    folder: str,
    worktree: OwnFolder | None,
    theirs: Mapping[str, str],
    path: str,
    settings: Settings,
) -> Sandbox:
    """Plan the sandbox of the agent that is stored in `folder`, around its worktree if any."""
    own = worktree or OwnFolder(os.path.realpath(spec.cwd), f"{folder}/sandbox", (), GUARDED)
    with _explained(folder):
        return await trio.to_thread.run_sync(planning.plan, own, settings.sandbox, theirs, path)


def version_of_settings(spec: Spec, settings: SettingsFile) -> int:
    """A number that changes with the settings of the agent's sandbox."""
    return zlib.crc32(codec.encode(settings.current().sandbox)) if spec.sandbox else 0


def for_outside(spec: Spec, env: Mapping[str, str], settings: Settings) -> Mapping[str, str]:
    """Return `env` for a program that is run for the agent, but not in its sandbox."""
    if not spec.sandbox:
        return env
    writable = planning.writable_places(spec.cwd, settings.sandbox, env)
    return bubblewrap.for_outside(env, writable)


def leads_out(spec: Spec, path: str) -> bool:
    """Whether the path is in a sandbox's folder, and a link there takes it elsewhere."""
    if not spec.sandbox:
        return False
    top = os.path.realpath(spec.worktree.path if spec.worktree else spec.cwd)
    links, real = resolve(os.path.abspath(path))
    return not is_within(real, top) and any(is_within(link.path, top) for link in links)


def wrap(
    sandbox: Sandbox, engine: Engine, setup: Setup, argv: Sequence[str], env: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment that run the engine in its sandbox."""
    with _explained(setup.folder):
        return command.wrap(sandbox, argv, setup.cwd, env, _for_engine(sandbox, engine, setup, env))


@contextlib.contextmanager
def _explained(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"The sandbox could not be made. {files.explain(error, folder)}"
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, cause) from None


def _for_engine(
    sandbox: Sandbox, engine: Engine, setup: Setup, env: Mapping[str, str]
) -> command.ForEngine:
    needs, finder = engine.needs(setup), MountFinder(env, sandbox.writable)
    for word in setup.command:
        finder.show_program(word)
    for path in filter(None, needs.files):
        finder.show(path)
    for store in needs.stores:
        for name in store.conversations:
            os.makedirs(f"{store.folder}/{name}", 0o700, exist_ok=True)
    for path, text in needs.expected.items():
        with contextlib.suppress(OSError), open(path, "x", encoding="utf-8") as file:
            file.write(text)
    mounts, logins = [Mount("private", setup.folder, setup.folder)], []
    for number, store in enumerate(needs.stores):
        private = f"{sandbox.own.private}/engine-{number}"
        mounts += _mounts_of(store, private, finder)
        logins += [[f"{store.folder}/{name}", private, name] for name in store.logins]
    return command.ForEngine([*finder.mounts, *mounts], needs.hosts, logins, needs.own_traffic)


def _mounts_of(store: EngineFolder, private: str, finder: MountFinder) -> Sequence[Mount]:
    os.makedirs(private, 0o700, exist_ok=True)
    _clear_mount_points(private)
    links, top = resolve(store.folder)
    mounts = [*links, Mount("private", top, private)]
    for name in store.conversations:
        mounts.append(Mount("write", f"{top}/{name}", os.path.realpath(f"{top}/{name}")))
    shown = (name for pattern in store.settings for name in glob.glob(pattern, root_dir=top))
    for path in (f"{top}/{name}" for name in shown):
        if real := finder.follow(path):
            mounts.append(Mount("read", path, real))
            # People link single skills and commands from a repository of their own.
            for entry in os.scandir(real) if os.path.isdir(real) else ():
                if entry.is_symlink():
                    finder.show(entry.path)
    return mounts


def _clear_mount_points(private: str) -> None:
    """An earlier launch left an empty file for each that it showed, which may be gone by now."""
    for entry in os.scandir(private):
        with contextlib.suppress(OSError):
            if entry.is_file(follow_symlinks=False) and not entry.stat().st_size:
                os.unlink(entry.path)
