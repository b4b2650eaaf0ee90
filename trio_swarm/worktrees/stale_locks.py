"""Removing the lock files of a git that was killed, and never those of one that lives.

A lock file does not name its owner, and git does not keep it open while an editor runs. So one
counts as stale if it has appeared since our git started, stays as it is for a moment, and no living
git in the repository's checkouts started in time to have made it.
"""

import contextlib
import glob
import os
from collections.abc import Iterable, Mapping, Sequence

import psutil
import trio

from trio_swarm.system import files, inspection
from trio_swarm.worktrees.rollback import Stamp, stamp_of
from trio_swarm.worktrees.worktree import AgentWorktree

_OF_A_CHECKOUT = ("index", "HEAD", "ORIG_HEAD", "AUTO_MERGE", "packed-refs", "reftable/tables.list")
_STEADY_SECONDS = 0.3
# The start of a process is known only to about a second.
_SLACK_SECONDS = 2


def survey(common_dir: str, git_dirs: Iterable[str], branches: Iterable[str]) -> dict[str, Stamp]:
    """Stamp each lock file that moving those branches and checkouts can take."""
    locked = [f"{folder}/{name}" for folder in {common_dir, *git_dirs} for name in _OF_A_CHECKOUT]
    locked += [f"{common_dir}/refs/heads/{branch}" for branch in branches]
    return {f"{path}.lock": stamp_of(f"{path}.lock") for path in locked}


async def clear(before: Mapping[str, Stamp], checkouts: Sequence[str], began: float) -> list[str]:
    """Delete the stale locks among those surveyed. Returns the new ones that may be in use."""
    new = {path: now for path, was in before.items() if (now := stamp_of(path)) and now != was}
    if not new:
        return []
    await trio.sleep(_STEADY_SECONDS)
    starts = await trio.to_thread.run_sync(_starts_of_gits, checkouts)
    in_use = []
    for path, stamp in new.items():
        with contextlib.suppress(FileNotFoundError):
            earliest, latest = began - _SLACK_SECONDS, os.lstat(path).st_mtime + _SLACK_SECONDS
            if stamp_of(path) != stamp or any(earliest <= start <= latest for start in starts):
                in_use.append(path)
            else:
                files.remove(path)
    return in_use


async def clear_own(worktree: AgentWorktree) -> None:
    """Remove the locks of a git that a power cut ended in this worktree or on its branch."""
    spec, own = worktree.spec, worktree.own_git_dir()
    locks = [f"{spec.git_dir}/refs/heads/{spec.branch}.lock"]
    locks += glob.glob(f"{glob.escape(own)}/*.lock") if own else []
    if private := worktree.private_repository():
        top = os.path.realpath(private.path)
        inner = [f"{top}/refs/heads/{spec.branch}.lock", *glob.glob(f"{glob.escape(top)}/*.lock")]
        locks += [path for path in inner if os.path.realpath(path) == path]
    await clear(dict.fromkeys(locks), [spec.path], began=0)


def _starts_of_gits(checkouts: Sequence[str]) -> list[float]:
    tops = tuple(f"{os.path.realpath(folder)}/" for folder in checkouts)
    starts = []
    for process in psutil.process_iter():
        with contextlib.suppress(*inspection.WITHHELD):
            if process.name() == "git" and f"{process.cwd()}/".startswith(tops):
                starts.append(process.create_time())
    return starts
