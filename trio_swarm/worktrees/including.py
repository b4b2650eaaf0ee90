"""`.worktreeinclude`: untracked files that a new checkout needs, such as `.env`."""

import hashlib
import os
import shutil

import trio

from trio_swarm.worktrees.worktree import AgentWorktree


async def copy_into(worktree: AgentWorktree, checkout: str) -> list[str]:
    """Returns what was copied."""
    source = worktree.spec.repository
    if not os.path.isfile(patterns := os.path.join(source, ".worktreeinclude")):
        return []
    listing = ("ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns}")
    copied = []
    for path in await worktree.git_at(source).fields(*listing):
        if await trio.to_thread.run_sync(_copy, source, checkout, path):
            copied.append(path)
    return copied


def digest(path: str) -> str:
    try:
        if os.path.islink(path):
            return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return ""


def _copy(source: str, checkout: str, path: str) -> bool:
    """Never over a file of the checkout, nor through one of its links, which may lead anywhere."""
    copy = os.path.join(os.path.realpath(checkout), path)
    folder = os.path.dirname(copy)
    if path.endswith("/") or os.path.lexists(copy) or os.path.realpath(folder) != folder:
        return False
    os.makedirs(folder, exist_ok=True)
    shutil.copy2(os.path.join(source, path), copy, follow_symlinks=False)
    return True
