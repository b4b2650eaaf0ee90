"""The landing queue of one repository.

The queue is not stored by itself: it is the agents whose goal is at the stage `landing`, oldest
first. A round merges them one on top of another as commits that no branch has, checks the results
as `bisection` says, and moves the base once, to the last result that passed. Before that move each
of its agents stores it, so after a crash the branch shows whether their work landed.
"""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import trio

from trio_swarm.agents import Roster, launch_environment
from trio_swarm.agents.core.goal import BranchMove, Candidate, Setback
from trio_swarm.goals import attempts, results
from trio_swarm.goals import checking as own_checking
from trio_swarm.goals.bisection import Bisection
from trio_swarm.goals.step import GoalStep
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock, troubles
from trio_swarm.worktrees import (
    checking,
    diffing,
    fast_forward,
    obstacles,
    own_branch,
    recovery,
)
from trio_swarm.worktrees.branch_merge import BranchMerge, ConflictError
from trio_swarm.worktrees.journal import Journal
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for

# A round begins once nobody has joined for a moment, so that a burst is checked together.
QUIET_SECONDS, GATHER_SECONDS = 1, 15
_LONGEST_PAUSE = 10
# A person can mend these and lose nothing by the wait. Any other error ends the goal.
_WAITED_OUT = (Code.LOCAL_CHANGES, Code.GIT_FAILED, Code.DISK_FULL, Code.SYSTEM_ERROR)


class LandingQueue:
    def __init__(self, roster: Roster, git_dir: str) -> None:
        self._roster, self._git_dir = roster, git_dir
        self._journal = Journal.of(roster.context.places, git_dir)
        self._waiting: list[GoalStep] = []
        self._joined = trio.Event()
        self._round: Round | None = None
        self._passed: set[object] = set()

    def join(self, step: GoalStep) -> None:
        self._waiting = sorted([*self._waiting, step], key=lambda it: it.goal.stepped_at)
        self._joined.set()

    def leave(self, step: GoalStep) -> None:
        self._waiting.remove(step)
        if self._round:
            self._round.drop(step)

    async def run(self) -> None:
        """Land what is waiting, and return when nothing is."""
        stalls = 0
        while self._waiting:
            await self._gather()
            before = list(self._waiting)
            async with lock_for("merging", self._git_dir):
                self._round = Round(self._roster, self._journal, self._passed)
                # The first decides the branch and the check, so one that is stuck goes last.
                current = [step for step in self._waiting if step.is_current]
                await self._round.run(sorted(current, key=_is_obstructed))
                self._round = None
            stalls = stalls + 1 if all(step.is_current for step in before) else 0
            with trio.move_on_after(clock.backoff(stalls, 0.5, _LONGEST_PAUSE) if stalls else 0):
                await self._joined.wait()

    async def _gather(self) -> None:
        with trio.move_on_after(GATHER_SECONDS):
            while self._joined.is_set():
                self._joined = trio.Event()
                await trio.sleep(QUIET_SECONDS)


@dataclass(frozen=True)
class Stacked:
    """One agent's work, merged on top of the base and of those before it in the round."""

    step: GoalStep
    parts: BranchMerge
    candidate: Candidate
    onto: str
    result: str


