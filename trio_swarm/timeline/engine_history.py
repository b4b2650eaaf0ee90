"""Marking, reading and installing an engine's own record of a conversation.

`engines/histories.py` knows the formats. A sandboxed engine can write where these files are, so no
link is followed there.
"""

import contextlib
import functools
import glob
import os
import secrets
import subprocess
import tempfile
import time
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import msgspec
import trio

from trio_swarm.agents import launch_plan, sandboxing
from trio_swarm.agents.core.points import Bookmark
from trio_swarm.agents.core.stored import Spec
from trio_swarm.config import Settings
from trio_swarm.engines import catalog, histories
from trio_swarm.engines.folders import folder_of
from trio_swarm.engines.opencode import history as opencode
from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import files, git
from trio_swarm.system.paths import is_within

_CHECKED_BYTES = 4096
_LARGEST = 512 * limits.MIB
_COMMAND_SECONDS = 120


def top_of(spec: Spec) -> str:
    return spec.worktree.path if spec.worktree else git.top_of(spec.cwd)


def folder_for(spec: Spec, env: Mapping[str, str], settings: Settings) -> str | None:
    """Where the spec's engine keeps conversations, if they can be read and written there."""
    profile = launch_plan.profile_of(spec, settings)
    env = {**env, **profile.env}
    config_dir = profile.config_dir and launch_plan.expand(profile.config_dir, env)
    if spec.engine == "opencode":  # A sandbox has a database of its own, which is not trusted.
        return None if spec.sandbox else opencode.data_folder(env, config_dir)
    return folder_of(spec.engine, env, config_dir) if spec.engine in histories.FILES else None


def mark(plain: Bookmark, folder: str | None) -> Bookmark:
    """Add to a bookmark where its conversation is recorded, and how far. It blocks."""
    if folder is None or plain.conversation is None:
        return plain
    if plain.engine == "opencode":
        return msgspec.structs.replace(plain, path=folder, end=int(time.time() * 1000) + 1)
    pattern = histories.FILES[plain.engine].pattern(glob.escape(plain.conversation))
    with contextlib.suppress(OSError):
        path = _find(folder, pattern)
        if not os.path.exists(path):
            _find.cache_clear()
            path = _find(folder, pattern)
        if file := no_links.open_file(path):
            with file:
                end = os.fstat(file.fileno()).st_size
                file.seek(start := max(end - _CHECKED_BYTES, 0))
                checksum = zlib.crc32(file.read(end - start))
            return msgspec.structs.replace(plain, path=path, end=end, checksum=checksum)
    return plain


@functools.lru_cache(maxsize=256)
def _find(folder: str, pattern: str) -> str:
    """Raises unless one file holds all of the conversation, so that no miss is remembered."""
    found = [f"{folder}/{name}" for name in glob.glob(pattern, root_dir=folder)]
    if len(found) == 1 and (file := no_links.open_file(found[0])):
        with file:
            if histories.stands_alone(file.readline(limits.MIB)):
                return found[0]
    raise FileNotFoundError(pattern)


async def read(
    bookmark: Bookmark, folder: str, spec: Spec, env: Mapping[str, str], settings: Settings
) -> bytes:
    """Return the record up to the bookmark. `folder` is its agent's. Raises CONVERSATION_LOST."""
    assert bookmark.path is not None
    path = os.path.join(folder, bookmark.path)
    try:
        if not os.path.isabs(bookmark.path):
            return await trio.to_thread.run_sync(files.read, path)
        if bookmark.engine != "opencode":
            return await trio.to_thread.run_sync(_read_file, bookmark)
        words = ["export", bookmark.conversation or ""]
        exported = await _run_opencode(words, "/", spec, {**env, "XDG_DATA_HOME": path}, settings)
        return await trio.to_thread.run_sync(opencode.cut, exported, bookmark.end)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        lost = f"The history of {spec.name} cannot be loaded from {path}: {why}."
        raise SwarmError(Code.CONVERSATION_LOST, lost) from None


