"""Putting all of a worktree's unmerged work under one ref, before the worktree is deleted.

The ref's commit has the worktree's files. Work that only the worktree knew of, such as commits left
on a detached HEAD, becomes further parents of that commit, so that git keeps it.
"""

import re

from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system.git import Git
from trio_swarm.worktrees import history, mirroring
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_LEFT_DETACHED = re.compile(rb"\tcheckout: moving from ([0-9a-f]{40,64}) to ")
_ID = re.compile(rb"[0-9a-f]{40,64}")
_MOST_BYTES = 64 << 20
_SET_ASIDE = (
    *("rebase-merge/autostash", "rebase-merge/orig-head"),
    *("rebase-apply/autostash", "rebase-apply/orig-head", "MERGE_AUTOSTASH"),
)


def ref_of(worktree: AgentWorktree) -> str:
    return f"refs/swarm/saved/{worktree.id}"


async def save(worktree: AgentWorktree, work: Snapshot, branch_tip: str | None) -> None:
    """Write the ref, unless other branches already hold all of the work."""
    git, message = worktree.repository, f"Work of {worktree.id}, saved when it was removed"
    tip = await history.tip_of(git, work, message)
    others = dict.fromkeys(filter(None, [branch_tip, *await _side_commits(worktree, work)]))
    unmerged = [
        commit
        for commit in others
        if not await git.is_ancestor(commit, tip) and not await _is_safe(worktree, commit)
    ]
    if not unmerged and await _is_safe(worktree, tip):
        return
    earlier = await git.resolve(ref_of(worktree))
    if unmerged or earlier:
        tip = await history.commit(git, work.tree, [work.head, *unmerged, earlier], message)
    await git.run("update-ref", ref_of(worktree), tip, earlier or "")


async def _side_commits(worktree: AgentWorktree, work: Snapshot) -> list[str | None]:
    """Find the commits that only this worktree refers to.

    Its stashes and branches are shared, and so safe, unless it has a private repository.
    """
    if work.git_dir is None:
        return []
    git, private = worktree.repository, worktree.private_repository()
    commits = await _named_in(private.linked if private else work.git_dir, git)
    if private:
        commits += await _named_in(private.path, private.git())
        commits += await mirroring.own_commits(private)
        await private.send(commits, git)
    if (
        work.staged
        and work.staged != work.tree
        and await _hides_staged(worktree, work, work.staged)
    ):
        commits.append(await history.commit(git, work.staged, [work.head], "Staged changes"))
    return commits


async def _named_in(git_dir: str, git: Git) -> list[str | None]:
    found: list[bytes] = []
    for name, pattern in {"logs/HEAD": _LEFT_DETACHED, **dict.fromkeys(_SET_ASIDE, _ID)}.items():
        if file := no_links.open_file(f"{git_dir}/{name}"):
            with file:
                found += pattern.findall(file.read(_MOST_BYTES))
    return [await git.resolve(name.decode()) for name in dict.fromkeys(found)]


async def _hides_staged(worktree: AgentWorktree, work: Snapshot, staged: str) -> bool:
    """Whether a file was staged, and then changed or deleted."""
    names = ("diff-tree", "-r", "-z", "--name-only", staged)
    since = set(await worktree.repository.fields(*names, work.tree))
    return not (work.head and since.isdisjoint(await worktree.repository.fields(*names, work.head)))


async def _is_safe(worktree: AgentWorktree, commit: str) -> bool:
    git = worktree.repository
    for branch in {worktree.spec.base_branch, worktree.record.merged_into} - {
        None,
        worktree.spec.branch,
    }:
        target = await git.resolve(f"refs/heads/{branch}")
        if target and await history.has_content(worktree, target, commit):
            return True
    if not await git.is_ancestor(commit, worktree.spec.start):
        return False
    # None of it is the agent's, but its branch may be the last to hold it.
    asked = ("for-each-ref", "--format=%(refname)", f"--contains={commit}")
    holders = (await git.text(*asked, "refs/heads/", "refs/tags/", "refs/remotes/")).split()
    return bool(set(holders) - {f"refs/heads/{worktree.spec.branch}"})
