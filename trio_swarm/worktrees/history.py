"""Commits: making them, merging them, and telling what a branch already has.

Everything here works on git objects alone. No ref moves and no checkout changes, so a caller can
compute a result and then throw it away.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from trio_swarm.system.git import Git
from trio_swarm.system.git_conventions import stand_in_variables
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree


@dataclass(frozen=True)
class MergedTree:
    tree: str
    conflicts: list[str] | None


async def commit(
    git: Git, tree: str, parents: Iterable[str | None], message: str, *, sign: bool = False
) -> str:
    """Make a commit, in the person's name if git knows it, and return its id."""
    words = [word for parent in dict.fromkeys(filter(None, parents)) for word in ("-p", parent)]
    git = await with_identity(git)
    text = os.fsencode(message.replace("\0", "").strip() + "\n")
    return await git.text("commit-tree", *(["-S"] if sign else []), *words, tree, feed=text)


async def with_identity(git: Git) -> Git:
    """Return a git that can make commits, even if the person has told it no name."""
    for role in ("AUTHOR", "COMMITTER"):
        if (await git.run("var", f"GIT_{role}_IDENT", ok=None)).status:
            git = git.using(**stand_in_variables(role))
    return git


async def tip_of(git: Git, snapshot: Snapshot, message: str, *, sign: bool = False) -> str:
    """Return a commit with all of the snapshot: its HEAD, or a new one on top of that."""
    if snapshot.head and await git.resolve(snapshot.head, "tree") == snapshot.tree:
        return snapshot.head
    return await commit(git, snapshot.tree, [snapshot.head], message, sign=sign)


async def fork_point(worktree: AgentWorktree, work: Snapshot) -> str:
    """Find the latest commit of the agent's history whose content its base already has."""
    git, start = worktree.repository, worktree.spec.start
    if work.head is None:
        return start
    known, branch = [start], await worktree.target()
    if target := branch and await git.resolve(f"refs/heads/{branch}"):
        known += [target, *await _squashed(worktree, target, work.head)]
    if (ref := worktree.record.remote_base) and (remote := await git.resolve(ref)):
        known.append(remote)
    fork = (await git.run("merge-base", work.head, *known, ok=(0, 1))).text or start
    if target and target != fork:  # It may have come by a cherry-pick, or a squash elsewhere.
        tip = await tip_of(git, work, "Pending work")
        if tip != fork and await has_content(worktree, target, tip):
            return tip
    return fork


async def merge(
    worktree: AgentWorktree, target: str, tip: str, *, drivers: bool = True
) -> MergedTree:
    """Merge two commits into a tree.

    A merge driver may settle a file by dropping one side. With `drivers` off, such a file counts as
    a conflict.
    """
    git = worktree.repository
    if not drivers:
        listing = ("config", "-z", "--name-only", "--get-regexp", r"^merge\..*\.driver$")
        git = git.using(*(f"{key}=false" for key in (await git.run(*listing, ok=(0, 1))).fields))
    if squashed := await _squashed(worktree, target, tip, only_whole=not drivers):
        # Without this parent, what was squashed would be merged again and conflict with itself.
        target = await commit(git, f"{target}^{{tree}}", [target, *squashed], "As if merged")
    asked = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, tip)
    ran = await git.run(*asked, ok=(0, 1))
    tree, *conflicts = ran.fields or [""]
    return MergedTree(tree, conflicts if ran.status else None)


async def has_content(worktree: AgentWorktree, target: str, tip: str) -> bool:
    """Whether merging would change nothing, however the content got there."""
    git = worktree.repository
    if await git.is_ancestor(tip, target):
        return True
    if (await git.run("merge-base", tip, target, ok=(0, 1))).status:
        return False
    merged = await merge(worktree, target, tip, drivers=False)
    return merged.conflicts is None and merged.tree == await git.resolve(target, "tree")


async def _squashed(
    worktree: AgentWorktree, target: str, tip: str, *, only_whole: bool = False
) -> list[str]:
    """Find the latest of the agent's commits that `target` has only through a squash, if any."""
    git = worktree.repository
    for squash in reversed(worktree.record.squashes):
        if only_whole and not squash.is_whole:
            continue
        if await git.is_ancestor(squash.commit, target) and await git.is_ancestor(squash.tip, tip):
            return [] if await git.is_ancestor(squash.commit, tip) else [squash.tip]
    return []
