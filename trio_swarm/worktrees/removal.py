"""Giving up an agent's worktree. It is deleted only once all its work is held somewhere else.

Whatever stands in the way of that leaves the folder where it is, and the agent is still removed.
"""

import contextlib
import dataclasses
import logging
import os
import shlex

from trio_swarm.agents import launching
from trio_swarm.agents.roster import Roster
from trio_swarm.agents.store import Store
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.methods.worktree import Kept, Saved
from trio_swarm.system import files
from trio_swarm.worktrees import checking, ignored, landing, nesting, saving, scripts, snapshot
from trio_swarm.worktrees.site import Site, read_record
from trio_swarm.worktrees.snapshot import Snapshot

logger = logging.getLogger(__name__)


class Removal:
    """It goes by the agent's id alone, since the agent's record may be damaged."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self.saved: Saved | None = None
        self.kept: list[Kept] = []

    async def release(self, id_: str) -> None:
        """For when the agent's processes have ended, and its folder is about to go."""
        places = self._roster.context.places
        path, aside = os.path.join(places.worktrees, id_), os.path.join(places.saved, id_)
        try:
            if site := self._site(id_):
                async with site.locked():
                    await self._release(site, aside)
            why = "The record of this worktree is missing."
        except (SwarmError, OSError) as error:
            why = str(files.explain(error, path) if isinstance(error, OSError) else error)
        if os.path.lexists(path):
            self.kept.append(Kept(path, f"The worktree was left in place. {why}"))
        if os.path.isdir(aside):
            self.kept.append(Kept(aside, "It wrote files that git ignores. They were set aside."))
        if self.saved or self.kept:  # The reply may never arrive.
            logger.info("%s: saved %s, kept %s", id_, self.saved, self.kept)

    def _site(self, id_: str) -> Site | None:
        store = Store(os.path.join(self._roster.context.places.agents, id_))
        if (record := read_record(store.folder)) is None:
            return None
        env, agent = launching.capture(None), self._roster.agents.get(id_)
        with contextlib.suppress(SwarmError):
            env = store.env()
        return Site(store.folder, record.worktree, env, agent.spec.umask if agent else None)

    async def _release(self, site: Site, aside: str) -> None:
        if site.record.stage == "planned":
            return
        worktree, git = site.worktree, site.repository
        if site.record.stage == "made":
            await scripts.end_strays(site.folder)
        await checking.clear(site)
        try:
            work = await _before_any_deletion(site, await snapshot.take(site))
            tip = await git.resolve(ref := f"refs/heads/{worktree.branch}")
            await saving.save(site, work, tip)
        finally:
            if await git.resolve(saved := saving.ref_of(site)):
                command = ["git", "-C", git.folder, "worktree", "add", "-b", site.id]
                beside = f"{worktree.git_dir.removesuffix('/.git')}-{site.id}"
                self.saved = Saved(saved, shlex.join([*command, beside, saved]))
        await self._check_unneeded(site, work)
        if work.git_dir:
            os.makedirs(os.path.dirname(aside), 0o700, exist_ok=True)
            await ignored.set_aside(site, aside)
        await site.note(stage="removing", last_tree=work.tree)
        await site.discard(worktree.path)
        if site.exists:
            raise SwarmError(Code.NO_WORKTREE, "git does not list it as one.")
        if tip and tip == await git.resolve(ref) and not self._is_a_base(site):
            # Git refuses if the branch is checked out somewhere, and then it stays.
            await site.administer("branch", "--quiet", "-D", worktree.branch)

    async def _check_unneeded(self, site: Site, work: Snapshot) -> None:
        for other in self._roster.agents.values():
            if not other.is_removed and f"{other.spec.cwd}/".startswith(f"{site.worktree.path}/"):
                raise SwarmError(Code.AGENT_BUSY, f"The agent {other.spec.name} works in it.")
        inner = await nesting.with_own_work(site, work)
        if inner or await nesting.hidden_work(site.inside, work):
            why = f"A repository inside it has work of its own.{landing.listing(inner)}"
            raise SwarmError(Code.LOCAL_CHANGES, why)

    def _is_a_base(self, site: Site) -> bool:
        others = (agent.spec.worktree for agent in self._roster.agents.values())
        own = (site.worktree.git_dir, site.worktree.branch)
        return any(other and (other.git_dir, other.base_branch) == own for other in others)


async def _before_any_deletion(site: Site, work: Snapshot) -> Snapshot:
    """A removal that was cut short may have deleted files, which is no work of the agent's."""
    git, last = site.repository, site.record.last_tree
    if last is None or not await git.resolve(last, "tree"):
        return work
    if work.git_dir and await git.text("diff-tree", "-r", "--diff-filter=d", last, work.tree):
        return work
    return dataclasses.replace(work, tree=last)
