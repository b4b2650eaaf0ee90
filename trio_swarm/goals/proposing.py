"""The landing that pushes the candidate and opens a pull request, once.

Each part first looks at what is there, so the whole can be taken again after a crash or an outage.
A commit is noted as ours before it is pushed, and a push replaces only the very commit that was
seen there. So a commit of somebody else's is known for that, and is never pushed over.
"""

import itertools
from datetime import timedelta

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, launch_environment
from trio_swarm.agents.core.goal import Candidate, Setback
from trio_swarm.github import destination, pull_requests
from trio_swarm.github.destination import GitHubRepository
from trio_swarm.github.gh import RateLimitError
from trio_swarm.github.pull_requests import PullRequest
from trio_swarm.goals import attempts, remote_checks, request_text, results, stages
from trio_swarm.goals.step import GoalStep
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock
from trio_swarm.worktrees import history, own_branch, remotes
from trio_swarm.worktrees.worktree import AgentWorktree, Proposal, lock_for

_REMEMBERED_PUSHES = 20
_LONGEST_PAUSE = 300
# An outage that has lasted for this many tries is one that a person should hear of.
_QUIET_TRIES = 5
_WAITED_OUT = (Code.NETWORK_UNAVAILABLE, Code.CREDENTIAL_REQUIRED, Code.RATE_LIMITED)


async def check_possible(agent: Agent) -> None:
    worktree = AgentWorktree.of(agent)
    if (branch := await worktree.target()) is None:
        nowhere = f"{agent.spec.name} began on no branch, so a pull request has no base."
        raise SwarmError(Code.BASE_NOT_FOUND, nowhere)
    await destination.check(worktree.repository, worktree.spec.git_dir, branch)


async def take(step: GoalStep) -> None:
    failures = 0
    while step.is_current:
        try:
            await launch_environment.renew(step.agent, step.roster.context)
            worktree = AgentWorktree.of(step.agent)
            branch = (await step.branch_merge(worktree)).branch
            to = await destination.find(worktree.repository, branch)
            if request := await _open(step, to, branch):
                await remote_checks.follow(step, to, branch, request.number)
            return
        except SwarmError as error:
            if error.code not in _WAITED_OUT:
                raise
            failures += 1
            await _wait_out(step, error, failures)


async def _wait_out(step: GoalStep, error: SwarmError, failures: int) -> None:
    pause = clock.backoff(failures, step.settings.pull_requests.look_every, _LONGEST_PAUSE)
    until = clock.now() + timedelta(seconds=pause)
    until = max(until, error.until) if isinstance(error, RateLimitError) else until
    is_passing = error.code == Code.NETWORK_UNAVAILABLE and failures < _QUIET_TRIES
    is_timed = is_passing or error.code == Code.RATE_LIMITED
    await step.report(
        results.Obstructed(Reason(error.code, error.message, until if is_timed else None))
    )
    await trio.sleep(max((until - clock.now()).total_seconds(), 0))


async def _open(step: GoalStep, to: GitHubRepository, branch: str) -> PullRequest | None:
    """Return the request with the candidate pushed to it, unless the step has had its result."""
    agent, candidate = step.agent, step.goal.candidate
    assert candidate is not None
    async with (worktree := AgentWorktree.of(agent)).locked():
        ref = await remotes.fetch(worktree.repository, worktree.spec.git_dir, to.remote, branch)
        await worktree.note(remote_base=ref)
        base = await worktree.repository.text("rev-parse", ref)
        request = await _known_request(worktree, to)
        if request and request.merged_at and not await _has_all(worktree, request, base, candidate):
            # Later work gets a request of its own, on top of what became of the first.
            await worktree.note(proposal=None, merged_turns=worktree.record.described_turns)
            await step.report(results.Outdated())
            return None
        if request is None or request.state == "open":
            proposal = worktree.record.proposal
            is_pushed = proposal is not None and proposal.ours[-1:] == (candidate.tip,)
            if not (is_pushed or await _is_fit_to_push(step, worktree, branch, base)):
                return None
            if request is None:
                await _claim(step)
            head = (await _push(step, worktree, to, base)).branch
        if request is None:
            text = await request_text.write(step, worktree, base, candidate.tip)
            draft = bool(step.goal.order and step.goal.order.draft)
        with trio.CancelScope(shield=True):  # Or a request could be opened, and never be told of.
            request = request or await pull_requests.create(to, head, branch, *text, draft=draft)
            await _record(step, worktree, request)
    return request


