"""Putting a kept snapshot back in a worktree: its files, its index and its HEAD.

The caller has kept the state that is being left. What that does not hold is never deleted: a file
that git ignores stays where it is or, if it is in the way or would come into view, is moved aside.
Every step can be repeated after a crash.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

import trio

from trio_swarm.system import files
from trio_swarm.system.git import GITLINK, Git, joined
from trio_swarm.worktrees import kept_snapshots, stale_locks
from trio_swarm.worktrees.index_copies import index_copy
from trio_swarm.worktrees.kept_snapshots import CheckoutState
from trio_swarm.worktrees.worktree import AgentWorktree


async def restore(
    worktree: AgentWorktree, left: str, wanted: CheckoutState, aside: str, back: Iterable[str] = ()
) -> bool:
    """Go from the tree `left`, which the files match. Returns whether any were moved `aside`.

    `back` names the folders that got such files when `wanted` was left.
    """
    git, top = worktree.inside, os.path.realpath(worktree.spec.path)
    git_dir = await worktree.git_dir_of(worktree.spec.path)
    await stale_locks.clear_own(worktree)
    await _restore_head(worktree, git_dir, wanted)
    added, changed, gone = await _differences(git, left, wanted.tree)
    given = worktree.record.copied | worktree.record.from_setup
    mover = _Mover(top, aside, gone)
    async with index_copy(git, git_dir) as writer:
        await writer.run("read-tree", "--reset", wanted.tree)
        # First, since they decide which of the other files git is to see.
        await trio.to_thread.run_sync(mover.clear, [it for it in gone if _is_ignore_list(it)])
        await trio.to_thread.run_sync(mover.make_way, added)
        if written := [*added, *changed]:
            every = "--ignore-skip-worktree-bits"
            await writer.run("checkout-index", every, "-f", "-z", "--stdin", feed=joined(written))
        others = await writer.fields("ls-files", "-z", "--others", "--exclude-standard")
    extra = [path for path in others if path not in given and not path.endswith("/")]
    await trio.to_thread.run_sync(mover.clear, extra)
    for folder in back:
        await trio.to_thread.run_sync(mover.bring_back, folder)
    return mover.has_moved_any


async def _restore_head(worktree: AgentWorktree, git_dir: str, wanted: CheckoutState) -> None:
    git, own = worktree.inside, f"refs/heads/{worktree.spec.branch}"
    if {"rebase-merge", "rebase-apply"}.intersection(os.listdir(git_dir)):
        await git.run("rebase", "--quit", ok=None)
    if wanted.head:
        if wanted.elsewhere is None or await _may_return_to(worktree, wanted):
            await git.run("symbolic-ref", "HEAD", wanted.elsewhere or own)
        else:
            await git.run("update-ref", "--no-deref", "HEAD", wanted.head)
        await git.run("reset", "--quiet", wanted.head)
    if wanted.elsewhere and wanted.own_tip:
        await git.run("update-ref", own, wanted.own_tip)
    await git.run("read-tree", "--reset", wanted.staged or wanted.tree)
    if wanted.merging:
        await git.run("update-ref", "MERGE_HEAD", wanted.merging, ok=None)


async def _may_return_to(worktree: AgentWorktree, wanted: CheckoutState) -> bool:
    """Another branch is moved only if the agent is still on it, and never if work lands on it."""
    git, ref = worktree.inside, wanted.elsewhere or ""
    if not (branch := ref.partition("refs/heads/")[2]):
        return False
    is_unmoved = await git.resolve(ref) == wanted.head
    if await kept_snapshots.branch_of(git) == ref:
        return is_unmoved or branch not in (worktree.spec.base_branch, worktree.record.merged_into)
    return is_unmoved and all(other.branch != branch for other in await worktree.checkouts())


async def _differences(git: Git, old: str, new: str) -> tuple[list[str], list[str], set[str]]:
    """List the files that are added, changed and gone. A submodule's folder is left alone."""
    fields = await git.fields("diff-tree", "-r", "-z", "--no-renames", old, new)
    found: dict[str, list[str]] = {"A": [], "M": [], "D": []}
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, *_, status = facts.removeprefix(":").split()
        if new_mode != GITLINK and (old_mode, status) != (GITLINK, "D"):
            found["A" if old_mode == GITLINK else status.replace("T", "M")].append(path)
    return found["A"], found["M"], set(found["D"])


def _is_ignore_list(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


class _Mover:
    """Takes files out of the worktree. It blocks, and follows no link."""

    def __init__(self, top: str, aside: str, kept: Collection[str]) -> None:
        self._top, self._aside, self._kept = top, aside, kept
        self.has_moved_any = False

    def make_way(self, paths: Iterable[str]) -> None:
        for path in paths:
            for step in [*reversed(PurePosixPath(path).parents[:-1]), PurePosixPath(path)]:
                full = f"{self._top}/{step}"
                if not os.path.lexists(full):
                    break
                if str(step) == path or os.path.islink(full) or not os.path.isdir(full):
                    self._take_out(str(step))
                    break

    def clear(self, paths: Iterable[str]) -> None:
        for path in paths:
            folder = os.path.dirname(full := f"{self._top}/{path}")
            if os.path.realpath(folder) != folder or not os.path.lexists(full):
                continue
            if path in self._kept or os.lstat(full).st_size <= kept_snapshots.LARGEST_FILE:
                self._take_out(path)
            with contextlib.suppress(OSError):
                while folder != self._top:
                    os.rmdir(folder)
                    folder = os.path.dirname(folder)

    def bring_back(self, folder: str) -> None:
        for above, inner, names in list(os.walk(folder)):
            links = (name for name in inner if os.path.islink(f"{above}/{name}"))
            for full in [f"{above}/{name}" for name in (*names, *links)]:
                self.make_way([path := os.path.relpath(full, folder)])
                os.makedirs(os.path.dirname(f"{self._top}/{path}"), exist_ok=True)
                shutil.move(full, f"{self._top}/{path}")
        files.remove_tree(folder)

    def _take_out(self, path: str) -> None:
        full = f"{self._top}/{path}"
        if os.path.isdir(full) and not os.path.islink(full):
            for name in os.listdir(full):
                self._take_out(f"{path}/{name}")
            os.rmdir(full)
        elif path in self._kept:
            files.remove(full)
        else:
            os.makedirs(os.path.dirname(to := f"{self._aside}/{path}"), 0o700, exist_ok=True)
            shutil.move(full, to)
            self.has_moved_any = True
