"""Creating an agent's branch and worktree, or making one again that was deleted by hand.

The stage is recorded before the work begins, and each step can be repeated. So the daemon may die
at any point, and the next one starts over from what git has.
"""

import contextlib
import glob
import os
from dataclasses import replace
from pathlib import Path

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees import (
    copying,
    git_crypt,
    including,
    kept_snapshots,
    private_making,
    restoring,
    stale_locks,
)
from trio_swarm.worktrees.private_repository import PrivateRepository
from trio_swarm.worktrees.worktree import AgentWorktree

_WATCHED_COPIES = 200


async def make(worktree: AgentWorktree) -> None:
    """Make the worktree. If that fails and it has never been used, nothing of it is left."""
    spec = worktree.spec
    is_new, ref = worktree.record.stage == "planned", f"refs/heads/{spec.branch}"
    if is_new and (worktree.exists or await worktree.repository.resolve(ref)):
        taken = f"The branch {spec.branch} or the folder {spec.path} is in use."
        raise SwarmError(Code.NAME_TAKEN, f"{taken} Start another agent.")
    await worktree.note(stage="making")
    try:
        if not is_new:
            await stale_locks.clear_own(worktree)
        if remains := await _remains(worktree):
            copied = await _restore(worktree, remains)
        else:
            await _add(worktree)
            copied = await fill(worktree, spec.path)
        visible = await worktree.inside.fields("ls-files", "-z", "--others", "--exclude-standard")
        # An ignored `.env` comes into view if the agent rewrites `.gitignore`.
        shallowest = sorted(copied, key=lambda path: path.count("/"))[:_WATCHED_COPIES]
        digests = {
            path: await trio.to_thread.run_sync(copying.digest, f"{spec.path}/{path}")
            for path in set(copied) & {*visible, *shallowest}
        }
    except BaseException:
        with contextlib.suppress(SwarmError, OSError), trio.CancelScope(shield=True):
            await _undo(worktree)
        raise
    await worktree.note(stage="made", copied=digests, was_used=True)


async def fill(worktree: AgentWorktree, checkout: str) -> list[str]:
    """Write the files of an empty checkout. Returns the untracked ones that were copied in.

    This is the slow part, so it is apart from `worktree add`, which holds up other worktrees.
    """
    git, git_dir = worktree.git_at(checkout), await worktree.git_dir_of(checkout)
    await git_crypt.copy_keys(worktree, git_dir)
    # Writing files runs filters, which may run those files or fetch from a host that they name.
    is_trusted = not worktree.spec.is_sandboxed or await git.resolve("HEAD") == worktree.spec.start
    await git.run(*(("reset", "--quiet", "--hard") if is_trusted else ("read-tree", "HEAD")))
    if worktree.spec.is_sandboxed:
        private = PrivateRepository(checkout, git_dir, worktree.env, worktree.umask)
        await private_making.make(private, git, worktree.spec.git_dir)
    if not is_trusted:
        await worktree.git_at(checkout).run("reset", "--quiet", "--hard")
    if worktree.spec.snapshot and checkout == worktree.spec.path and not worktree.record.was_used:
        await _give_snapshot(worktree, worktree.spec.snapshot)
    return await including.copy_into(worktree, checkout)


async def _give_snapshot(worktree: AgentWorktree, commit: str) -> None:
    """Put another agent's work on this one's branch, whichever branch that one was on."""
    state = replace(await kept_snapshots.read(worktree.repository, commit), elsewhere=None)
    await kept_snapshots.give_name(worktree, "start", commit)
    clean = await worktree.inside.text("rev-parse", "HEAD^{tree}")
    await restoring.restore(worktree, clean, state, f"{worktree.folder}/in-the-way")


async def remarks(worktree: AgentWorktree) -> list[str]:
    """Say how the worktree differs from what the person may expect."""
    spec, said = worktree.spec, []
    with contextlib.suppress(SwarmError):
        theirs = worktree.git_at(spec.repository)
        status = ("status", "--porcelain", "--untracked-files=no", "--ignore-submodules")
        is_at_their_head = not spec.snapshot and await theirs.resolve("HEAD") == spec.start
        if is_at_their_head and await theirs.text(*status):
            said.append(f"Your uncommitted changes in {spec.repository} are not in the worktree.")
    if spec.is_sandboxed and glob.glob("objects/pack/*.promisor", root_dir=spec.git_dir):
        said.append("This is a partial clone, and the sandbox cannot fetch the old files it lacks.")
    if os.path.exists(f"{spec.path}/.gitmodules"):
        cure = "Put `git submodule update --init` in the setup command to fetch them."
        said.append(f"The worktree's submodules are empty. {cure}")
    return said


async def _remains(worktree: AgentWorktree) -> str | None:
    """Find the git folder of a worktree that was deleted by hand. It may hold staged work."""
    git_dir = worktree.own_git_dir() if worktree.record.was_used else None
    if git_dir and os.path.exists(f"{git_dir}/index"):
        listed = await worktree.listed(worktree.spec.path)
        return git_dir if listed and listed.head else None
    return None


async def _restore(worktree: AgentWorktree, git_dir: str) -> list[str]:
    top = worktree.spec.path
    os.makedirs(top, exist_ok=True)
    await trio.to_thread.run_sync(
        Path(top, ".git").write_bytes, os.fsencode(f"gitdir: {git_dir}\n")
    )
    if worktree.spec.is_sandboxed and worktree.private_repository() is None:
        return await fill(worktree, top)  # It was being made again, from its branch.
    await worktree.git_dir_of(top)  # It raises unless git takes the folder for ours.
    await git_crypt.copy_keys(worktree, git_dir)
    await worktree.inside.run("checkout-index", "--all", "--force")
    return await including.copy_into(worktree, top)


async def _add(worktree: AgentWorktree) -> None:
    spec, git = worktree.spec, worktree.repository
    where, ref = [spec.branch], f"refs/heads/{spec.branch}"
    listed = await worktree.listed(spec.path)
    if listed and listed.head:  # It was cut short, or deleted by hand. Go on where it was.
        where = [listed.branch] if listed.branch else ["--detach", listed.head]
    if where == [spec.branch] and not await git.resolve(ref):
        await git.run("update-ref", "-m", "swarm run", ref, spec.start, "")
    await worktree.discard_unused(spec.path)
    os.makedirs(os.path.dirname(spec.path), 0o700, exist_ok=True)
    await worktree.administer("worktree", "add", "--quiet", "--no-checkout", spec.path, *where)


async def _undo(worktree: AgentWorktree) -> None:
    if not worktree.record.was_used:
        await worktree.discard_unused(worktree.spec.path)
        ref = f"refs/heads/{worktree.spec.branch}"
        unmoved = () if worktree.spec.snapshot else (worktree.spec.start,)
        await worktree.repository.run("update-ref", "-d", ref, *unmoved)
        await worktree.note(stage="planned")
