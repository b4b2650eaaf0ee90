"""A fork on its way to another machine. A client carries it, since daemons never meet.

A parcel is a zip file in `parcels/`. It has the `ForkSource`, the engine's history, and a git pack
of what the other clone lacks. It has no environment, and no file that git ignores.
"""

import contextlib
import glob
import os
import shutil
import tempfile
import time
from typing import IO

import msgspec
import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, launch_plan
from trio_swarm.protocol import limits, methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.git import Git
from trio_swarm.system.paths import is_within
from trio_swarm.system.places import Places
from trio_swarm.timeline import forking, starting_points
from trio_swarm.timeline.forking import ForkSource
from trio_swarm.worktrees import origin

_PART_BYTES = 2 * limits.MIB
_KEPT_SECONDS = 24 * 3600
_SEARCHED_COMMITS = 100_000


async def marks_of(agent: Agent) -> methods.RepositoryMarks:
    env, own = forking.env_for(agent, None), agent.spec.worktree
    found = await origin.find(starting_points.repository_of(agent), own.start if own else None, env)
    asked = ("rev-list", "--first-parent", f"--max-count={_SEARCHED_COMMITS}", found.start)
    line = (await Git(found.git_dir, env).text(*asked)).split()
    # Ever further apart, so that a clone which is far behind still shares a recent one.
    commits = [*line[:32], *(line[2**n] for n in range(5, 17) if 2**n < len(line)), line[-1]]
    folder, home = found.repository, os.path.realpath(env.get("HOME", "/"))
    folder = os.path.relpath(folder, home) if is_within(folder, home) else folder
    return methods.RepositoryMarks(folder, list(dict.fromkeys(commits)))


async def find_clone(roster: Roster, asked: methods.FindRepository) -> methods.FoundClone:
    env = launch_plan.capture_for_worktree(asked.env)
    home, name = env.get("HOME", "/"), os.path.basename(asked.folder.rstrip("/"))
    if asked.cwd:
        likely = [launch_plan.expand(asked.cwd, env)]
    else:
        likely = [] if os.path.isabs(asked.folder) else [f"{home}/{asked.folder}"]
        below = glob.glob(f"*/{glob.escape(name)}", root_dir=home)
        likely += [f"{home}/{it}" for it in (name, *sorted(below))]
        likely += [own.repository for it in roster.agents.values() if (own := it.spec.worktree)]
    listed = "".join(f"{commit}\n" for commit in asked.commits).encode()
    for folder in filter(os.path.isdir, dict.fromkeys(likely)):
        git = Git(folder, env).using("safe.bareRepository=explicit", GIT_NO_LAZY_FETCH="1")
        found = await git.run("cat-file", "--batch-check", feed=listed, ok=None)
        if known := [it.split()[0] for it in found.text.split("\n") if " commit " in it]:
            return methods.FoundClone(os.path.realpath(folder), known)
    where = f"{likely[0]} is no clone" if asked.cwd else "This machine has no clone"
    cure = f"Clone it as ~/{name}, or name a clone with -C DIR."
    raise SwarmError(Code.NOT_A_REPOSITORY, f"{where} of the repository {name}. {cure}")


async def make(roster: Roster, agent: Agent, asked: methods.MakeParcel) -> methods.MadeParcel:
    env = forking.env_for(agent, asked.env)
    source, history = await forking.gather(roster, agent, asked, env)
    if source.work is None:
        raise SwarmError(Code.NOT_A_REPOSITORY, f"{agent.spec.name} works outside git.")
    wanted = [source.work.start, source.work.snapshot, *(f"^{it}" for it in asked.commits), ""]
    path = _new_path(roster.context.places, parcel := os.urandom(16).hex())
    with tempfile.TemporaryFile(dir=os.path.dirname(path)) as pack:
        git = Git(starting_points.repository_of(agent), env)
        packing = ("pack-objects", "--quiet", "--revs", "--stdout")
        await git.run(*packing, feed="\n".join(wanted).encode(), output=pack)
        await trio.to_thread.run_sync(_write_zip, path, source, history, pack)
    return methods.MadeParcel(parcel, os.stat(path).st_size)


