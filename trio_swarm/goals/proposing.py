"""The landing that pushes the candidate and opens a pull request, once.

Each part first looks at what is there, so the whole can be taken again after a crash or an outage.
A commit is noted as ours before it is pushed, and a push replaces only the very commit that was
seen there. So a commit of somebody else's is known for that, and is never pushed over.
"""

import itertools
import math
from datetime import timedelta

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, launch_environment
from trio_swarm.agents.core.goal import Setback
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
from trio_swarm.worktrees.worktree import AgentWorktree, Proposal, Squash, lock_for, read_record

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
    failures, failed_at = 0, -math.inf
    while step.is_current:
        try:
            await launch_environment.renew(step.agent, step.roster.context)
            worktree = AgentWorktree.of(step.agent)
            branch = (await step.branch_merge(worktree)).branch
            to = await destination.find(worktree.repository, branch)
            if request := await _open(step, to, branch):
                await remote_checks.follow(step, to, branch, request.number)
        except SwarmError as error:
            if error.code not in _WAITED_OUT:
                raise
            is_same_outage = trio.current_time() - failed_at < 2 * _LONGEST_PAUSE
            failures, failed_at = failures + 1 if is_same_outage else 1, trio.current_time()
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
        if request and request.state != "open":
            await _after_closing(step, worktree, to, request, base)
            return None
        if not await _is_fit_to_push(step, worktree, to, branch, base):
            return None
        if request is None:
            await _claim(step, to)
        head = (await _push(step, worktree, to, base)).branch
        if request:
            with trio.CancelScope(shield=True):
                await _record(step, worktree, request)
            return request
        text = await request_text.write(step, worktree, base, candidate.tip)
        draft = bool(step.goal.order and step.goal.order.draft)
        with trio.CancelScope(shield=True):  # Or a request could be opened, and never be told of.
            request = await pull_requests.create(to, head, branch, *text, draft=draft)
            await _record(step, worktree, request)
    return request


async def _known_request(worktree: AgentWorktree, to: GitHubRepository) -> PullRequest | None:
    if (proposal := worktree.record.proposal) is None:
        return None
    if proposal.number is not None:
        return await pull_requests.read(to, proposal.number)
    return await pull_requests.find(to, proposal.branch, proposal.ours)


async def _after_closing(
    step: GoalStep, worktree: AgentWorktree, to: GitHubRepository, request: PullRequest, base: str
) -> None:
    """The work has landed only if the request had all of it when it was merged."""
    candidate, proposal, record = step.goal.candidate, worktree.record.proposal, worktree.record
    assert candidate is not None
    assert proposal is not None
    await _record(step, worktree, request)
    if not request.merged_at:
        cure = f"If you open it again, `swarm retry {step.agent.spec.name}` follows it."
        raise SwarmError(Code.PULL_REQUEST_CLOSED, f"{request.html_url} has been closed. {cure}")
    commit = request.merge_commit_sha or request.head.sha
    merged = {request.head.sha, *await pull_requests.commits_of(to, request.number)}
    for pushed in [it for it in proposal.ours if it in merged][-1:]:
        if (squash := Squash(pushed, commit)) not in record.squashes:
            await worktree.note(squashes=(*record.squashes, squash))

    if candidate.tip in merged or await history.has_content(worktree, base, candidate.tip):
        await step.report_landing(commit, f"{request.html_url} has been merged.")
    else:  # The rest gets a request of its own, on top of what became of the first.
        await worktree.note(proposal=None, merged_turns=record.described_turns)
        await step.report(results.Outdated())


async def _is_fit_to_push(
    step: GoalStep, worktree: AgentWorktree, to: GitHubRepository, branch: str, base: str
) -> bool:
    """If it is not, the step's result is reported."""
    assert step.goal.candidate is not None
    git, tip, name = worktree.repository, step.goal.candidate.tip, step.agent.spec.name
    published = "--not", f"--remotes={to.remote}", f"--remotes={to.push_remote}"
    for start in worktree.spec.persons_starts:
        shared = (await git.run("merge-base", tip, start, ok=None)).text
        if shared and await git.text("rev-list", "--max-count=1", shared, *published):
            yours = f"{name} has commits of yours that are not pushed, up to {shared[:10]}."
            cure = f"Push them, or have it rebase onto {to.remote}/{branch} without them."
            raise SwarmError(
                Code.LOCAL_CHANGES, f"{yours} A pull request would publish them. {cure}"
            )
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


async def _claim(step: GoalStep, to: GitHubRepository) -> None:
    """Wait until no other attempt at the task is opening a request, and store that this one is."""
    while True:
        async with lock_for("opening", min(step.agent.spec.attempts, default=step.agent.id)):
            for other in attempts.others(step.roster, step.agent):
                await _find_unrecorded(other, to)
            if attempts.may_land(step.roster, step.agent) and await step.report(results.Opening()):
                return
        await trio.sleep(1)


async def _find_unrecorded(agent: Agent, to: GitHubRepository) -> None:
    """Its request may have been opened just before a crash, and its goal have moved on since."""
    goal, record = agent.ledger.goal, read_record(agent.store.folder)
    is_in_doubt = goal and not (goal.has_won or goal.is_opening)
    proposal = record.proposal if record and is_in_doubt else None
    if proposal and (found := await pull_requests.find(to, proposal.branch, proposal.ours)):
        async with agent.change() as change:
            stages.record_pull_request(change, found.html_url, is_pushed=False)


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
        is_pushed = request.state == "open" and step.is_current
        stages.record_pull_request(change, request.html_url, is_pushed=is_pushed)
