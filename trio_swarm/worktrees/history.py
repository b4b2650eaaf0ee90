"""Commits: making them, merging them, and telling what a branch already has. No ref is moved."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from trio_swarm.system.git import Git
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_STAND_IN = {"NAME": "trio-swarm", "EMAIL": "trio-swarm@localhost"}


@dataclass(frozen=True)
class MergedTree:
    tree: str
    conflicts: list[str] | None


async def commit(
    git: Git, tree: str, parents: Iterable[str | None], message: str, *, sign: bool = False
) -> str:
    """In the person's name, if git knows it."""
    words = [word for parent in dict.fromkeys(filter(None, parents)) for word in ("-p", parent)]
    for role in ("AUTHOR", "COMMITTER"):
        if (await git.run("var", f"GIT_{role}_IDENT", ok=None)).status:
            git = git.using(**{f"GIT_{role}_{part}": value for part, value in _STAND_IN.items()})
    text = os.fsencode(message.replace("\0", "").strip() + "\n")
    return await git.text("commit-tree", *["-S"] * sign, *words, tree, feed=text)


async def tip_of(git: Git, snapshot: Snapshot, message: str, *, sign: bool = False) -> str:
    """HEAD, or a commit on top of it with what is pending."""
    if snapshot.head and await git.resolve(snapshot.head, "tree") == snapshot.tree:
        return snapshot.head
    return await commit(git, snapshot.tree, [snapshot.head], message, sign=sign)


async def fork_point(site: AgentWorktree, work: Snapshot) -> str:
    """The last commit of the agent's history that is not news to its base."""
    git, start = site.repository, site.worktree.start
    if work.head is None:
        return start
    known, branch = [start], await site.target()
    if target := branch and await git.resolve(f"refs/heads/{branch}"):
        known += [target, *await _squashed(site, target, work.head)]
    fork = (await git.run("merge-base", work.head, *known, ok=(0, 1))).text or start
    if target and target != fork:  # It may have come by a cherry-pick, or a squash elsewhere.
        tip = await tip_of(git, work, "Pending work")
        if tip != fork and await has_content(site, target, tip):
            return tip
    return fork


async def merge(site: AgentWorktree, target: str, tip: str, *, drivers: bool = True) -> MergedTree:
    """A merge driver may settle a file by dropping one side. Without them, that is a conflict."""
    git = site.repository
    if not drivers:
        listing = ("config", "-z", "--name-only", "--get-regexp", r"^merge\..*\.driver$")
        git = git.using(*(f"{key}=false" for key in (await git.run(*listing, ok=(0, 1))).fields))
    if squashed := await _squashed(site, target, tip, only_whole=not drivers):
        # Without this parent, what was squashed would be merged again and conflict with itself.
        target = await commit(git, f"{target}^{{tree}}", [target, *squashed], "As if merged")
    asked = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, tip)
    ran = await git.run(*asked, ok=(0, 1))
    tree, *conflicts = ran.fields or [""]
    return MergedTree(tree, conflicts if ran.status else None)


async def has_content(site: AgentWorktree, target: str, tip: str) -> bool:
    """Whether merging would change nothing, however the content got there."""
    git = site.repository
    if await git.is_ancestor(tip, target):
        return True
    if (await git.run("merge-base", tip, target, ok=(0, 1))).status:
        return False
    merged = await merge(site, target, tip, drivers=False)
    return merged.conflicts is None and merged.tree == await git.resolve(target, "tree")


async def _squashed(
    site: AgentWorktree, target: str, tip: str, *, only_whole: bool = False
) -> list[str]:
    """The latest of the agent's commits that `target` has only through a squash, if any."""
    git = site.repository
    for squash in reversed(site.record.squashes):
        if only_whole and not squash.is_whole:
            continue
        if await git.is_ancestor(squash.commit, target) and await git.is_ancestor(squash.tip, tip):
            return [] if await git.is_ancestor(squash.commit, tip) else [squash.tip]
    return []
