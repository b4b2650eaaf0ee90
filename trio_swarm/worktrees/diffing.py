"""What an agent has changed since its base: committed, uncommitted and untracked.

A diff compares a snapshot of the worktree with the last commit that the base already has. Both are
git objects, so a long patch can be read in pages while the agent goes on working.
"""

import re

from trio_swarm.protocol import limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.methods.worktree import ChangedFile, Changes
from trio_swarm.system.git import Git
from trio_swarm.worktrees import history, snapshot, submodules
from trio_swarm.worktrees.worktree import AgentWorktree

PAGE_BYTES = limits.MIB
LISTED_FILES = 10_000
QUICK_BYTES = 8 * limits.MIB

_DIFF = ("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv")
# A cursor names both trees and an offset, so that all pages belong to the same patch.
_CURSOR = re.compile(r"([0-9a-f]{40,64})-([0-9a-f]{40,64})-([0-9]{1,15})")


async def diff(
    worktree: AgentWorktree, *, stat: bool, after: str | None, ends: tuple[str, str] | None = None
) -> Changes:
    """`ends` are the two trees to compare, in place of the base and the present files."""
    git = worktree.repository
    if ends:
        changes, tree, offset = await measure(git, *ends), ends[1], 0
    elif after is None:
        now = await snapshot.take(worktree)
        changes = await _with_omissions(worktree, now, await since_fork(worktree, now))
        tree, offset = now.tree, 0
    elif cursor := _CURSOR.fullmatch(after):
        changes, tree, offset = await measure(git, cursor[1], cursor[2]), cursor[2], int(cursor[3])
    else:
        raise SwarmError(Code.INVALID_PARAMS, "`after` must be the `next` of an earlier page.")
    base, changes.tree, changes.into = changes.base, tree, worktree.spec.base_branch
    if not stat:
        part = slice(offset, offset + PAGE_BYTES + 1)
        page = (await git.run(*_DIFF, "--patch", base, tree, part=part)).output
        if len(page) > PAGE_BYTES:
            page = page[: page.rfind(b"\n", 0, PAGE_BYTES) + 1 or PAGE_BYTES]
            changes.next = f"{base}-{tree}-{offset + len(page)}"
        changes.patch = page.decode(errors="replace")
        changes.patch_bytes = None if changes.patch.encode() == page else page
    return changes


async def estimate(worktree: AgentWorktree) -> Changes:
    """Measure the change without reading huge untracked files or adding to the repository."""
    with worktree.leaving_no_objects() as scratch:
        now = await snapshot.take(scratch, QUICK_BYTES)
        changes = await since_fork(scratch, now)
    return await _with_omissions(worktree, now, changes)


async def since_fork(worktree: AgentWorktree, now: snapshot.Snapshot) -> Changes:
    return await measure(worktree.repository, await history.fork_point(worktree, now), now.tree)


async def _with_omissions(
    worktree: AgentWorktree, now: snapshot.Snapshot, changes: Changes
) -> Changes:
    changes.left_out = tuple(await submodules.with_own_work(worktree, now))
    changes.refused, changes.unread = now.refused[:LISTED_FILES], now.unread
    return changes


async def paths(git: Git, base: str, tree: str) -> list[str]:
    """List every path that differs, with both of a rename's."""
    return await git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", base, tree)


async def patch(git: Git, base: str, tree: str, most_bytes: int) -> str:
    ran = await git.run(*_DIFF, "--patch", base, tree, part=slice(0, most_bytes))
    return ran.output.decode(errors="replace")


async def measure(git: Git, base: str, tree: str) -> Changes:
    fields, found = iter(await git.fields(*_DIFF, "--numstat", "-z", base, tree)), []
    for field in fields:
        *counts, path = field.split("\t", 2)
        old_path, path = (None, path) if path else (next(fields), next(fields))
        insertions, deletions = (None if count == "-" else int(count) for count in counts)
        found.append(ChangedFile(path, old_path, insertions, deletions))
    return Changes(
        base=base,
        files_changed=len(found),
        insertions=sum(file.insertions or 0 for file in found),
        deletions=sum(file.deletions or 0 for file in found),
        files=found[:LISTED_FILES],
    )
