"""Merging an agent's work into its base branch.

The result is computed as a commit that no branch has yet, and checked in a checkout of its own.
Only then does `fast_forward` move the branch to it. If either branch has moved meanwhile, the
attempt is dropped and made again, so what lands is always what was checked.
"""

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
    """Merge the agent's work.

    Until it starts to land, the merge is dropped if the caller leaves, or if the agent starts
    working or is removed.
    """
    worktree, name = AgentWorktree.of(agent, env), agent.spec.name
    settings = roster.context.settings.current().worktrees
    journal = Journal.of(roster.context.places, worktree.spec.git_dir)
    _check_resting(agent)
    if worktree.record.stage != "ready" and agent.ledger.state == "starting":
        raise SwarmError(Code.AGENT_BUSY, f"The worktree of {name} is being set up.")
    merged = None

    async def try_in_turn() -> None:
        nonlocal merged
        # One at a time, so that each is checked on top of those before it.
        async with lock_for("merging", worktree.spec.git_dir):
            await recovery.clear_way(roster, journal, worktree)
            async with worktree.locked():
                worktree.check_whole(name)
                for _ in range(_ATTEMPTS):
                    branch = asked.into or await worktree.target() or ""
                    if merged := await _Attempt(
                        worktree, journal, agent, asked, branch, settings
                    ).run():
                        return
        restless = f"The base branch moved during each of {_ATTEMPTS} attempts."
        raise SwarmError(Code.LOCAL_CHANGES, f"{restless} Nothing was merged. Try again later.")

    with roster.context.keep_awake.held():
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
        worktree: AgentWorktree,
        journal: Journal,
        agent: Agent,
        asked: Merge,
        branch: str,
        settings: config.Worktrees,
    ) -> None:
        self._worktree, self._git = worktree, worktree.repository
        self._agent, self._name = agent, agent.spec.name
        self._journal = journal
        self._asked = asked
        self._settings = settings
        self._branch = branch
        self._ref = f"refs/heads/{self._branch}"

    async def run(self) -> Merged | None:
        """Compute, check and land the merge. Returns None if either branch moved meanwhile."""
        worktree, git, branch = self._worktree, self._git, self._branch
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
        await obstacles.check_way(worktree, self._journal, branch, old, new)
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
        if self._branch == self._worktree.spec.branch:
            own = f"{self._branch} is the branch of {self._name} itself, and goes when it does."
            raise SwarmError(Code.INVALID_PARAMS, f"{own} Choose another with --into.")
        found = await self._git.run("show-ref", "--verify", "--hash", self._ref, ok=None)
        if found.status:
            raise SwarmError(Code.BASE_NOT_FOUND, f"There is no branch {self._branch!r}. {cure}")
        return found.text

    async def _finished_work(self) -> Snapshot:
        _check_resting(self._agent)
        worktree, work = self._worktree, await snapshot.take(self._worktree)
        where = f"The worktree of {self._name}"
        if work.operation or work.unresolved:
            doing = f"{where} is in the middle of {work.operation or 'a conflict'}."
            cure = "Have it finished or aborted, then merge again."
            raise SwarmError(
                Code.MERGE_CONFLICT, f"{doing}{obstacles.listing(work.unresolved)}\n{cure}"
            )
        if stranded := await submodules.with_own_work(worktree, work):
            inner = f"{where} has repositories inside it, with work that no merge can carry:"
            cure = "Commit and push a submodule's work. Ignore or move any other repository."
            raise SwarmError(Code.LOCAL_CHANGES, f"{inner}{obstacles.listing(stranded)}\n{cure}")
        if work.refused:
            odd = f"{where} has files whose names git refuses, so no merge can carry them:"
            cure = "Have them renamed or deleted, then merge again."
            raise SwarmError(Code.LOCAL_CHANGES, f"{odd}{obstacles.listing(work.refused)}\n{cure}")
        own = await worktree.listed(worktree.spec.path)
        if own and own.branch == self._branch:
            cure = "Choose another with --into, or switch it back."
            raise SwarmError(Code.LOCAL_CHANGES, f"{where} is itself on {self._branch}. {cure}")
        return work

    async def _check_start(self, old: str, tip: str) -> None:
        """Refuse a merge that would bring back a commit that the person amended or reset away."""
        start, branch, name = self._worktree.spec.start, self._branch, self._name
        spec = self._worktree.spec
        if self._asked.into or spec.is_from_upstream or not spec.base_branch:
            return
        if await history.has_content(self._worktree, old, start):
            return
        if await self._git.is_ancestor(start, tip):
            gone = f"{branch} no longer has {start[:10]}, where {name} began."
            rebase = shlex.join(["git", "rebase", "--onto", branch, start[:10]])
            anyway = shlex.join(["swarm", "merge", "--into", branch, name])
            cure = f"Have the agent commit and run `{rebase}`, or merge anyway with `{anyway}`."
            raise SwarmError(Code.MERGE_CONFLICT, f"{gone} Merging would bring that back.\n{cure}")

    async def _result(self, old: str, tip: str, sign: bool) -> str | None:
        """Make the commit that the base branch will move to. None if it has all the work."""
        git, asked = self._git, self._asked
        merged = await history.merge(self._worktree, old, tip)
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
        message = asked.message or f"Merge {self._worktree.spec.branch}\n\n{self._agent.spec.task}"
        return await history.commit(git, merged.tree, [old, tip], message, sign=sign)

    async def _check(self, result: str, command: str, work: Snapshot) -> None:
        await checking.check(self._worktree, result, command, self._settings)
        now = await self._finished_work()
        if (now.head, now.tree) != (work.head, work.tree):
            raise _went_on(self._name)

    async def _has_moved(self, old: str, work: Snapshot) -> bool:
        if work.has_folder and await self._worktree.inside.resolve("HEAD") != work.head:
            return True
        return await self._git.resolve(self._ref) != old

    async def _land(self, work: Snapshot, tip: str, old: str, new: str) -> None:
        """Move the agent's branch to `tip`, and then the base branch from `old` to `new`.

        In the other order, a kill between the two would leave the agent's work both merged and
        uncommitted, and the next merge would conflict with it.
        """
        worktree, before = self._worktree, self._worktree.record
        squashes = before.squashes
        if self._asked.squash:
            unaided = await history.merge(worktree, old, tip, drivers=False)
            squashes += (Squash(tip, new, is_whole=unaided.conflicts is None),)
        holder = await obstacles.check_way(worktree, self._journal, self._branch, old, new)
        await worktree.note(merged_into=self._branch, squashes=squashes[-_SQUASHES_KEPT:])
        is_moved = False
        try:
            move = await Move.begin(worktree, self._journal, self._branch, holder, old, new)
            try:
                _check_resting(self._agent)
                if is_moved := tip != work.head:
                    await move.reset(worktree.inside, tip)
                await move.run()
            finally:
                await move.end()
        except (SwarmError, OSError):
            # A failure here must not hide what became of the person's checkout.
            with contextlib.suppress(SwarmError, OSError):
                if is_moved and work.head and work.staged:
                    await worktree.inside.run("reset", "--quiet", "--soft", work.head, ok=None)
                    await worktree.inside.run("reset", "--quiet", work.staged, "--", ".")
                await worktree.note(merged_into=before.merged_into)
            raise

    def _subject(self) -> str:
        task = self._agent.spec.task or f"Work of {self._name}"
        if len(task) <= _SUBJECT_CHARACTERS:
            return task
        return f"{task[: _SUBJECT_CHARACTERS - 1].rstrip()}…"
