"""Repositories inside a worktree. Their commits are not in the outer one, and would go with it."""

import os

from trio_swarm.system.git import Git
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_UNPUBLISHED = ("rev-list", "-1", "HEAD", "--branches", "--glob=refs/stas[h]", "--not", "--remotes")


async def with_own_work(site: AgentWorktree, work: Snapshot) -> list[str]:
    """Untracked repositories, and submodules with anything that their remotes lack."""
    found = list(work.nested)
    for path in work.submodules:
        pinned = await site.inside.run(
            "rev-parse", "-q", "--verify", f"{site.worktree.start}:{path}", ok=None
        )
        if await _has_own_work(site.git_at(f"{site.worktree.path}/{path}"), pinned.text.split()):
            found.append(path)
    return found


async def hidden_work(git: Git, work: Snapshot) -> bool:
    """Commits in a submodule of a submodule, or in one whose folder has been emptied."""
    for folder, inner, names in os.walk(f"{work.git_dir}/modules") if work.git_dir else ():
        if "HEAD" in names and "objects" in inner:
            inner[:] = ["modules"]
            bare = git.using(GIT_DIR=folder, GIT_WORK_TREE=folder)
            ran = await bare.run(*_UNPUBLISHED, ok=None)
            if ran.status or ran.output:
                return True
    return False


async def _has_own_work(git: Git, known: list[str]) -> bool:
    status = ("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
    for question in (status, (*_UNPUBLISHED, "--ignore-missing", *known)):
        ran = await git.run(*question, ok=None)
        if ran.status or ran.output:
            return True
    return False
