"""git-crypt in a worktree.

Its filter is configured for the whole repository, but it looks for the key in the git folder of the
checkout at hand. So a new worktree of an unlocked repository cannot be checked out without a copy.
"""

import os
import shutil

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees.worktree import AgentWorktree

_KEYS = "git-crypt/keys"


async def copy_keys(worktree: AgentWorktree, git_dir: str) -> None:
    """Give the checkout that has `git_dir` the person's keys. git deletes them along with it."""
    spec = worktree.spec
    theirs = await worktree.repository.text("rev-parse", "--absolute-git-dir")
    for keys in (f"{theirs}/{_KEYS}", f"{spec.git_dir}/{_KEYS}"):
        if os.path.isdir(keys) and not os.path.exists(f"{git_dir}/{_KEYS}"):
            await trio.to_thread.run_sync(shutil.copytree, keys, f"{git_dir}/{_KEYS}")


async def check_unlocked(worktree: AgentWorktree, git_dir: str) -> None:
    """Refuse to store a worktree's secrets once `git-crypt lock` has taken the filter away."""
    if not os.path.isdir(f"{git_dir}/{_KEYS}"):
        return
    asked = ("config", "--get-regexp", r"^filter\.git-crypt.*\.clean$")
    if (await worktree.inside.run(*asked, ok=(0, 1))).status:
        locked = "The repository is locked, so git would store the worktree's secrets as text."
        cure = f"Run `git-crypt unlock` in {worktree.spec.repository}."
        raise SwarmError(Code.GIT_FAILED, f"{locked} {cure}")
