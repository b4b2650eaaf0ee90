"""The parts of merging one agent's work that change no branch.

A person's `merge` and the landing queue both go through these, so they refuse the same things and
make the same commits.
"""

import shlex
from collections.abc import Sequence

from trio_swarm.agents import Agent
from trio_swarm.agents.core.goal import MergeOrder
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.worktrees import history, messages, submodules
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree, Squash

_SQUASHES_KEPT = 20


class ConflictError(SwarmError):
    def __init__(self, message: str, paths: Sequence[str]) -> None:
        super().__init__(Code.MERGE_CONFLICT, message)
        self.paths = tuple(paths)


class BranchMerge:
    def __init__(
        self, worktree: AgentWorktree, agent: Agent, order: MergeOrder, branch: str, *, sign: bool
    ) -> None:
        self.worktree, self.branch, self.sign = worktree, branch, sign
        remote = worktree.record.remote_base if order.land == "pr" else None
        self.ref = remote or f"refs/heads/{branch}"
        self._git, self._order = worktree.repository, order
        self._agent, self._name = agent, agent.spec.name

    @classmethod
    async def of(cls, worktree: AgentWorktree, agent: Agent, order: MergeOrder) -> "BranchMerge":
        worktree.check_whole(agent.spec.name)
        branch = order.into or await worktree.target() or ""
        asked = ("config", "--type=bool", "commit.gpgSign")
        signing = await worktree.repository.run(*asked, ok=(0, 1))
        return cls(worktree, agent, order, branch, sign=signing.text == "true")

    async def target(self) -> str:
        """Return the commit that the base branch is at."""
        cure = f"Name one: swarm merge --into BRANCH {self._name}"
        if not self.branch:
            raise SwarmError(Code.BASE_NOT_FOUND, f"{self._name} began on no local branch. {cure}")
        if self.branch == self.worktree.spec.branch:
            own = f"{self.branch} is the branch of {self._name} itself, and goes when it does."
            raise SwarmError(Code.INVALID_PARAMS, f"{own} Choose another with --into.")
        found = await self._git.run("show-ref", "--verify", "--hash", self.ref, ok=None)
        if found.status:
            raise SwarmError(Code.BASE_NOT_FOUND, f"There is no branch {self.branch!r}. {cure}")
        return found.text

    async def check_finished(self, work: Snapshot) -> None:
        """Refuse a worktree that holds something which no merge could carry."""
        worktree, where = self.worktree, f"The worktree of {self._name}"
        if work.operation or work.unresolved:
            doing = f"{where} is in the middle of {work.operation or 'a conflict'}."
            cure = "Have it finished or aborted, then merge again."
            raise SwarmError(Code.MERGE_CONFLICT, f"{doing}{listing(work.unresolved)}\n{cure}")
        if stranded := await submodules.with_own_work(worktree, work):
            inner = f"{where} has repositories inside it, with work that no merge can carry:"
            cure = "Commit and push a submodule's work. Ignore or move any other repository."
            raise SwarmError(Code.LOCAL_CHANGES, f"{inner}{listing(stranded)}\n{cure}")
        if work.refused:
            odd = f"{where} has files whose names git refuses, so no merge can carry them:"
            cure = "Have them renamed or deleted, then merge again."
            raise SwarmError(Code.LOCAL_CHANGES, f"{odd}{listing(work.refused)}\n{cure}")
        own = await worktree.listed(worktree.spec.path)
        if own and own.branch == self.branch:
            cure = "Choose another with --into, or switch it back."
            raise SwarmError(Code.LOCAL_CHANGES, f"{where} is itself on {self.branch}. {cure}")

    async def tip_of(self, work: Snapshot) -> str:
        """Return a commit with all of the work, which may be a new one that no branch has."""
        return await history.tip_of(self._git, work, await self._message(work), sign=self.sign)

    async def check_start(self, old: str, tip: str) -> None:
        """Refuse a merge that would bring back a commit that the person amended or reset away."""
        spec, branch, name = self.worktree.spec, self.branch, self._name
        if self._order.into or spec.is_from_upstream or not spec.base_branch:
            return
        if await history.has_content(self.worktree, old, spec.start):
            return
        if await self._git.is_ancestor(spec.start, tip):
            gone = f"{branch} no longer has {spec.start[:10]}, where {name} began."
            rebase = shlex.join(["git", "rebase", "--onto", branch, spec.start[:10]])
            anyway = shlex.join(["swarm", "merge", "--into", branch, name])
            cure = f"Have the agent commit and run `{rebase}`, or merge anyway with `{anyway}`."
            raise SwarmError(Code.MERGE_CONFLICT, f"{gone} Merging would bring that back.\n{cure}")

    async def result(self, old: str, tip: str) -> str | None:
        """Make the commit that the base branch will move to. None if it has all the work."""
        git, merged = self._git, await history.merge(self.worktree, old, tip)
        if merged.conflicts is not None:
            clash = f"{self._name} conflicts with {self.branch}, so nothing was merged:"
            cure = f"The agent can resolve that: swarm merge --resolve {self._name}"
            message = f"{clash}{listing(merged.conflicts)}\n{cure}"
            raise ConflictError(message, merged.conflicts)
        if merged.tree == await git.resolve(old, "tree"):
            return None
        if self._order.squash:
            message = await self._message(Snapshot(old, merged.tree))
            return await history.commit(git, merged.tree, [old], message, sign=self.sign)
        if await git.is_ancestor(old, tip):
            return tip
        after = self.worktree.record.described_turns
        about = await messages.subject(self._agent, self.worktree, old, merged.tree, after)
        message = self._order.message or f"Merge {self.worktree.spec.branch}\n\n{about}"
        return await history.commit(git, merged.tree, [old, tip], message, sign=self.sign)

    async def note_landing(self, old: str, tip: str, new: str) -> None:
        """Record where the work is about to go, since history will not show a squash."""
        squashes = self.worktree.record.squashes
        if self._order.squash:
            unaided = await history.merge(self.worktree, old, tip, drivers=False)
            squashes += (Squash(tip, new, is_whole=unaided.conflicts is None),)
        await self.worktree.note(
            merged_into=self.branch,
            squashes=squashes[-_SQUASHES_KEPT:],
            described_turns=self._agent.ledger.turns,
        )

    async def _message(self, work: Snapshot) -> str:
        is_a_fix = self._order.land == "pr" and self.worktree.record.proposal is not None
        given = None if is_a_fix else self._order.message
        return given or await messages.for_work(self._agent, self.worktree, work)
