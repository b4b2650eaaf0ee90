"""Finding the files from which git, in a checkout of the person's, takes commands to run.

A sandbox must not change them: in the person's own folder they are read-only, and from a worktree a
change to one does not land by itself.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import git

HOOK_SETTINGS = (".pre-commit-config.yaml", "lefthook.yml", "lefthook-local.yml")
"""Hooks in the git folder read these from the checkout."""
SETTINGS = (*HOOK_SETTINGS, ".lfsconfig", "HEAD")
"""With a `HEAD`, git can take a folder for a repository, and obey the `config` in it."""

_NAMING_KEYS = (
    r"^(core\.(hookspath|fsmonitor)|include\.path|includeif\..*\.path"
    r"|filter\..*\.(clean|smudge|process)|merge\..*\.driver|diff\..*\.(textconv|command))$"
)
_WORD = re.compile(r"""[^\s;&|<>()"']+""")
_SUBMODULE = re.compile(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$')
_SECONDS = 10


def paths(checkout: str, env: Mapping[str, str]) -> Iterator[str]:
    """Yield them, though some may not exist. `env` has a PATH that no sandbox can write. Blocks."""
    if not os.path.lexists(f"{checkout}/.git"):
        return
    yield from (folders := git_folders(checkout))
    yield (modules := f"{checkout}/.gitmodules")
    for path in _SUBMODULE.findall(_text(modules)):  # git would enter one that appeared there.
        yield from [] if os.path.lexists(f"{checkout}/{path}/.git") else [f"{checkout}/{path}"]
    common = folders[-1] if folders else f"{checkout}/.git"
    hooks = f"{common}/hooks"
    for key, value in _settings(checkout, env):
        if key.startswith("include"):
            yield os.path.join(common, value)
        elif key == "core.hookspath":
            yield (hooks := os.path.join(checkout, value))
        else:
            named = (os.path.join(checkout, word) for word in (value, *_WORD.findall(value)))
            yield from filter(os.path.isfile, named)
    # A hook is often a link to a tracked script.
    yield from (f"{hooks}/{name}" for name in (os.listdir(hooks) if os.path.isdir(hooks) else ()))


def git_folders(checkout: str) -> Sequence[str]:
    """Return the own and the common git folder that a `.git` file names, if they are such."""
    own = os.path.join(checkout, _text(f"{checkout}/.git").removeprefix("gitdir: ").rstrip("\n"))
    common = os.path.join(own, _text(f"{own}/commondir").rstrip("\n"))
    is_real = os.path.isfile(f"{own}/HEAD") and os.path.isdir(f"{common}/objects")
    return (own, common) if is_real else ()


def _settings(checkout: str, env: Mapping[str, str]) -> list[tuple[str, str]]:
    asked = ["git", "-C", checkout, "config", "-z", "--type=path", "--get-regexp", _NAMING_KEYS]
    try:
        ran = subprocess.run(asked, env=git.undirected(env), capture_output=True, timeout=_SECONDS)
    except FileNotFoundError:  # Without git, nothing runs them.
        return []
    except subprocess.TimeoutExpired:
        slow = f"git took over {_SECONDS} s to read its settings in {checkout}."
        raise SwarmError(Code.GIT_FAILED, slow) from None
    return [entry.partition("\n")[::2] for entry in os.fsdecode(ran.stdout).split("\0")[:-1]]


def _text(path: str) -> str:
    if (file := no_links.open_file(path)) is None:
        return ""
    with file:
        return os.fsdecode(file.read(1 << 20)).replace("\0", "")
