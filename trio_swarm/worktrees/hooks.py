"""The person's git hooks, for the commits that an agent makes in its worktree.

Hooks in the git folder are shared by all checkouts. But git looks for a relative `core.hooksPath`
in the checkout at hand, and says nothing if it is not there. husky's is an ignored folder.
"""

import glob
import os

import trio

from trio_swarm.sandbox import run_by_git
from trio_swarm.system.git import Git
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation.stand_ins import names_in
from trio_swarm.worktrees.worktree import AgentWorktree


async def among(untracked: list[str], git: Git) -> list[str]:
    """List what the hooks need, among the `untracked` files and folders of the checkout."""
    wanted = [name for name in run_by_git.HOOK_SETTINGS if name in untracked]  # Often ignored.
    if folder := await _relative_folder(git):
        # What husky keeps in `_` only calls the person's scripts, which are beside that.
        folder = folder.removesuffix("/_")
        for entry in (entry.rstrip("/") for entry in untracked):
            if is_within(entry, folder):
                wanted.append(entry)
            elif is_within(folder, entry):
                wanted.append(folder)
    return wanted


async def run_by_persons_git(worktree: AgentWorktree) -> list[str]:
    """List patterns for the files of their checkout from which git takes commands."""
    top = os.path.realpath(worktree.spec.repository)
    found = await trio.to_thread.run_sync(lambda: list(run_by_git.paths(top, worktree.env)))
    real = {*map(os.path.normpath, found), *map(os.path.realpath, found)} - {top}
    return [glob.escape(path.removeprefix(top)) for path in real if is_within(path, top)]


async def remarks(worktree: AgentWorktree) -> list[str]:
    """Say which of the person's hooks do not run in the worktree."""
    spec = worktree.spec
    if (folder := await _relative_folder(worktree.inside)) is None:
        return []
    theirs, ours = os.path.normpath(f"{spec.repository}/{folder}"), f"{spec.path}/{folder}"
    lost = [
        name
        for name in names_in(theirs)
        if _is_hook(f"{theirs}/{name}") and not _is_hook(f"{ours}/{name}")
    ]
    if not lost:
        return []
    cause = f"core.hooksPath is {folder}, and from the worktree that leads to none of them."
    cure = f"Set it to {theirs} to have them run."
    return [f"These git hooks do not run for the agent: {', '.join(lost)}. {cause} {cure}"]


async def _relative_folder(git: Git) -> str | None:
    asked = ("config", "-z", "--type=path", "--get-all", "core.hooksPath")
    values = (await git.run(*asked, ok=None)).fields[:-1]  # The last is ours, which turns them off.
    if not values or not values[-1] or os.path.isabs(values[-1]):
        return None
    return os.path.normpath(values[-1])


def _is_hook(path: str) -> bool:
    is_named_so = "." not in os.path.basename(path)
    return is_named_so and os.path.isfile(path) and os.access(path, os.X_OK)
