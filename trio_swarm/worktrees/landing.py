"""Moving the base branch, and with it the checkout that is on it."""

import glob
import os
import re
from collections.abc import Iterable

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.worktrees.site import Site

_NAMED_FILES = 50


def listing(paths: Iterable[str]) -> str:
    paths = sorted(set(paths))
    more = [f"and {len(paths) - _NAMED_FILES} more"] if len(paths) > _NAMED_FILES else []
    return "".join(f"\n  {path}" for path in [*paths[:_NAMED_FILES], *more])


async def check_way(site: Site, branch: str, old: str, new: str) -> str | None:
    """Raises if something is in the way. Returns the checkout that is on the branch, if one is."""
    _check_not_rebased(site, branch)
    holders = [found.path for found in await site.checkouts() if found.branch == branch]
    if (holder := next(filter(os.path.isdir, holders), None)) is None:
        return None
    git = site.git_at(holder)
    moves = await git.fields("diff-tree", "-r", "-z", "--name-status", "--no-renames", old, new)
    changed = dict(zip(moves[1::2], moves[::2], strict=True))
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    edited = {entry[3:] for entry in await git.fields(*status, "--ignore-submodules=dirty")}
    in_the_way = [
        path
        for path, how in changed.items()
        if path in edited or (how == "A" and _is_file(f"{holder}/{path}"))
    ]
    if in_the_way:
        edits = f"Merging would overwrite these files in {holder}:{listing(in_the_way)}"
        raise SwarmError(
            Code.LOCAL_CHANGES, f"{edits}\nCommit, stash or move them, then merge again."
        )
    return holder


async def move(site: Site, branch: str, holder: str | None, old: str, new: str) -> None:
    """One git does all of it, and finishes even if the daemon is killed."""
    why = f"swarm merge {site.id}"
    if holder is None:
        await site.repository.run("update-ref", "-m", why, f"refs/heads/{branch}", new, old)
        return
    git = site.git_at(holder).using(f"branch.{branch}.mergeOptions=", GIT_REFLOG_ACTION=why)
    careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--quiet")
    ran = await git.run("merge", *careful, new, ok=None)
    if ran.status:
        is_local = re.search("would be overwritten|would lose untracked", ran.complaint)
        code = Code.LOCAL_CHANGES if is_local else Code.GIT_FAILED
        raise SwarmError(code, f"git would not move {branch} in {holder}:\n{ran.complaint}")


def _check_not_rebased(site: Site, branch: str) -> None:
    """Its checkout looks detached meanwhile, and aborting the rebase would undo the merge."""
    git_dir = site.worktree.git_dir
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        for path in glob.glob(pattern, root_dir=git_dir):
            if os.fsdecode(files.read(f"{git_dir}/{path}")).strip() == f"refs/heads/{branch}":
                busy = f"{branch} is being rebased. Finish or abort that, then merge again."
                raise SwarmError(Code.LOCAL_CHANGES, busy)


def _is_file(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path)
