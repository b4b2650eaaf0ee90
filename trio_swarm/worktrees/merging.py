"""Merging an agent's work. The result is made and checked aside before any ref moves."""

import contextlib
import shlex
from collections.abc import Mapping

import trio

from trio_swarm import config
from trio_swarm.agents import Agent, Roster
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.methods.worktree import Merge, Merged
from trio_swarm.worktrees import (
    checking,
    completeness,
    diffing,
    history,
    obstacles,
    recovery,
    scripts,
    snapshot,
    submodules,
)
from trio_swarm.worktrees.fast_forward import Move
from trio_swarm.worktrees.journal import Journal
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree, Squash, lock_for

_ATTEMPTS = 3
_SQUASHES_KEPT = 20
_SUBJECT_CHARACTERS = 72


async def merge(
    roster: Roster, agent: Agent, asked: Merge, env: Mapping[str, str] | None
) -> Merged:
    """Until it starts to land, it is dropped if the caller leaves or the agent works or goes."""
    site, name = AgentWorktree.of(agent, env), agent.spec.name
    settings = roster.context.settings.current().worktrees
    journal = Journal.of(roster.context.places, site.worktree.git_dir)
    _check_resting(agent)
    if site.record.stage != "ready" and agent.ledger.state == "starting":
        raise SwarmError(Code.AGENT_BUSY, f"The worktree of {name} is being set up.")
    merged = None

    async def try_in_turn() -> None:
        nonlocal merged
        # One at a time, so that each is checked on top of those before it.
        async with lock_for("merging", site.worktree.git_dir):
            await recovery.clear_way(roster, journal, site)
            async with site.locked():
                site.check_whole(name)
                for _ in range(_ATTEMPTS):
                    branch = asked.into or await site.target() or ""
                    if merged := await _Attempt(
                        site, journal, agent, asked, branch, settings
                    ).run():
                        return
        restless = f"The base branch moved during each of {_ATTEMPTS} attempts."
        raise SwarmError(Code.LOCAL_CHANGES, f"{restless} Nothing was merged. Try again later.")

    await scripts.unless(agent, lambda: agent.ledger.is_active, try_in_turn)
    if merged is None:
        _check_resting(agent)
        raise _went_on(name)
    return merged


def _went_on(name: str) -> SwarmError:
    changed = f"{name} went on working during the merge, so nothing was merged."
    return SwarmError(Code.AGENT_BUSY, f"{changed} Merge again.")


def _check_resting(agent: Agent) -> None:
    agent.check_exists()
    if agent.ledger.is_active:
        name = agent.spec.name
        busy = f"{name} has unfinished work ({agent.ledger.phase}), so nothing was merged."
        raise SwarmError(Code.AGENT_BUSY, f"{busy} `swarm wait {name}` waits for it.")


