"""Giving up an agent's worktree. It is deleted only once all its work is held somewhere else.

Whatever stands in the way of that leaves the folder where it is, and the agent is still removed.
"""

import contextlib
import dataclasses
import logging
import os
import shlex

import trio

from trio_swarm.agents import Roster, Store, launch_plan
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.methods.worktree import Kept, Saved
from trio_swarm.system import files
from trio_swarm.worktrees import (
    checking,
    kept_snapshots,
    leftovers,
    saving,
    scripts,
    snapshot,
    submodules,
)
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree, read_record

logger = logging.getLogger(__name__)

# A removal cannot be called off, so a filter that hangs would hold up the daemon's exit for ever.
PATIENCE_SECONDS = 300


class Removal:
    """Removes one worktree, found by its agent's id since that agent's record may be damaged."""

    def __init__(self, roster: Roster, *, keeps_snapshots: bool = False) -> None:
        self._roster, self._keeps_snapshots = roster, keeps_snapshots
        self.saved: Saved | None = None
        self.kept: list[Kept] = []

    async def release(self, id_: str) -> None:
        """Save the work and delete the worktree. The agent's processes must have ended."""
        places = self._roster.context.places
        path, aside = os.path.join(places.worktrees, id_), os.path.join(places.saved, id_)
        worktree, why = None, "The record of this worktree is missing."
        deadline = trio.current_time() + PATIENCE_SECONDS
        try:
            if worktree := self._worktree_of(id_):
                with trio.fail_at(deadline):
                    async with worktree.locked():
                        await self._release(worktree, aside)
        except trio.TooSlowError:
            why = f"Saving its work took over {PATIENCE_SECONDS} s."
        except (SwarmError, OSError) as error:
            why = str(files.explain(error, path))
        if worktree and not self._keeps_snapshots:
            with contextlib.suppress(SwarmError, OSError), trio.move_on_at(deadline):
                await kept_snapshots.drop_all(worktree)
        if os.path.lexists(path):
            self.kept.append(Kept(path, f"The worktree was left in place. {why}"))
        elif worktree and (remains := worktree.own_git_dir()):
            self.kept.append(Kept(remains, f"This is what git has of the deleted worktree. {why}"))
        if os.path.isdir(aside):
            self.kept.append(Kept(aside, "It wrote files that git leaves out. They are here."))
        if self.saved or self.kept:  # The reply may never arrive.
            logger.info("%s: saved %s, kept %s", id_, self.saved, self.kept)

    def _worktree_of(self, id_: str) -> AgentWorktree | None:
        store = Store(os.path.join(self._roster.context.places.agents, id_))
        if (record := read_record(store.folder)) is None:
            return None
        env, agent = launch_plan.capture(None), self._roster.agents.get(id_)
        with contextlib.suppress(SwarmError):
            env = store.env()
        return AgentWorktree(
            store.folder, record.worktree, env, agent.spec.umask if agent else None
        )

    async def _release(self, worktree: AgentWorktree, aside: str) -> None:
        if worktree.record.stage == "planned":
            return
        spec, git = worktree.spec, worktree.repository
        if worktree.record.stage == "made":
            await scripts.end_strays(worktree.folder)
        await checking.clear(worktree)
        taken_ns = worktree.file_time()
        try:
            work = await _before_any_deletion(worktree, await snapshot.take(worktree))
            tip = await git.resolve(ref := f"refs/heads/{spec.branch}")
            await saving.save(worktree, work, tip)
        finally:
            if await git.resolve(saved := saving.ref_of(worktree)):
                self.saved = Saved(saved, self._way_back(worktree, saved))
        await self._check_unneeded(worktree, work)
        if work.has_folder:
            os.makedirs(os.path.dirname(aside), 0o700, exist_ok=True)
            await leftovers.set_aside(worktree, work, taken_ns, aside)
        with contextlib.suppress(OSError):  # The disk may be full, and this is the way to room.
            await worktree.note(stage="removing", last_tree=work.tree)
        await worktree.discard(spec.path)
        if worktree.exists:
            raise SwarmError(Code.NO_WORKTREE, "git does not list it as one.")
        if tip and tip == await git.resolve(ref) and not self._is_a_base(worktree):
            # Git refuses if the branch is checked out somewhere, and then it stays.
            await worktree.administer("branch", "--quiet", "-D", spec.branch)

    def _way_back(self, worktree: AgentWorktree, ref: str) -> str:
        """Return the command that checks the saved work out again."""
        # The checkout that it came from may be another agent's worktree, and be removed next.
        home, beside = worktree.spec.git_dir.removesuffix("/.git"), worktree.spec.repository
        if home != worktree.spec.git_dir or beside.startswith(self._roster.context.places.state):
            beside = home
        words = [
            "git",
            "-C",
            home,
            "worktree",
            "add",
            "-b",
            worktree.id,
            f"{beside}-{worktree.id}",
            ref,
        ]
        return shlex.join(words)

    async def _check_unneeded(self, worktree: AgentWorktree, work: Snapshot) -> None:
        for other in self._roster.agents.values():
            if not other.is_removed and f"{other.spec.cwd}/".startswith(f"{worktree.spec.path}/"):
                raise SwarmError(Code.AGENT_BUSY, f"The agent {other.spec.name} works in it.")
        inner = await submodules.with_own_work(worktree, work)
        if inner or await submodules.hidden_work(worktree, work):
            why = f"A repository inside it has work of its own.{listing(inner)}"
            raise SwarmError(Code.LOCAL_CHANGES, why)

    def _is_a_base(self, worktree: AgentWorktree) -> bool:
        others = (agent.spec.worktree for agent in self._roster.agents.values())
        own = (worktree.spec.git_dir, worktree.spec.branch)
        return any(other and (other.git_dir, other.base_branch) == own for other in others)


async def _before_any_deletion(worktree: AgentWorktree, work: Snapshot) -> Snapshot:
    """Return `work` with any files back in it that an interrupted removal had deleted."""
    git, last = worktree.repository, worktree.record.last_tree
    if last is None or not await git.resolve(last, "tree"):
        return work
    if work.has_folder and await git.text("diff-tree", "-r", "--diff-filter=d", last, work.tree):
        return work
    return dataclasses.replace(work, tree=last)
