"""What stays read-only when a sandbox's folder is one of the person's, and not a worktree.

That is whatever git, an engine, an editor or a shell runs there without being asked to: every git
folder, the guarded settings, what `run_by_git` finds, and the folders on PATH. The checkout
that the folder lies in is shown too, so that git can be read.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox import run_by_git
from trio_swarm.sandbox.installations import MountFinder
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.system import git
from trio_swarm.system.paths import is_within

_MOST_PROTECTED = 300
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


@dataclass(frozen=True)
class Protection:
    mounts: list[Mount]
    watched: dict[str, str | None]
    """For `GuardedNames`."""


def protect(
    folder: str, guarded: Collection[str], finder: MountFinder, env: Mapping[str, str]
) -> Protection:
    """`finder` has the installations so far, and `env` a PATH that no sandbox can write. Blocks."""
    top = git.top_of(folder)
    wanted = [it.path for it in finder.mounts if it.kind == "shown"]
    for checkout in {top, *_search(folder, guarded, wanted)}:
        wanted += run_by_git.paths(checkout, env)
    real = {os.path.realpath(path) for path in wanted}
    inside = [it for it in real if it != folder and is_within(it, folder) and os.path.exists(it)]
    outermost = {it for it in inside if not any(is_within(os.path.dirname(it), o) for o in inside)}
    if len(outermost) > _MOST_PROTECTED:
        many = f"{folder} holds over {_MOST_PROTECTED} repositories and settings to protect."
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"{many} Use a smaller folder, or -w.")
    if os.path.lexists(f"{top}/.git") and finder.show(top):
        for path in run_by_git.git_folders(top):
            finder.show(path)
    paths = {name: f"{folder}/{name}" for name in guarded}
    watched = {
        name: os.readlink(path) if os.path.islink(path) else None
        for name, path in paths.items()
        if os.path.islink(path) or not os.path.exists(path)
    }
    return Protection([Mount("read", path) for path in outermost], watched)


def _search(folder: str, guarded: Collection[str], found: list[str]) -> list[str]:
    """Add the guarded files and folders to `found`, and return the checkouts among them."""
    checkouts = []
    for place, inner, names in os.walk(folder):
        here = [name for name in (*inner, *names) if name in guarded]
        found += [f"{place}/{name}" for name in here]
        checkouts += [place] if ".git" in here else []
        is_cache = place != folder and "CACHEDIR.TAG" in names
        inner[:] = [] if is_cache else [it for it in inner if it not in (*here, *_NOT_SEARCHED)]
    return checkouts
