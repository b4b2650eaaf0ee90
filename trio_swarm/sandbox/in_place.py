"""What stays read-only when a sandbox's folder is one of the person's, and not a worktree.

That is whatever git, an engine, an editor or a shell runs there without being asked to: every git
folder, the guarded settings, git's hooks and included files, and the folders on PATH. The checkout
that the folder lies in is shown too, so that git can be read.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox.installations import Finder
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import git
from trio_swarm.system.paths import is_within

_MOST_PROTECTED = 300
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
_RUN_BY_GIT = r"^(core\.hookspath|core\.fsmonitor|include\.path|includeif\..*\.path)$"
_SUBMODULE = re.compile(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$')
_GIT_SECONDS = 10


@dataclass(frozen=True)
class Protection:
    mounts: list[Mount]
    watched: dict[str, str | None]
    """For `GuardedNames`."""


def protect(
    folder: str, guarded: Collection[str], finder: Finder, env: Mapping[str, str]
) -> Protection:
    """`finder` has the installations so far, and `env` a PATH that no sandbox can write. Blocks."""
    top = git.top_of(folder)
    wanted = [it.path for it in finder.mounts if it.kind == "shown"]
    for checkout in {top, *_search(folder, guarded, wanted)}:
        wanted += _run_by_git(checkout, env)
    real = {os.path.realpath(path) for path in wanted}
    inside = [it for it in real if it != folder and is_within(it, folder) and os.path.exists(it)]
    outermost = {it for it in inside if not any(is_within(os.path.dirname(it), o) for o in inside)}
    if len(outermost) > _MOST_PROTECTED:
        many = f"{folder} holds over {_MOST_PROTECTED} repositories and settings to protect."
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"{many} Use a smaller folder, or -w.")
    if os.path.lexists(f"{top}/.git") and finder.show(top):
        for path in _git_folders(top):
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


def _run_by_git(checkout: str, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the paths from which git in that checkout takes commands."""
    if not os.path.lexists(f"{checkout}/.git"):
        return
    yield from _git_folders(checkout)
    yield (modules := f"{checkout}/.gitmodules")
    for path in _SUBMODULE.findall(_text(modules)):  # git would enter one that appeared there.
        yield from [] if os.path.lexists(f"{checkout}/{path}/.git") else [f"{checkout}/{path}"]
    try:
        asked = ["git", "-C", checkout, "config", "-z", "--type=path", "--get-regexp", _RUN_BY_GIT]
        ran = subprocess.run(
            asked, env=git.undirected(env), capture_output=True, timeout=_GIT_SECONDS
        )
    except FileNotFoundError:  # Without git, nothing runs them.
        return
    except subprocess.TimeoutExpired:
        slow = f"git took over {_GIT_SECONDS} s to read its settings in {checkout}."
        raise SwarmError(Code.GIT_FAILED, slow) from None
    for entry in os.fsdecode(ran.stdout).split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        yield os.path.join(checkout, ".git" if key.startswith("include") else "", value)
    # A hook in the git folder is often a link to a tracked script.
    hooks = f"{checkout}/.git/hooks"
    yield from (f"{hooks}/{name}" for name in (os.listdir(hooks) if os.path.isdir(hooks) else ()))


def _git_folders(checkout: str) -> Sequence[str]:
    """Return the git folders that a `.git` file leads to, if they really are such."""
    own = os.path.join(checkout, _text(f"{checkout}/.git").removeprefix("gitdir: ").rstrip("\n"))
    common = os.path.join(own, _text(f"{own}/commondir").rstrip("\n"))
    is_real = os.path.isfile(f"{own}/HEAD") and os.path.isdir(f"{common}/objects")
    return (own, common) if is_real else ()


def _text(path: str) -> str:
    if "\0" in path or (file := no_links.open_file(path)) is None:
        return ""
    with file:
        return os.fsdecode(file.read(1 << 20)).replace("\0", "")
