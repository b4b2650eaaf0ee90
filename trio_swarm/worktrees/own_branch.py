"""Changing an agent's own branch while it rests: committing its work, and merging its base in.

Each of these can be repeated after a crash, and none loses a file.
"""

from trio_swarm.agents import Agent
from trio_swarm.agents.core.goal import Candidate, MergeOrder
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees import history, kept_snapshots, mirroring, snapshot, stale_locks
from trio_swarm.worktrees.branch_merge import BranchMerge
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_MARKER = "^(<<<<<<<|>>>>>>>) "


async def adopt(worktree: AgentWorktree, head: str | None, tip: str) -> None:
    """Move the branch from `head` to `tip`, which has its uncommitted work. No file changes."""
    if worktree.exists and (now := await worktree.inside.resolve("HEAD")) in (head, tip):
        await stale_locks.clear_own(worktree)
        if now != tip:
            await worktree.inside.run("reset", "--quiet", tip)
        await mirroring.take_if_possible(worktree)


async def commit_work(agent: Agent, checked: Candidate | None) -> str:
    """Return a commit with what was checked or else with all its work, and put that on its branch.

    Work that builds on this commit then shares it, and so does not conflict with it at a merge.
    """
    worktree, final = AgentWorktree.of(agent), agent.ledger.final
    if checked and not await worktree.repository.resolve(checked.tip):
        checked = None  # No ref keeps it, so git deletes it after some weeks.
    if final:
        state = await kept_snapshots.read(
            worktree.repository, final.snapshot or worktree.spec.start
        )
        parts = BranchMerge(worktree, agent, MergeOrder(), "", sign=False)
        return checked.tip if checked else await parts.tip_of(Snapshot(state.head, state.tree))
    async with worktree.locked():
        if checked is None:
            parts, work = (
                await BranchMerge.of(worktree, agent, MergeOrder()),
                await snapshot.take(worktree),
            )
            await parts.check_finished(work)
            checked = Candidate(await parts.tip_of(work), work.tree, work.head)
        if not agent.ledger.is_busy:
            await adopt(worktree, checked.head, checked.tip)
    return checked.tip


async def merge_base_in(parts: BranchMerge, tip: str, base: str | None = None) -> Snapshot:
    """Merge the base branch into the worktree, which is at `tip`. Conflicts are left to resolve."""
    worktree, git, base = parts.worktree, parts.worktree.inside, base or await parts.target()
    await stale_locks.clear_own(worktree)
    if (work := await snapshot.take(worktree)).operation == "a merge":
        return work
    if worktree.record.squashes and not await worktree.repository.is_ancestor(
        base, work.head or tip
    ):
        # git knows nothing of a squash, and would have that work conflict with itself.
        merged, shared = await history.merge(worktree, base, tip), worktree.repository
        if merged.conflicts is None:
            base = await history.commit(
                shared, merged.tree, [tip, base], _message(parts), sign=parts.sign
            )
    if await _merge(parts, base):
        return await snapshot.take(worktree)
    # A power cut has left half of this merge, or files that are not the agent's are in its way.
    if work.tree != await git.resolve(work.head or tip, "tree"):
        shared, before = worktree.repository, "Files as they were before merging the base in"
        kept = await history.tip_of(shared, work, before)
        await shared.run("update-ref", "--create-reflog", worktree.set_aside_ref, kept)
    await git.run("read-tree", "--reset", "-u", (await history.merge(worktree, base, tip)).tree)
    await git.run("reset", "--quiet", "--hard", work.head or tip)
    if not await _merge(parts, base):
        refused = f"git would not merge {parts.branch} into {worktree.spec.path}."
        raise SwarmError(Code.GIT_FAILED, f"{refused} Try it there, to see why.")
    return await snapshot.take(worktree)


async def with_markers(worktree: AgentWorktree, work: Snapshot, paths: set[str]) -> list[str]:
    """List those of the files that have more conflict markers than either side had."""
    git = worktree.inside.using(GIT_LITERAL_PATHSPECS="1")

    async def count(tree: str | None, path: str) -> int:
        ran = await git.run("grep", "-hcE", _MARKER, tree or "HEAD", "--", path, ok=None)
        return int(ran.text) if ran.text.isdigit() else 0

    other, marked = await git.resolve("MERGE_HEAD"), []
    for path in sorted(paths):
        sides = (worktree.spec.start, other or worktree.spec.start)
        if await count(work.tree, path) > max([await count(side, path) for side in sides]):
            marked.append(path)
    return marked


async def conclude_merge(parts: BranchMerge, work: Snapshot) -> None:
    """Commit a merge whose conflicts have been edited away, staged or not."""
    git, shared = parts.worktree.inside, parts.worktree.repository
    parents, message = [work.head, await git.resolve("MERGE_HEAD")], _message(parts)
    if private := parts.worktree.private_repository():
        await private.send(parents, shared)
    merged = await history.commit(shared, work.tree, parents, message, sign=parts.sign)
    await stale_locks.clear_own(parts.worktree)
    await git.run("reset", "--quiet", merged)


async def _merge(parts: BranchMerge, base: str) -> bool:
    """Returns whether git made the merge, or stopped at its conflicts."""
    git, own = await history.with_identity(parts.worktree.inside), parts.worktree.spec.branch
    git = git.using(f"branch.{own}.mergeOptions=", "merge.verifySignatures=false")
    words = ("--ff", "--no-edit", "--no-autostash", "--quiet", "-m", _message(parts))
    ran = await git.run("merge", *words, base, ok=None)
    return not ran.status or await git.resolve("MERGE_HEAD") is not None


def _message(parts: BranchMerge) -> str:
    return f"Merge {parts.branch} into {parts.worktree.spec.branch}"
