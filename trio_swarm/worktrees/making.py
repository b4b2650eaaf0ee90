"""Checking a worktree out. Each step can be repeated, so a daemon may die at any of them."""

import contextlib
import os
from pathlib import Path

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.worktrees import including
from trio_swarm.worktrees.worktree import AgentWorktree

_WATCHED_COPIES = 200


async def make(site: AgentWorktree) -> None:
    """If this fails, nothing is left of a worktree that has never been used."""
    worktree = site.worktree
    is_new, ref = site.record.stage == "planned", f"refs/heads/{worktree.branch}"
    if is_new and (site.exists or await site.repository.resolve(ref)):
        taken = f"The branch {worktree.branch} or the folder {worktree.path} is in use."
        raise SwarmError(Code.NAME_TAKEN, f"{taken} Start another agent.")
    await site.note(stage="making")
    try:
        if remains := await _remains(site):
            copied = await _restore(site, remains)
        else:
            await _add(site)
            copied = await fill(site, worktree.path)
        visible = await site.inside.fields("ls-files", "-z", "--others", "--exclude-standard")
        # An ignored `.env` comes into view if the agent rewrites `.gitignore`.
        shallowest = sorted(copied, key=lambda path: path.count("/"))[:_WATCHED_COPIES]
        digests = {
            path: await trio.to_thread.run_sync(including.digest, f"{worktree.path}/{path}")
            for path in set(copied) & {*visible, *shallowest}
        }
    except BaseException:
        with contextlib.suppress(SwarmError, OSError), trio.CancelScope(shield=True):
            await _undo(site)
        raise
    await site.note(stage="made", copied=digests, was_used=True)


async def fill(site: AgentWorktree, checkout: str) -> list[str]:
    """The slow part, during which other worktrees can be added. Returns the included files."""
    await site.git_dir_of(checkout)
    await site.git_at(checkout).run("reset", "--quiet", "--hard")
    return await including.copy_into(site, checkout)


async def remarks(site: AgentWorktree) -> list[str]:
    """How the worktree differs from what the person may expect."""
    worktree, said = site.worktree, []
    with contextlib.suppress(SwarmError):
        theirs = site.git_at(worktree.repository)
        status = ("status", "--porcelain", "--untracked-files=no", "--ignore-submodules")
        if await theirs.resolve("HEAD") == worktree.start and await theirs.text(*status):
            said.append(
                f"Your uncommitted changes in {worktree.repository} are not in the worktree."
            )
    if os.path.exists(f"{worktree.path}/.gitmodules"):
        cure = "Put `git submodule update --init` in the setup command to fetch them."
        said.append(f"The worktree's submodules are empty. {cure}")
    return said


async def _remains(site: AgentWorktree) -> str | None:
    """What git still has of a worktree that was deleted by hand. It may be all there is of work."""
    git_dir = site.own_git_dir() if site.record.was_used else None
    if git_dir and os.path.exists(f"{git_dir}/index"):
        listed = await site.listed(site.worktree.path)
        return git_dir if listed and listed.head else None
    return None


async def _restore(site: AgentWorktree, git_dir: str) -> list[str]:
    top = site.worktree.path
    os.makedirs(top, exist_ok=True)
    await trio.to_thread.run_sync(
        Path(top, ".git").write_bytes, os.fsencode(f"gitdir: {git_dir}\n")
    )
    await site.git_dir_of(top)
    await site.inside.run("checkout-index", "--all", "--force")
    return await including.copy_into(site, top)


async def _add(site: AgentWorktree) -> None:
    worktree, git = site.worktree, site.repository
    where, ref = [worktree.branch], f"refs/heads/{worktree.branch}"
    listed = await site.listed(worktree.path)
    if listed and listed.head:  # It was cut short, or deleted by hand. Go on where it was.
        where = [listed.branch] if listed.branch else ["--detach", listed.head]
    if where == [worktree.branch] and not await git.resolve(ref):
        await git.run("update-ref", "-m", "swarm run", ref, worktree.start, "")
    await site.discard(worktree.path)
    os.makedirs(os.path.dirname(worktree.path), 0o700, exist_ok=True)
    await site.administer("worktree", "add", "--quiet", "--no-checkout", worktree.path, *where)


async def _undo(site: AgentWorktree) -> None:
    if not site.record.was_used:
        await site.discard(site.worktree.path)
        ref = f"refs/heads/{site.worktree.branch}"
        await site.repository.run("update-ref", "-d", ref, site.worktree.start)
        await site.note(stage="planned")