def read_part(places: Places, asked: methods.ReadParcel) -> bytes:
    path = _existing_path(places, asked.parcel)
    with files.opened(path, os.O_RDONLY) as file:
        data = os.pread(file, _PART_BYTES, min(asked.offset, os.fstat(file).st_size))
    if not data:
        files.remove(path)
    return data


def write_part(places: Places, asked: methods.WriteParcel) -> None:
    path = (_existing_path if asked.offset else _new_path)(places, asked.parcel)
    with files.opened(path, os.O_WRONLY | os.O_CREAT) as file:
        if asked.offset > os.fstat(file).st_size:
            raise SwarmError(Code.INVALID_PARAMS, "A parcel's parts must be written in order.")
        files.write_at(file, asked.data, asked.offset)


async def fork(roster: Roster, asked: methods.Fork, caller: Agent | None) -> forking.Forked:
    if asked.cwd is None or asked.parcel is None:
        raise SwarmError(Code.INVALID_PARAMS, "A `parcel` needs the `cwd` of a clone.")
    env = launch_plan.capture_for_worktree(asked.env)
    launch_plan.check_folder(clone := launch_plan.expand(asked.cwd, env))
    path = _existing_path(roster.context.places, asked.parcel)
    try:
        with tempfile.TemporaryFile(dir=os.path.dirname(path)) as pack:
            source, history = await trio.to_thread.run_sync(_read_zip, path, pack)
            assert source.work is not None
            git = Git(clone, env).using("safe.bareRepository=explicit")
            await git.run("index-pack", "--stdin", feed=pack)
        whole = ("rev-list", "--objects", "--quiet", source.work.snapshot, source.work.start)
        await git.run(*whole, "--not", "--all")
        where = await starting_points.origin_for(source.work, clone, env, is_other_clone=True)
        if source.bookmark:
            source = replace(source, bookmark=replace(source.bookmark, is_from_elsewhere=True))
        forked = await forking.create(roster, source, history, where, asked, env, caller)
    except SwarmError:
        files.remove(path)
        raise
    files.remove(path)
    return forked


def _new_path(places: Places, parcel: str) -> str:
    """Also clears away the parcels of clients that never finished."""
    os.makedirs(places.parcels, 0o700, exist_ok=True)
    for entry in list(os.scandir(places.parcels)):
        with contextlib.suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                files.remove(entry.path)
    return f"{places.parcels}/{parcel}"


def _existing_path(places: Places, parcel: str) -> str:
    if not os.path.exists(path := f"{places.parcels}/{parcel}"):
        raise SwarmError(Code.INVALID_PARAMS, f"There is no parcel {parcel}. Fork again.")
    return path


def _write_zip(path: str, source: ForkSource, history: bytes | None, pack: IO[bytes]) -> None:
    import zipfile  # Most daemons never need it.

    with open(path, "wb", opener=files.open_private) as file, zipfile.ZipFile(file, "w") as parcel:
        parcel.writestr("source.json", msgspec.json.encode(source))
        if history is not None:
            parcel.writestr("history", history, zipfile.ZIP_DEFLATED)
        pack.seek(0)
        with parcel.open("pack", "w", force_zip64=True) as packed:
            shutil.copyfileobj(pack, packed)


def _read_zip(path: str, pack: IO[bytes]) -> tuple[ForkSource, bytes | None]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as parcel, parcel.open("pack") as packed:
            shutil.copyfileobj(packed, pack)
            pack.flush()
            source = msgspec.json.decode(parcel.read("source.json"), type=ForkSource)
            history = parcel.read("history") if "history" in parcel.namelist() else None
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise SwarmError(
            Code.INVALID_PARAMS, f"The parcel is damaged ({error}). Fork again."
        ) from None
    work = source.work
    if not (
        work and (work.start + work.snapshot).isalnum() and ".." not in work.subfolder.split("/")
    ):
        raise SwarmError(Code.INVALID_PARAMS, "The parcel names no work. Fork again.")
    return source, history
