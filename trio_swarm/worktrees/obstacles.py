"""What stands in the way of moving the base branch, and the checkout that is on it.

git finds some of these only halfway through, and overwrites others without a word. Looking first
lets a merge be refused while nothing has changed, with the files named.
"""

import glob
import os
from collections.abc import Iterable
from typing import NamedTuple

import trio

from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.system import files
from trio_swarm.system.git import GITLINK, Git
from trio_swarm.worktrees.journal import Journal
from trio_swarm.worktrees.rollback import is_direct
from trio_swarm.worktrees.worktree import AgentWorktree

_ABSENT = "000000"


class _Change(NamedTuple):
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str


async def check_way(
    worktree: AgentWorktree, journal: Journal, branch: str, old: str, new: str
) -> str | None:
    """Raise if something is in the way. Returns the checkout that is on the branch, if one is."""
    _check_not_rebased(worktree, branch)
    if (holder := await _holder(worktree, branch)) is None:
        return None
    git = worktree.git_at(holder)
    changes = await _changes(git, old, new)
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    edited = {entry[3:] for entry in await git.fields(*status, "--ignore-submodules=dirty")}

    def find() -> list[str]:
        return [
            path
            for path, change in changes.items()
            if path in edited or (is_direct(holder, path) and _is_taken(f"{holder}/{path}", change))
        ]

    def find_closed() -> list[str]:
        """List read-only folders. git would only warn of them, and move the branch all the same."""
        folders = {
            os.path.dirname(f"{holder}/{path}") for path in changes if is_direct(holder, path)
        }
        return [path for path in folders if os.path.isdir(path) and not os.access(path, os.W_OK)]

    if in_the_way := await trio.to_thread.run_sync(find):
        if mixed := set(in_the_way).intersection(journal.mixed().get(holder, ())):
            cut = f"An earlier merge was cut short in {holder}."
            raise SwarmError(Code.LOCAL_CHANGES, f"{cut} {mixed_advice(mixed)}")
        edits = f"Merging would overwrite these files in {holder}:{listing(in_the_way)}"
        raise SwarmError(
            Code.LOCAL_CHANGES, f"{edits}\nCommit, stash or move them, then merge again."
        )
    if closed := await trio.to_thread.run_sync(find_closed):
        shut = f"Merging would change files in these folders:{listing(closed)}"
        raise SwarmError(Code.LOCAL_CHANGES, f"{shut}\nMake them writable, then merge again.")
    return holder


def mixed_advice(paths: Iterable[str]) -> str:
    mixed = f"These files may hold part of the merge, or an edit of yours:{listing(paths)}"
    cure = (
        "Keep what is yours, and mend the cause. Then put each back with "
        "`git checkout HEAD -- FILE`, or unstage and delete it if it is new."
    )
    return f"{mixed}\n{cure}"


async def new_blobs(git: Git, old: str, new: str) -> dict[str, str]:
    """Map each path that differs between two commits to the id of its content in the second."""
    return {path: change.new_blob for path, change in (await _changes(git, old, new)).items()}


async def _changes(git: Git, old: str, new: str) -> dict[str, _Change]:
    fields = await git.fields("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new)
    changes = (_Change(*facts[1:].split()[:4]) for facts in fields[::2])
    return dict(zip(fields[1::2], changes, strict=True))


async def _holder(worktree: AgentWorktree, branch: str) -> str | None:
    spec, checkouts = worktree.spec, await worktree.checkouts()
    on_it = (found for found in checkouts if found.branch == branch and os.path.isdir(found.path))
    if (holder := next(on_it, None)) is None:
        return None
    if holder is not checkouts[0] or spec.git_dir == f"{spec.repository}/.git":
        return holder.path
    # Of a submodule, or with a separate git folder, git lists that folder as the main checkout.
    for guess in filter(os.path.isdir, (spec.repository, holder.path)):
        asked = ("rev-parse", "--absolute-git-dir", "--show-toplevel")
        ran = await worktree.git_at(guess).run(*asked, ok=None)
        if not ran.status and ran.text.startswith(f"{spec.git_dir}\n"):
            return ran.text.removeprefix(f"{spec.git_dir}\n")
    lost = f"{branch} is checked out in a folder that git cannot name."
    raise SwarmError(Code.GIT_FAILED, f"{lost} Switch that to another branch, then merge again.")


def _check_not_rebased(worktree: AgentWorktree, branch: str) -> None:
    """Refuse a branch that is being rebased, since aborting the rebase would undo the merge."""
    git_dir = worktree.spec.git_dir
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        for path in glob.glob(pattern, root_dir=git_dir):
            if os.fsdecode(files.read(f"{git_dir}/{path}")).strip() == f"refs/heads/{branch}":
                busy = f"{branch} is being rebased. Finish or abort that, then merge again."
                raise SwarmError(Code.LOCAL_CHANGES, busy)


def _is_taken(path: str, change: _Change) -> bool:
    """Whether the change would destroy an untracked file, a repository or a submodule there."""
    if os.path.islink(path) or os.path.isfile(path):
        return change.old_mode == _ABSENT
    if change.new_mode in (_ABSENT, GITLINK) or not os.path.isdir(path):
        return False
    if change.old_mode == GITLINK:
        return bool(os.listdir(path))
    return any(".git" in (*folders, *names) for _, folders, names in os.walk(path))
