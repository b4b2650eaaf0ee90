"""A person's merge of an agent's work into its base branch, for which they wait.

The result is computed as a commit that no branch has yet, and checked in a checkout of its own.
Only then does `fast_forward` move the branch to it. If either branch has moved meanwhile, the
attempt is dropped and made again, so what lands is always what was checked.
"""

import contextlib
from collections.abc import Callable, Mapping

import trio

from trio_swarm import config
from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import MergeOrder
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.methods.worktree import Merged
from trio_swarm.worktrees import (
    checking,
    completeness,
    diffing,
    mirroring,
    obstacles,
    own_branch,
    recovery,
    scripts,
    sizes,
    snapshot,
)
from trio_swarm.worktrees.branch_merge import BranchMerge, ConflictError
from trio_swarm.worktrees.fast_forward import Move
from trio_swarm.worktrees.journal import Journal
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for

_ATTEMPTS = 3

OnLanding = Callable[[Change, str], None]
"""Adds to the commit that records the landing. It is given the commit of the base branch."""


async def merge(
    roster: Roster,
    agent: Agent,
    order: MergeOrder,
    env: Mapping[str, str] | None,
    on_landing: OnLanding,
    *,
    force: bool,
    seen: str | None = None,
) -> Merged:
    """Merge the agent's work.

    Until it starts to land, the merge is dropped if the caller leaves, or if the agent starts
    working or is removed.
    """
    worktree, settings = AgentWorktree.of(agent, env), roster.context.settings.current()
    journal = Journal.of(roster.context.places, worktree.spec.git_dir)
    check_resting(agent, worktree)
    merged = None

    async def try_in_turn() -> None:
        nonlocal merged
        # One at a time, so that each is checked on top of those before it.
        async with lock_for("merging", worktree.spec.git_dir):
            await recovery.clear_way(roster, journal, worktree)
            async with worktree.locked():
                for _ in range(_ATTEMPTS):
                    parts = await BranchMerge.of(worktree, agent, order)
                    attempt = _Attempt(agent, parts, order, journal, settings, on_landing)
                    if merged := await attempt.run(force=force, seen=seen):
                        await mirroring.take_if_possible(worktree)
                        return
        restless = f"The base branch moved during each of {_ATTEMPTS} attempts."
        raise SwarmError(Code.LOCAL_CHANGES, f"{restless} Nothing was merged. Try again later.")

    with roster.context.keep_awake.held():
        await scripts.unless(agent, lambda: agent.ledger.is_busy, try_in_turn)
    if merged is None:
        check_resting(agent, worktree)
        raise went_on(agent.spec.name)
    return merged


def check_resting(agent: Agent, worktree: AgentWorktree) -> None:
    agent.check_exists()
    ledger, name = agent.ledger, agent.spec.name
    if ledger.is_busy:
        doing = ledger.goal.stage if ledger.goal and ledger.is_judged else ledger.phase
        busy = f"{name} has unfinished work ({doing}), so nothing was merged."
        raise SwarmError(Code.AGENT_BUSY, f"{busy} `swarm wait {name}` waits for it.")
    if worktree.record.stage != "ready" and ledger.state == "starting":
        raise SwarmError(Code.AGENT_BUSY, f"The worktree of {name} is being set up.")


def check_complete(agent: Agent, *, force: bool) -> str | None:
    """Refuse work that was cut short, unless forced. Returns what `force` has overridden."""
    name, why = agent.spec.name, completeness.why_incomplete(agent.store, agent.ledger)
    if why and not force:
        half = f"{name} may have left half a change, so nothing was merged. {why}"
        cure = f"Have it finish, or see `swarm diff {name}` and then `swarm merge --force {name}`."
        raise SwarmError(Code.WORK_INCOMPLETE, f"{half}\n{cure}")
    return why


def check_as_seen(agent: Agent, work: Snapshot, seen: str | None) -> None:
    """`seen` is the tree of the diff that the person has read, if they say."""
    if seen not in (None, work.tree):
        changed = (
            f"The files of {agent.spec.name} have changed since that diff, so nothing was done."
        )
        raise SwarmError(Code.WORK_CHANGED, f"{changed} Read its change again.")


def went_on(name: str) -> SwarmError:
    changed = f"{name} went on working during the merge, so nothing was merged."
    return SwarmError(Code.AGENT_BUSY, f"{changed} Merge again.")


