"""Finding work in repositories inside a worktree: submodules, and untracked clones.

Their commits are not in the outer repository. A merge cannot carry them, and deleting the worktree
would delete them, so both ask here first.
"""

import os

from trio_swarm.system.git import Git
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_UNPUBLISHED = ("rev-list", "-1", "HEAD", "--branches", "--glob=refs/stas[h]", "--not", "--remotes")


async def with_own_work(worktree: AgentWorktree, work: Snapshot) -> list[str]:
    """List untracked repositories, and submodules with anything that their remotes lack."""
    found = list(work.nested)
    for path in work.submodules:
        pinned = await worktree.inside.run(
            "rev-parse", "-q", "--verify", f"{worktree.spec.start}:{path}", ok=None
        )
        if await _has_own_work(
            worktree.git_at(f"{worktree.spec.path}/{path}"), pinned.text.split()
        ):
            found.append(path)
    return found


async def hidden_work(worktree: AgentWorktree, work: Snapshot) -> bool:
    """Whether a nested submodule, or one whose folder was emptied, has unpushed commits."""
    for folder, inner, names in os.walk(f"{work.git_dir}/modules") if work.git_dir else ():
        if "HEAD" in names and "objects" in inner:
            inner[:] = ["modules"]
            private = worktree.private_repository()
            git = private.nested_git(folder) if private else worktree.repository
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
