"""Following the checks of a pull request to their end, and judging whose fault a failure is."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import trio

from trio_swarm.agents.core.goal import Setback
from trio_swarm.github import checks, pull_requests
from trio_swarm.github.checks import CheckResult, RemoteCheck
from trio_swarm.github.destination import GitHubRepository
from trio_swarm.github.pull_requests import PullRequest
from trio_swarm.goals import results
from trio_swarm.goals.step import GoalStep
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason
from trio_swarm.worktrees import remotes, snapshot
from trio_swarm.worktrees.worktree import AgentWorktree, Proposal

# A look takes four of the 5,000 requests that a person may make in an hour. So the looks get rarer,
# until twenty pull requests use half of those.
_SLOWER, _SLOWEST = 1.3, 12
_MOST_LOGS = 5


class _Base(NamedTuple):
    branch: str
    commit: str


async def follow(step: GoalStep, to: GitHubRepository, branch: str, number: int) -> None:
    """Return when the step has its result, or the request is no longer open."""
    began, pause = trio.current_time(), 1.0
    # One commit throughout, since a busy branch would always have a newer one still being checked.
    base = await (await step.branch_merge(AgentWorktree.of(step.agent))).target()
    while (request := await pull_requests.read(to, number)).state == "open":
        settings = step.settings.pull_requests
        left = began + settings.checks_appear_within - trio.current_time()
        result = await _judge(step, to, _Base(branch, base), request, may_be_more=left > 0)
        await step.report(result)
        if not isinstance(result, results.Obstructed):
            return
        await trio.sleep(min(pause * settings.look_every, left if left > 0 else math.inf))
        pause = min(pause * _SLOWER, _SLOWEST)


def branch_moved(step: GoalStep, proposal: Proposal) -> SwarmError:
    name, pull = step.agent.spec.name, f"git pull --no-rebase {proposal.remote} {proposal.branch}"
    moved = f"Somebody else has pushed to {proposal.branch}, so {name} has left it alone."
    cure = f"To go on, run `{pull}` in `swarm path {name}`, and then `swarm retry {name}`."
    return SwarmError(Code.BRANCH_MOVED, f"{moved}\n{cure}")


async def _judge(
    step: GoalStep, to: GitHubRepository, target: _Base, request: PullRequest, *, may_be_more: bool
) -> results.Result:
    """`Obstructed` means that there is no verdict yet."""
    worktree, candidate = AgentWorktree.of(step.agent), step.goal.candidate
    assert candidate is not None
    proposal = worktree.record.proposal
    assert proposal is not None
    if request.head.sha != candidate.tip:  # GitHub takes a moment to show a push.
        if await remotes.tip_of(worktree.repository, proposal.remote, proposal.branch) not in (
            None,
            candidate.tip,
        ):
            raise branch_moved(step, proposal)
        return results.Obstructed(None)
    found = await checks.of_commit(to, candidate.tip)
    if _names(found, "running") and not _names(found, "held"):
        return results.Obstructed(None)
    if failed := [check for check in found if check.result == "failed"]:
        return await _blame(step, worktree, to, target, failed)
    if stalled := _names(found, "stalled") | _names(found, "held"):
        why = f"These checks were cancelled, or wait to be approved: {_joined(stalled)}."
        return results.Obstructed(Reason(Code.CHECK_FAILED, f"{why} See {request.html_url}"))
    return results.Obstructed(None) if may_be_more else results.Proposed()


async def _blame(
    step: GoalStep,
    worktree: AgentWorktree,
    to: GitHubRepository,
    target: _Base,
    failed: list[RemoteCheck],
) -> results.Result:
    assert step.goal.candidate is not None
    proposal = worktree.record.proposal
    assert proposal is not None
    git, names = worktree.repository, _names(failed, "failed")
    branch, base = target
    on_base = await checks.of_commit(to, base)
    if names & _names(on_base, "running"):
        return results.Obstructed(None)
    if not (own := [it for it in failed if it.name not in _names(on_base, "failed")]):
        cure = (
            f"This cost no try. Once {branch} is mended, run `swarm retry {step.agent.spec.name}`."
        )
        why = f"These checks fail on {branch} too: {_joined(names)}. {cure}"
        return results.GaveUp(Reason(Code.CHECK_FAILED, why))
    then = proposal.base_commit
    has_moved = then != base and not await git.is_ancestor(base, step.goal.candidate.tip)
    failed_then = (
        _names(await checks.of_commit(to, then), "failed") if then and has_moved else set()
    )
    if _names(own, "failed") <= failed_then:
        return results.Outdated()
    logs = [f"{it.name}:\n{await checks.log_of(to, it)}" for it in own[:_MOST_LOGS]]
    said = f"These checks of its pull request failed: {_joined(_names(own, 'failed'))}."
    why_own = Reason(Code.CHECK_FAILED, "\n\n".join([said, *logs]))
    async with worktree.locked():
        files = (await snapshot.take(worktree)).digest
    return results.SetBack(Setback("check", why_own, files, is_remote=True))


def _names(found: Iterable[RemoteCheck], result: CheckResult) -> set[str]:
    return {check.name for check in found if check.result == result}


def _joined(names: set[str]) -> str:
    return ", ".join(sorted(names))