class _Attempt:
    def __init__(
        self,
        agent: Agent,
        parts: BranchMerge,
        order: MergeOrder,
        journal: Journal,
        settings: config.Settings,
        on_landing: OnLanding,
    ) -> None:
        self._agent, self._parts, self._order = agent, parts, order
        self._worktree, self._git = parts.worktree, parts.worktree.repository
        self._journal, self._settings, self._on_landing = journal, settings, on_landing

    async def run(self, *, force: bool, seen: str | None) -> Merged | None:
        """Compute, check and land the merge. Returns None if either branch moved meanwhile."""
        parts, branch = self._parts, self._parts.branch
        old, work = await parts.target(), await self._finished_work()
        check_as_seen(self._agent, work, seen)
        incomplete = check_complete(self._agent, force=force)
        if not force:
            await self._check_resolved(work)
        tip = await parts.tip_of(work)
        await parts.check_start(old, tip)
        if (new := await self._result(old, tip, work)) is None:
            await self._check(old, work)
            if self._order.check and await self._has_moved(old, work):
                return None
            await self._record(lambda change: self._note_nothing_left(change, old))
            return Merged(into=branch, commit=None)
        await obstacles.check_way(self._worktree, self._journal, branch, old, new)
        await self._check(new, work)
        size = await diffing.measure(self._git, old, new)

        def record(change: Change) -> None:
            forced = f" It was forced. {incomplete}" if incomplete else ""
            change.notice(f"Merged into {branch} as {new[:10]}.{forced}")
            sizes.record(change, "landed", size)
            self._on_landing(change, new)

        with trio.CancelScope(shield=True):
            if await self._has_moved(old, work):
                return None
            await self._land(work, tip, old, new)
            await self._record(record)
        return Merged(branch, new, size.files_changed, size.insertions, size.deletions)

    def _note_nothing_left(self, change: Change, commit: str) -> None:
        """For work that got there another way, or by a merge whose daemon was killed."""
        if (known := change.ledger.work) and known.status in ("unmerged", "conflicting"):
            sizes.record(change, "landed", known)
            self._on_landing(change, commit)

    async def _record(self, add: Callable[[Change], None]) -> None:
        with contextlib.suppress(SwarmError, OSError):  # The outcome must be reported all the same.
            async with self._agent.change() as change:
                add(change)

    async def _finished_work(self) -> Snapshot:
        check_resting(self._agent, self._worktree)
        await self._parts.check_finished(work := await snapshot.take(self._worktree))
        return work

    async def _check_resolved(self, work: Snapshot) -> None:
        """Refuse the markers of a conflict that a goal gave the agent to resolve."""
        goal, name = self._agent.ledger.goal, self._agent.spec.name
        paths = set(goal.conflict.conflicts) if goal and goal.conflict and work.has_folder else ()
        if paths and (left := await own_branch.with_markers(self._worktree, work, paths)):
            marked = f"{name} has left conflict markers, so nothing was merged:{listing(left)}"
            cure = f"The agent can resolve that: swarm merge --resolve {name}"
            raise SwarmError(Code.MERGE_CONFLICT, f"{marked}\n{cure}")

    async def _result(self, old: str, tip: str, work: Snapshot) -> str | None:
        try:
            return await self._parts.result(old, tip)
        except ConflictError as conflict:
            size, said = await diffing.since_fork(self._worktree, work), conflict.message

            def record(change: Change) -> None:
                change.notice(said)
                sizes.record(change, "conflicting", size)

            await self._record(record)
            raise

    async def _check(self, result: str, work: Snapshot) -> None:
        if (check := self._order.check) is None:
            return
        subfolder = self._agent.spec.subfolder_for(check)
        checked = await checking.check(
            self._worktree, result, check.command, subfolder, self._settings, [self._agent]
        )
        if failure := checked.failure:
            raise SwarmError(failure.code, failure.detail)
        now = await self._finished_work()
        if (now.head, now.tree) != (work.head, work.tree):
            raise went_on(self._agent.spec.name)

    async def _has_moved(self, old: str, work: Snapshot) -> bool:
        if work.has_folder and await self._worktree.inside.resolve("HEAD") != work.head:
            return True
        return await self._git.resolve(self._parts.ref) != old

    async def _land(self, work: Snapshot, tip: str, old: str, new: str) -> None:
        """Move the agent's branch to `tip`, and then the base branch from `old` to `new`.

        In the other order, a kill between the two would leave the agent's work both merged and
        uncommitted, and the next merge would conflict with it.
        """
        worktree, before, branch = self._worktree, self._worktree.record, self._parts.branch
        holder = await obstacles.check_way(worktree, self._journal, branch, old, new)
        await self._parts.note_landing(old, tip, new)
        is_moved = False
        try:
            move = await Move.begin(worktree, self._journal, branch, holder, old, new)
            try:
                check_resting(self._agent, worktree)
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
                await worktree.note(
                    merged_into=before.merged_into, described_turns=before.described_turns
                )
            raise