class Round:
    def __init__(self, roster: Roster, journal: Journal, passed: set[object]) -> None:
        """`passed` has the latest result that passed, which may yet be waiting to land."""
        self._roster, self._journal, self._passed = roster, journal, passed
        self._stack: list[Stacked] = []
        self._until_landing = trio.CancelScope()

    def drop(self, step: GoalStep) -> None:
        """Give the round up if it has this agent's work, unless that is landing already."""
        if any(stacked.step is step for stacked in self._stack):
            self._until_landing.cancel()

    async def run(self, waiting: list[GoalStep]) -> None:
        passes, blamed = 0, None
        with self._until_landing:
            for step in waiting:
                async with self._answering_for([step]):
                    await self._add(step)
            async with self._answering_for([stacked.step for stacked in self._stack[:1]]):
                passes, blamed = await self._bisect()
        has_landed = not passes
        async with self._answering_for([stacked.step for stacked in self._stack[:passes]]):
            with trio.CancelScope(shield=True):
                has_landed = has_landed or await self._land(self._stack[:passes])
        if blamed and has_landed:  # It is to blame only on top of those.
            async with self._answering_for([self._stack[passes].step]):
                await self._refuse(self._stack[passes], blamed)

    @contextlib.asynccontextmanager
    async def _answering_for(self, steps: list[GoalStep]) -> AsyncIterator[None]:
        """Make an error in the block these goals' reason for waiting, or for failing."""
        try:
            yield
        except Exception as error:
            places = self._roster.context.places
            known = error if isinstance(error, SwarmError) else None
            cause = troubles.diagnose(error, self._journal.folder, places.log, known)
            why = Reason(cause.code, cause.message.replace("then merge again", "and it goes on"))
            for step in steps:
                goal = step.agent.ledger.goal
                may_have_landed = goal and goal.move and why.code != Code.NOT_A_REPOSITORY
                must_wait = why.code in _WAITED_OUT or may_have_landed
                with contextlib.suppress(SwarmError, OSError):
                    await step.report(results.Obstructed(why) if must_wait else results.GaveUp(why))

    async def _add(self, step: GoalStep) -> None:
        """Put an agent's work on the stack, unless it has to wait for a later round."""
        worktree, candidate = AgentWorktree.of(step.agent), step.goal.candidate
        assert candidate is not None
        parts = await step.branch_merge(worktree)
        await recovery.clear_way(self._roster, self._journal, worktree)
        if not await _settle_move(step, worktree) or not self._fits(step, parts):
            return
        has_rival = any(it.step.agent.id in step.agent.spec.attempts for it in self._stack)
        if has_rival or not attempts.may_land(self._roster, step.agent):
            return
        base = self._stack[0].onto if self._stack else await parts.target()
        onto = self._stack[-1].result if self._stack else base
        await parts.check_start(base, candidate.tip)
        try:
            result = await parts.result(onto, candidate.tip) or onto
        except ConflictError as conflict:
            if not self._stack:  # Otherwise it may be only with work that turns out not to land.
                why = Reason(conflict.code, conflict.message)
                setback = Setback("merge", why, conflicts=conflict.paths)
                await step.report(results.LandingRefused(setback))
            return
        await obstacles.check_way(worktree, self._journal, parts.branch, base, result)
        goal = step.agent.ledger.goal
        if goal and goal.reason and goal.reason.code == Code.LOCAL_CHANGES:
            await step.report(results.Obstructed(None))
        if step.is_current:
            self._stack.append(Stacked(step, parts, candidate, onto, result))

    def _fits(self, step: GoalStep, parts: BranchMerge) -> bool:
        """Whether one run of a check can speak for it and for those on the stack."""
        return all(_kind(step, parts) == _kind(it.step, it.parts) for it in self._stack[:1])

    async def _bisect(self) -> tuple[int, checking.Checked | None]:
        """Return how many of the stack pass together, and how the next one failed."""
        search, failure = Bisection(len(self._stack)), None
        while (count := search.next) is not None:
            checked = await self._check(self._stack[:count])
            failure = checked or failure
            search = search.after(count, passed=checked is None)
        return search.passes, failure

    async def _check(self, stack: list[Stacked]) -> checking.Checked | None:
        """Check the top of the stack. Returns the failure, if any."""
        step, parts, result = stack[0].step, stack[0].parts, stack[-1].result
        if (check := step.goal.check) is None:
            return None
        key = _kind(step, parts), await parts.worktree.repository.resolve(result, "tree")
        if key in self._passed:
            return None
        await launch_environment.renew(step.agent, self._roster.context)
        agents, subfolder = [it.step.agent for it in stack], step.agent.spec.subfolder_for(check)
        async with (worktree := AgentWorktree.of(step.agent)).locked():
            checked = await checking.check(
                worktree, result, check.command, subfolder, step.settings, agents
            )
        await own_checking.outwait_shutdown(checked.result)
        if checked.failure:
            return checked
        self._passed.clear()
        self._passed.add(key)
        return None

    async def _refuse(self, stacked: Stacked, checked: checking.Checked) -> None:
        git, why = stacked.parts.worktree.repository, checked.failure
        assert why is not None
        changed = await diffing.paths(git, stacked.onto, stacked.result)
        if lacking := own_checking.why_not_run(checked.result, changed):
            fresh = "A merged result is checked in a new checkout, which has only the setup."
            await stacked.step.report(
                results.GaveUp(Reason(why.code, f"{lacking.detail}\n{fresh}"))
            )
        else:
            await stacked.step.report(results.LandingRefused(Setback("merge", why)))

    async def _land(self, stack: list[Stacked]) -> bool:
        """Move the base to the top of the stack. Returns False if that no longer applies."""
        parts, old, new = stack[0].parts, stack[0].onto, stack[-1].result
        worktree, git = parts.worktree, parts.worktree.repository
        if await git.resolve(parts.ref) != old:
            return False
        times = await fast_forward.times_at(git, parts.ref, new)
        try:
            for stacked in stack:
                move = BranchMove(parts.branch, new, stacked.result, times)
                if not await stacked.step.report(results.Moving(move)):
                    return False
            for stacked in stack:
                # First, or a crash would leave its work both landed and uncommitted.
                async with stacked.parts.worktree.locked():
                    tip = stacked.candidate.tip
                    await stacked.parts.note_landing(stacked.onto, tip, stacked.result)
                    await own_branch.adopt(stacked.parts.worktree, stacked.candidate.head, tip)
            if await git.resolve(parts.ref) != old:
                return False
            if new != old:
                await self._move(worktree, parts.branch, old, new)
            for stacked in stack:
                await _record_landing(stacked.step, parts.branch, stacked.result)
        finally:
            # A git that still runs is waited for, and until then the moves stay stored.
            with contextlib.suppress(SwarmError, OSError):
                await recovery.clear_way(self._roster, self._journal, worktree)
                for stacked in stack:
                    await _settle_move(stacked.step, worktree)
        return True

    async def _move(self, worktree: AgentWorktree, branch: str, old: str, new: str) -> None:
        holder = await obstacles.check_way(worktree, self._journal, branch, old, new)
        move = await fast_forward.Move.begin(worktree, self._journal, branch, holder, old, new)
        try:
            await move.run()
        finally:
            await move.end()


def _is_obstructed(step: GoalStep) -> bool:
    return (goal := step.agent.ledger.goal) is not None and goal.reason is not None


def _kind(step: GoalStep, parts: BranchMerge) -> tuple[object, ...]:
    check = step.goal.check
    where = check and (
        check.command,
        step.agent.spec.subfolder_for(check),
        parts.worktree.spec.repository,
    )
    return parts.branch, where, step.agent.spec.sandbox


async def _settle_move(step: GoalStep, worktree: AgentWorktree) -> bool:
    """Find out what became of a stored move. Returns whether the work is still to be landed."""
    goal = step.agent.ledger.goal
    if step.is_current and goal and (move := goal.move):
        git, ref = worktree.repository, f"refs/heads/{move.branch}"
        if await fast_forward.has_landed(git, ref, move.to, move.times_there):
            await _record_landing(step, move.branch, move.commit)
        else:
            await step.report(results.Moving(None))
    return step.is_current


async def _record_landing(step: GoalStep, branch: str, commit: str) -> None:
    await step.report_landing(commit, f"Merged into {branch} as {commit[:10]}.")