class _Attempt:
    def __init__(
        self,
        site: AgentWorktree,
        journal: Journal,
        agent: Agent,
        asked: Merge,
        branch: str,
        settings: config.Worktrees,
    ) -> None:
        self._site, self._git = site, site.repository
        self._agent, self._name = agent, agent.spec.name
        self._journal = journal
        self._asked = asked
        self._settings = settings
        self._branch = branch
        self._ref = f"refs/heads/{self._branch}"

    async def run(self) -> Merged | None:
        """None if either branch moved meanwhile."""
        site, git, branch = self._site, self._git, self._branch
        old, work = await self._target(), await self._finished_work()
        incomplete = self._check_complete()
        signing = await git.run("config", "--type=bool", "commit.gpgSign", ok=(0, 1))
        sign = signing.text == "true"
        tip = await history.tip_of(git, work, self._asked.message or self._subject(), sign=sign)
        await self._check_start(old, tip)
        if (new := await self._result(old, tip, sign)) is None:
            if self._asked.check is not None:
                await self._check(old, self._asked.check, work)
                if await self._has_moved(old, work):
                    return None
            return Merged(into=branch, commit=None)
        await obstacles.check_way(site, self._journal, branch, old, new)
        if self._asked.check is not None:
            await self._check(new, self._asked.check, work)
        size = await diffing.measure(git, old, new)
        with trio.CancelScope(shield=True):
            if await self._has_moved(old, work):
                return None
            await self._land(work, tip, old, new)
            forced = f" It was forced. {incomplete}" if incomplete else ""
            # It has landed, and must be reported so.
            with contextlib.suppress(SwarmError, OSError):
                async with self._agent.change() as change:
                    change.notice(f"Merged into {branch} as {new[:10]}.{forced}")
        return Merged(branch, new, size.files_changed, size.insertions, size.deletions)

    def _check_complete(self) -> str | None:
        """Refuse work that was cut short, unless forced. Returns what `force` has overridden."""
        name = self._name
        why = completeness.why_incomplete(self._agent.store)
        if why and not self._asked.force:
            half = f"{name} may have left half a change, so nothing was merged. {why}"
            cure = (
                f"Have it finish, or see `swarm diff {name}` and then `swarm merge --force {name}`."
            )
            raise SwarmError(Code.WORK_INCOMPLETE, f"{half}\n{cure}")
        return why

    async def _target(self) -> str:
        cure = f"Name one: swarm merge --into BRANCH {self._name}"
        if not self._branch:
            raise SwarmError(Code.BASE_NOT_FOUND, f"{self._name} began on no local branch. {cure}")
        if self._branch == self._site.worktree.branch:
            own = f"{self._branch} is the branch of {self._name} itself, and goes when it does."
            raise SwarmError(Code.INVALID_PARAMS, f"{own} Choose another with --into.")
        found = await self._git.run("show-ref", "--verify", "--hash", self._ref, ok=None)
        if found.status:
            raise SwarmError(Code.BASE_NOT_FOUND, f"There is no branch {self._branch!r}. {cure}")
        return found.text

    async def _finished_work(self) -> Snapshot:
        _check_resting(self._agent)
        site, work = self._site, await snapshot.take(self._site)
        where = f"The worktree of {self._name}"
        if work.operation or work.unresolved:
            doing = f"{where} is in the middle of {work.operation or 'a conflict'}."
            cure = "Have it finished or aborted, then merge again."
            raise SwarmError(
                Code.MERGE_CONFLICT, f"{doing}{obstacles.listing(work.unresolved)}\n{cure}"
            )
        if stranded := await submodules.with_own_work(site, work):
            inner = f"{where} has repositories inside it, with work that no merge can carry:"
            cure = "Commit and push a submodule's work. Ignore or move any other repository."
            raise SwarmError(Code.LOCAL_CHANGES, f"{inner}{obstacles.listing(stranded)}\n{cure}")
        if work.refused:
            odd = f"{where} has files whose names git refuses, so no merge can carry them:"
            cure = "Have them renamed or deleted, then merge again."
            raise SwarmError(Code.LOCAL_CHANGES, f"{odd}{obstacles.listing(work.refused)}\n{cure}")
        own = await site.listed(site.worktree.path)
        if own and own.branch == self._branch:
            cure = "Choose another with --into, or switch it back."
            raise SwarmError(Code.LOCAL_CHANGES, f"{where} is itself on {self._branch}. {cure}")
        return work

    async def _check_start(self, old: str, tip: str) -> None:
        """What the person has amended or reset away must not return unseen."""
        start, branch, name = self._site.worktree.start, self._branch, self._name
        if self._asked.into or not self._site.worktree.base_branch:
            return
        if await history.has_content(self._site, old, start):
            return
        if await self._git.is_ancestor(start, tip):
            gone = f"{branch} no longer has {start[:10]}, where {name} began."
            rebase = shlex.join(["git", "rebase", "--onto", branch, start[:10]])
            anyway = shlex.join(["swarm", "merge", "--into", branch, name])
            cure = f"Have the agent commit and run `{rebase}`, or merge anyway with `{anyway}`."
            raise SwarmError(Code.MERGE_CONFLICT, f"{gone} Merging would bring that back.\n{cure}")

    async def _result(self, old: str, tip: str, sign: bool) -> str | None:
        """The commit for the base branch, unless it has everything."""
        git, asked = self._git, self._asked
        merged = await history.merge(self._site, old, tip)
        if merged.conflicts is not None:
            clash = f"{self._name} conflicts with {self._branch}, so nothing was merged:"
            prompt = "Commit your work, merge the base branch in, and resolve the conflicts"
            if self._branch.replace("/", "").replace("-", "").isalnum():
                prompt = prompt.replace("the base branch", self._branch)
            cure = f"The agent can resolve that: swarm send {self._name} '{prompt}'"
            raise SwarmError(
                Code.MERGE_CONFLICT, f"{clash}{obstacles.listing(merged.conflicts)}\n{cure}"
            )
        if merged.tree == await git.resolve(old, "tree"):
            return None
        if asked.squash:
            message = asked.message or self._subject()
            return await history.commit(git, merged.tree, [old], message, sign=sign)
        if await git.is_ancestor(old, tip):
            return tip
        message = asked.message or f"Merge {self._site.worktree.branch}\n\n{self._agent.spec.task}"
        return await history.commit(git, merged.tree, [old, tip], message, sign=sign)

    async def _check(self, result: str, command: str, work: Snapshot) -> None:
        await checking.check(self._site, result, command, self._settings)
        now = await self._finished_work()
        if (now.head, now.tree) != (work.head, work.tree):
            raise _went_on(self._name)

    async def _has_moved(self, old: str, work: Snapshot) -> bool:
        if work.has_folder and await self._site.inside.resolve("HEAD") != work.head:
            return True
        return await self._git.resolve(self._ref) != old

    async def _land(self, work: Snapshot, tip: str, old: str, new: str) -> None:
        """The agent's branch first: were a kill to leave it behind, it would conflict later."""
        site, before = self._site, self._site.record
        squashes = before.squashes
        if self._asked.squash:
            unaided = await history.merge(site, old, tip, drivers=False)
            squashes += (Squash(tip, new, is_whole=unaided.conflicts is None),)
        holder = await obstacles.check_way(site, self._journal, self._branch, old, new)
        await site.note(merged_into=self._branch, squashes=squashes[-_SQUASHES_KEPT:])
        is_moved = False
        try:
            move = await Move.begin(site, self._journal, self._branch, holder, old, new)
            try:
                _check_resting(self._agent)
                if is_moved := tip != work.head:
                    await move.reset(site.inside, tip)
                await move.run()
            finally:
                await move.end()
        except (SwarmError, OSError):
            # A failure here must not hide what became of the person's checkout.
            with contextlib.suppress(SwarmError, OSError):
                if is_moved and work.head and work.staged:
                    await site.inside.run("reset", "--quiet", "--soft", work.head, ok=None)
                    await site.inside.run("reset", "--quiet", work.staged, "--", ".")
                await site.note(merged_into=before.merged_into)
            raise

    def _subject(self) -> str:
        task = self._agent.spec.task or f"Work of {self._name}"
        if len(task) <= _SUBJECT_CHARACTERS:
            return task
        return f"{task[: _SUBJECT_CHARACTERS - 1].rstrip()}…"
