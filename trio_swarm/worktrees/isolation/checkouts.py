"""The other checkouts of a worktree's repository, under every name by which they can be reached."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from urllib.parse import quote

import trio

from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation.relocation import Relocation
from trio_swarm.worktrees.isolation.stand_ins import names_in
from trio_swarm.worktrees.worktree import AgentWorktree

# A path in a list, which may have spaces in it; and one among the words of a command.
_PATHS = (re.compile(r"/(?!/)[^:\n]*"), re.compile(r"/(?!/)[^\s:,;'\"]*"))


async def relocation_to(worktree: AgentWorktree, checkout: str) -> Relocation:
    """Return what moves a path in any other checkout to the same place in `checkout`.

    Not only the person's counts: an agent may be started, or merged, from another's worktree.
    """
    spec = worktree.spec
    others = {spec.repository}
    with contextlib.suppress(SwarmError):  # An agent can work on after its repository has moved.
        listed = await worktree.checkouts()
        if listed[0].is_bare:
            others.discard(os.path.dirname(spec.git_dir))
        others |= {found.path for found in listed if not found.is_bare}
    kept = [checkout, os.path.realpath(checkout), spec.git_dir]
    state = os.path.dirname(os.path.dirname(worktree.folder))
    return await trio.to_thread.run_sync(_relocation, others, checkout, kept, state, worktree.env)


def holds_home(checkout: str, env: Mapping[str, str]) -> bool:
    return "HOME" in env and is_within(os.path.realpath(env["HOME"]), checkout)


def paths_in(value: str) -> list[str]:
    """List what could be absolute paths in a variable's value."""
    return [path for pattern in _PATHS for path in pattern.findall(value)]


def _relocation(
    others: Iterable[str], checkout: str, kept: list[str], state: str, env: Mapping[str, str]
) -> Relocation:
    moves: dict[str, str] = {}
    for other in others:
        if holds_home(other, env):
            # Most of a home is not the project, even where git keeps some of it.
            tracked = (name for name in names_in(checkout) if not name.startswith("."))
            moves |= {f"{other}/{name}": f"{checkout}/{name}" for name in tracked}
        else:
            moves |= {other: checkout, f"{other}/..": os.path.dirname(other)}
    for other in others:
        if is_within(state, other):
            kept.append(state)
        if not is_within(other, state):  # In a line of text, "shop 2" begins like "shop".
            parent, name = os.path.split(other)
            alike = (near for near in names_in(parent) if near.startswith(f"{name} "))
            kept += {f"{parent}/{near}" for near in alike}.difference(others)
    real = Relocation(moves | {path: path for path in kept})
    return real.plus(_other_spellings(real, env))


def _other_spellings(real: Relocation, env: Mapping[str, str]) -> dict[str, str]:
    """Find how else the environment names those folders: through a link, with `~`, or in a URL."""
    spellings: dict[str, str] = {}
    real_path = functools.cache(os.path.realpath)
    for path in {path for value in env.values() for path in paths_in(value)}:
        for step in map(str, (*reversed(PurePath(path).parents), path)):
            if real.changes(step) or not os.path.lexists(step):
                break
            if real.changes(resolved := real_path(step)):
                inner = (old for old in real.moves if is_within(old, resolved))
                spellings |= {step + old[len(resolved) :]: real.moves[old] for old in inner}
                spellings[step] = real.path(resolved)
                break
    home = real_path(env.get("HOME", "/nowhere"))
    for old, new in real.moves.items():
        if old != new and old.startswith(f"{home}/"):
            spellings[f"~{old.removeprefix(home)}"] = new
        if (in_url := quote(os.fsencode(old))) != old:
            spellings[in_url] = quote(os.fsencode(new))
    return spellings
