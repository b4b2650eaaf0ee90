"""What an agent has changed since its base: committed, uncommitted and untracked."""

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
# It names both ends, so that the pages are of one patch however the agent goes on.
_CURSOR = re.compile(r"([0-9a-f]{40,64})-([0-9a-f]{40,64})-([0-9]{1,15})")


async def diff(site: AgentWorktree, *, stat: bool, after: str | None) -> Changes:
    git = site.repository
    if after is None:
        now = await snapshot.take(site)
        changes = await _with_omissions(site, now, await _since_fork(site, now))
        tree, offset = now.tree, 0
    elif cursor := _CURSOR.fullmatch(after):
        changes, tree, offset = await measure(git, cursor[1], cursor[2]), cursor[2], int(cursor[3])
    else:
        raise SwarmError(Code.INVALID_PARAMS, "`after` must be the `next` of an earlier page.")
    base = changes.base
    if not stat:
        part = slice(offset, offset + PAGE_BYTES + 1)
        page = (await git.run(*_DIFF, "--patch", base, tree, part=part)).output
        if len(page) > PAGE_BYTES:
            page = page[: page.rfind(b"\n", 0, PAGE_BYTES) + 1 or PAGE_BYTES]
            changes.next = f"{base}-{tree}-{offset + len(page)}"
        changes.patch = page.decode(errors="replace")
        changes.patch_bytes = None if changes.patch.encode() == page else page
    return changes


async def estimate(site: AgentWorktree) -> Changes:
    """Huge untracked files are not read, and the repository does not grow."""
    with site.leaving_no_objects() as twin:
        now = await snapshot.take(twin, QUICK_BYTES)
        changes = await _since_fork(twin, now)
    return await _with_omissions(site, now, changes)


async def _since_fork(site: AgentWorktree, now: snapshot.Snapshot) -> Changes:
    return await measure(site.repository, await history.fork_point(site, now), now.tree)


async def _with_omissions(site: AgentWorktree, now: snapshot.Snapshot, changes: Changes) -> Changes:
    changes.left_out = tuple(await submodules.with_own_work(site, now))
    changes.refused, changes.unread = now.refused[:LISTED_FILES], now.unread
    return changes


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
