"""Telling cheaply that a worktree has nothing to merge.

Measuring a change takes about fifteen runs of git, and this takes four. It knows only the plain
case, a clean checkout whose HEAD is in its base branch, and leaves all others to be measured.
"""

from trio_swarm.worktrees import git_crypt
from trio_swarm.worktrees.index_copies import index_copy
from trio_swarm.worktrees.worktree import AgentWorktree

_STATUS = (
    *("status", "-z", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=normal", "--ignore-submodules=dirty"),
)
_HEAD = "# branch.oid "


async def has_nothing_to_merge(worktree: AgentWorktree) -> bool:
    """True only if `diffing.estimate` would find no changed file. False says nothing."""
    repository = worktree.repository  # First, since a repository that has moved explains all else.
    # A sandbox's commits are in a repository of its own, from which a snapshot brings them out.
    if worktree.spec.is_sandboxed or worktree.record.stage != "ready" or not worktree.exists:
        return False
    if not ((head := await _clean_head(worktree)) and (branch := await worktree.target())):
        return False
    squashes = worktree.record.squashes
    landed_as = squashes[-1].commit if squashes and squashes[-1].tip == head else head
    return await repository.is_ancestor(landed_as, f"refs/heads/{branch}")


async def _clean_head(worktree: AgentWorktree) -> str | None:
    """Return the commit that is checked out, if the files are exactly that commit's."""
    git_dir = await worktree.git_dir_of(worktree.spec.path)
    await git_crypt.check_unlocked(worktree, git_dir)
    async with index_copy(worktree.inside, git_dir, worktree.folder) as git:
        status = await git.run(*_STATUS, ok=None)
        if status.status or status.complaint or any(it[:2] != "# " for it in status.fields):
            return None
        # `status` overlooks a file that is marked assume-unchanged or skip-worktree.
        if any(entry[0] != "H" for entry in await git.fields("ls-files", "-z", "-v")):
            return None
    return next((it.removeprefix(_HEAD) for it in status.fields if it.startswith(_HEAD)), None)