async def _known_request(worktree: AgentWorktree, to: GitHubRepository) -> PullRequest | None:
    if (proposal := worktree.record.proposal) is None:
        return None
    if proposal.number is not None:
        return await pull_requests.read(to, proposal.number)
    return await pull_requests.find(to, proposal.branch, proposal.ours)


async def _has_all(
    worktree: AgentWorktree, merged: PullRequest, base: str, work: Candidate
) -> bool:
    is_in_it = await worktree.repository.is_ancestor(work.tip, merged.head.sha)
    return is_in_it or await history.has_content(worktree, base, work.tip)


async def _is_fit_to_push(step: GoalStep, worktree: AgentWorktree, branch: str, base: str) -> bool:
    """If it is not, the step's result is reported."""
    assert step.goal.candidate is not None
    git, tip, name = worktree.repository, step.goal.candidate.tip, step.agent.spec.name
    shared = (await git.run("merge-base", tip, f"refs/heads/{branch}", ok=None)).text
    if shared and not await git.is_ancestor(shared, base):
        cure = f"Push {branch}, and then run `swarm retry {name}`."
        yours = f"{name} has commits of your {branch} that are not pushed, and would publish them."
        raise SwarmError(Code.LOCAL_CHANGES, f"{yours} {cure}")
    merged = await history.merge(worktree, base, tip)
    if merged.conflicts is not None:  # GitHub would run no workflow for it.
        why = Reason(
            Code.MERGE_CONFLICT, f"{name} conflicts with {branch}:{listing(merged.conflicts)}"
        )
        setback = Setback("merge", why, conflicts=tuple(merged.conflicts))
        await step.report(results.LandingRefused(setback))
        return False
    if merged.tree == await git.resolve(base, "tree"):
        raise SwarmError(Code.NO_CHANGES, f"{name} has no change that {branch} lacks.")
    return True


async def _claim(step: GoalStep) -> None:
    """Wait until no other attempt at the task is opening a request, and store that this one is."""
    while True:
        async with lock_for("opening", min(step.agent.spec.attempts, default=step.agent.id)):
            if attempts.may_land(step.roster, step.agent) and await step.report(results.Opening()):
                return
        await trio.sleep(1)


async def _push(
    step: GoalStep, worktree: AgentWorktree, to: GitHubRepository, base: str
) -> Proposal:
    assert step.goal.candidate is not None
    git, tip = worktree.repository, step.goal.candidate.tip
    await own_branch.adopt(worktree, step.goal.candidate.head, tip)
    proposal = worktree.record.proposal or await _new_proposal(worktree, to, tip, base)
    while (there := await remotes.tip_of(git, proposal.remote, proposal.branch)) != tip:
        theirs = proposal.theirs if there in (None, *proposal.ours) else there
        if theirs and not await git.is_ancestor(theirs, tip):
            raise remote_checks.branch_moved(step, proposal)
        ours = (*proposal.ours, tip)[-_REMEMBERED_PUSHES:]
        proposal = replace(proposal, ours=ours, theirs=theirs, base_commit=base)
        await worktree.note(proposal=proposal, described_turns=step.agent.ledger.turns)
        if await remotes.push(git, proposal.remote, proposal.branch, tip, there):
            return proposal
    if tip not in proposal.ours:  # The agent has taken in another's commit, and added nothing.
        proposal = replace(proposal, theirs=tip, base_commit=base)
    await worktree.note(proposal=proposal)
    return proposal


async def _new_proposal(
    worktree: AgentWorktree, to: GitHubRepository, tip: str, base: str
) -> Proposal:
    """Choose a branch that is free, or to which the agent itself has pushed some of this work."""
    git, own = worktree.repository, worktree.spec.branch
    for branch in itertools.chain([own], (f"{own}-{count}" for count in itertools.count(2))):
        if (there := await remotes.tip_of(git, to.push_remote, branch)) is None:
            break
        is_known = worktree.record.merged_turns or await git.is_ancestor(there, worktree.spec.start)
        if await git.is_ancestor(there, tip) and not (
            is_known or await git.is_ancestor(there, base)
        ):
            break
    return Proposal(remote=to.push_remote, branch=branch)


async def _record(step: GoalStep, worktree: AgentWorktree, request: PullRequest) -> None:
    if (proposal := worktree.record.proposal) and proposal.number != request.number:
        await worktree.note(proposal=replace(proposal, number=request.number))
    async with step.agent.change() as change:
        is_open = request.state == "open"
        stages.record_pull_request(change, step.goal.step, request.html_url, is_open=is_open)
