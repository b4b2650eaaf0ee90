"""Moving the base branch, and with it the checkout that is on it: wholly, or not at all.

The plan is stored before any git starts. The branch is the witness of what became of it: git moves
that last, so either it has the new commit, or whatever git had done to the files is taken back.
"""

import contextlib
import os
import re
import time
from dataclasses import replace

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import inspection, markers, processes
from trio_swarm.system.git import Git, Ran
from trio_swarm.worktrees import obstacles, rollback, stale_locks
from trio_swarm.worktrees.journal import Journal, LandingPlan
from trio_swarm.worktrees.worktree import AgentWorktree

_REFLOG_ENTRIES = 1000


class StillBusyError(Exception):
    """A git that is at work keeps a merge from being settled."""


class Move:
    def __init__(self, journal: Journal, plan: LandingPlan, git: Git) -> None:
        """`git` is in the repository, in any checkout or in none."""
        self._journal, self._plan = journal, plan
        self._git = replace(git, in_memory=True)  # The merge may have filled the disk.
        self._ref = f"refs/heads/{plan.branch}"
        self._mark = f"swarm.landing={journal.folder}"
        self._is_unsettled = False

    @classmethod
    async def begin(
        cls,
        worktree: AgentWorktree,
        journal: Journal,
        branch: str,
        holder: str | None,
        old: str,
        new: str,
    ) -> "Move":
        """Store the plan, with copies of the files that it changes."""
        git, spec = worktree.repository, worktree.spec
        checkouts = [folder for folder in (holder, spec.path) if folder and os.path.isdir(folder)]
        asked = ("rev-parse", "--absolute-git-dir")
        git_dirs = [await worktree.git_at(folder).text(*asked) for folder in checkouts]
        own = await worktree.listed(spec.path)
        branches = [branch, own.branch] if own and own.branch else [branch]
        times_at_new = await times_at(git, f"refs/heads/{branch}", new)
        blobs = await obstacles.new_blobs(git, old, new) if holder else {}

        def store() -> LandingPlan:
            journal.open()
            plan = LandingPlan(
                agent=worktree.id,
                git_dir=spec.git_dir,
                branch=branch,
                old=old,
                new=new,
                times_at_new=times_at_new,
                holder=holder,
                before=rollback.prepare(holder or "", journal.copies, blobs),
                checkouts=(*checkouts, spec.git_dir),
                locks=stale_locks.survey(spec.git_dir, git_dirs, branches),
                began=time.time(),
            )
            journal.write_plan(plan)
            return plan

        try:
            return cls(journal, await trio.to_thread.run_sync(store), git)
        except OSError:
            await trio.to_thread.run_sync(journal.close)
            raise

    async def reset(self, inside: Git, tip: str) -> None:
        """Move the agent's own branch to `tip`, which has what its files have."""
        if (ran := await self._change(inside, "reset", "--quiet", tip)).status:
            failed = f"`git reset` failed in {inside.folder}:\n{ran.why}"
            raise SwarmError(Code.GIT_FAILED, f"{failed}\nNothing was merged.")

    async def run(self) -> None:
        """Move the branch and its checkout with one git, which finishes even if the daemon dies."""
        plan, action = self._plan, f"swarm merge {self._plan.agent}"
        if plan.holder is None:
            git, words = self._git, ["update-ref", "-m", action, self._ref, plan.new, plan.old]
        else:
            git = self._git.at(plan.holder)
            git = git.using(f"branch.{plan.branch}.mergeOptions=", GIT_REFLOG_ACTION=action)
            careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--quiet")
            words = ["merge", *careful, plan.new]
        ran = await self._change(git, *words)
        self._is_unsettled = True
        # The exit status does not tell, since the person may have just switched branches.
        failure = None if await self._has_landed() else await self._take_back(git, ran)
        self._is_unsettled = False
        if failure:
            raise failure

    async def end(self) -> None:
        """Forget the plan, unless the next merge or daemon has yet to settle it."""
        if not self._is_unsettled:
            with contextlib.suppress(OSError):  # Settling it again would change nothing.
                await trio.to_thread.run_sync(self._journal.close)

    async def recover(self) -> str:
        """Settle a plan that was left, and say what became of it. May raise StillBusyError."""
        plan = self._plan
        if await trio.to_thread.run_sync(self._is_git_running):
            raise StillBusyError(f"A git that was started earlier is still moving {plan.branch}.")
        await self._clear_remains()
        if await self._has_landed():
            outcome = f"Merged into {plan.branch} as {plan.new[:10]}."
        else:
            cut = f"The merge into {plan.branch} was cut short."
            outcome = f"{cut} {await self._undo(write_failed=False)}"
        await trio.to_thread.run_sync(self._journal.close)
        return outcome

    async def _change(self, git: Git, *words: str) -> Ran:
        """Run a git that takes locks, marked so that a later daemon can find it and its filters."""
        marked = git.using(self._mark, **{markers.OWNER: self._journal.folder})
        ran = await marked.run(*words, ok=None)
        if ran.was_killed:
            self._is_unsettled = True
            try:
                await self._clear_remains()
            except StillBusyError as error:
                cure = "Merge again once that has ended, which first puts your files back."
                killed = f"`git {words[0]}` failed in {git.folder}:\n{ran.why}"
                raise SwarmError(Code.GIT_FAILED, f"{killed}\n{error} {cure}") from None
            self._is_unsettled = False
        return ran

    async def _clear_remains(self) -> None:
        plan = self._plan
        await processes.sweep(self._journal.folder)
        if in_use := await stale_locks.clear(plan.locks, plan.checkouts, plan.began):
            raise StillBusyError(f"Another git may be using {in_use[0]}.")

    def _is_git_running(self) -> bool:
        """Whether our git lives. It leads a session, unlike a fork that has kept its arguments."""
        leaders = (it.pid for it in inspection.all_processes() if it.session == it.pid)
        return any(self._mark in inspection.command_line(pid) for pid in leaders)

    async def _has_landed(self) -> bool:
        return await has_landed(self._git, self._ref, self._plan.new, self._plan.times_at_new)

    async def _take_back(self, git: Git, ran: Ran) -> SwarmError:
        """Undo what a git that failed had done. Returns the refusal to give."""
        branch, why = self._plan.branch, ran.why
        if not ran.status:
            why = f"That checkout has just left {branch}. Its `git reflog` has more."
        refusal = f"git would not move {branch} in {git.folder}:\n{why}"
        if re.search("would be overwritten|would lose untracked", why):
            return SwarmError(Code.LOCAL_CHANGES, refusal)
        if not ran.status:
            return SwarmError(Code.GIT_FAILED, refusal)
        write_failed = bool(re.search("unable to write file|No space", why))
        return SwarmError(
            Code.GIT_FAILED, f"{refusal}\n{await self._undo(write_failed=write_failed)}"
        )

    async def _undo(self, *, write_failed: bool) -> str:
        plan, journal = self._plan, self._journal
        if plan.holder and os.path.isdir(plan.holder):
            git = self._git.at(plan.holder)
            undo = rollback.Undo(git, journal.copies, plan.old, plan.new, plan.before)
            if left := await undo.run(write_failed=write_failed):
                mixed = sorted({*left, *journal.mixed().get(plan.holder, ())})
                with contextlib.suppress(OSError):  # The person must hear of them all the same.
                    await trio.to_thread.run_sync(journal.write_mixed, plan.holder, mixed)
                return f"Nothing was merged. {obstacles.mixed_advice(left)}"
        return "Nothing was merged, and your files are as they were."


async def has_landed(git: Git, ref: str, commit: str, times_before: int) -> bool:
    """Whether the branch was moved to `commit`, since its reflog had that `times_before`."""
    if not (await git.resolve(ref) and await git.resolve(commit)):
        return False
    if (await git.run("merge-base", "--is-ancestor", commit, ref, ok=(0, 1))).status == 0:
        return True
    # The person may have amended or reset it since. Then the files are as they want them.
    return await times_at(git, ref, commit) > times_before


async def times_at(git: Git, ref: str, commit: str) -> int:
    asked = ("rev-list", "--walk-reflogs", f"--max-count={_REFLOG_ENTRIES}", ref, "--")
    return (await git.text(*asked)).split().count(commit)