def _read_file(bookmark: Bookmark) -> bytes:
    assert bookmark.end is not None
    if (file := no_links.open_file(bookmark.path or "")) is None:
        raise ValueError("the file is gone")
    with file:
        if bookmark.end > _LARGEST:
            raise ValueError(f"it is over {_LARGEST // limits.MIB} MiB")
        history = file.read(bookmark.end)
        if (
            len(history) < bookmark.end
            or zlib.crc32(history[-_CHECKED_BYTES:]) != bookmark.checksum
        ):
            raise ValueError("the file has been cut short or rewritten")
        lines = iter(functools.partial(file.readline, limits.ENGINE_LINE), b"")
        history += b"" if history.endswith(b"\n") else next(lines, b"")
        history += b"".join(histories.rest_of_turn(bookmark.engine, lines))
    if not histories.names(history, bookmark.conversation or ""):
        raise ValueError("the file is not that conversation's")
    return history


async def install(
    history: bytes, of: Bookmark, spec: Spec, env: Mapping[str, str], settings: Settings
) -> str:
    """Give the spec's engine a copy of a record, and return the new conversation's id."""
    if spec.engine == "opencode":
        return await _import(history, of, spec, env, settings)
    surroundings = launch_plan.Surroundings(env)
    setup = launch_plan.plan(
        spec, None, surroundings, settings, "", key=_a_key(spec, settings)
    ).setup
    setup = replace(setup, cwd=os.path.realpath(spec.cwd))
    needs, new = catalog.BUILT_IN[spec.engine].needs(setup), str(uuid.uuid4())
    folder = f"{needs.stores[0].folder}/{needs.stores[0].conversations[0]}"

    def write() -> None:
        values = (
            histories.FILES[spec.engine].of_account(setup) if of.is_others(spec.profile) else {}
        )
        rename = histories.Renaming(
            of.top, of.home, top_of(spec), {of.conversation or "": new}, values
        )
        os.makedirs(folder, 0o700, exist_ok=True)
        for path, text in needs.expected.items():
            with contextlib.suppress(FileExistsError), open(path, "x", encoding="utf-8") as file:
                file.write(text)
        name = histories.FILES[spec.engine].name(new, datetime.now())
        with no_links.opened(folder) as root:
            no_links.write(root, name, histories.copy_of_lines(spec.engine, history, rename))
        path = f"{folder}/{name}"
        while is_within(path, needs.stores[0].folder):  # The log is about to rely on it.
            files.sync(path)
            path = os.path.dirname(path)

    await trio.to_thread.run_sync(write)
    return new


def _a_key(spec: Spec, settings: Settings) -> str | None:
    return "unread" if launch_plan.profile_of(spec, settings).has_key else None


async def _import(
    history: bytes, of: Bookmark, spec: Spec, env: Mapping[str, str], settings: Settings
) -> str:
    tops = of.top, of.home, top_of(spec)
    new, copy = await trio.to_thread.run_sync(opencode.copy, history, secrets.token_hex(8), *tops)
    env = {**env, "XDG_DATA_HOME": folder_for(spec, env, settings) or "", "PWD": spec.cwd}
    with tempfile.NamedTemporaryFile(suffix=".json", dir=files.temporary_folder()) as file:
        await trio.Path(file.name).write_bytes(copy)
        await _run_opencode(["import", file.name], spec.cwd, spec, env, settings)
    return new


async def _run_opencode(
    words: Sequence[str], cwd: str, spec: Spec, env: Mapping[str, str], settings: Settings
) -> bytes:
    """Raises ValueError. Its output goes to a file, since it may exit before a pipe has drained."""
    env, engine = (
        sandboxing.for_outside(spec, env, settings),
        catalog.engine_named("opencode", settings),
    )
    if (command := launch_plan.find_command(engine, env, cwd)) is None:
        raise ValueError("opencode is not on the PATH")
    with (
        tempfile.TemporaryDirectory(
            dir=files.temporary_folder(), ignore_cleanup_errors=True
        ) as scratch,
        tempfile.TemporaryFile(dir=scratch) as printed,
        trio.move_on_after(_COMMAND_SECONDS),
    ):
        ran = await trio.run_process(
            [*command, *words, "--pure"],
            cwd=cwd,
            env={**env, **opencode.without_settings(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=printed,
            capture_stderr=True,
            check=False,
        )
        if ran.returncode:
            said = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"`opencode {words[0]}` failed: {said[:300]}")
        printed.seek(0)
        return printed.read()
    raise ValueError(f"`opencode {words[0]}` took over {_COMMAND_SECONDS} s")
