"""The step that checks an agent's work, in the agent's own folder.

For a worktree it also makes the candidate: a commit with the files as they passed. The review and
the landing use only that commit, whatever becomes of the worktree afterwards.
"""

import signal
from collections.abc import Sequence

import trio

from trio_swarm.agents import launch_environment, launch_plan, sandboxing
from trio_swarm.agents.core import lifecycle
from trio_swarm.agents.core.description import awaited
from trio_swarm.agents.core.goal import Candidate, Check, Setback
from trio_swarm.goals import fingerprint, results, trust
from trio_swarm.goals.step import GoalStep
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.system import git
from trio_swarm.worktrees import (
    checking,
    diffing,
    history,
    hooks,
    own_branch,
    scripts,
    setup_output,
    sizes,
    snapshot,
)
from trio_swarm.worktrees.branch_merge import BranchMerge
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

BACKGROUND_SECONDS = 600
# They are a pull request's checks, and run with the repository's secrets as soon as it is pushed.
_WORKFLOWS = (".github/workflows", ".github/actions")
# A shutdown signals a check and the daemon in any order. This is the daemon's time to get its own.
_SHUTDOWN_SECONDS = 3
_ENDED_FROM_OUTSIDE = {
    status for number in (signal.SIGTERM, signal.SIGHUP) for status in (-number, 128 + number)
}


async def take(step: GoalStep) -> None:
    agent = step.agent
    await _wait_for_background(step)
    if agent.ledger.queue and awaited(agent.spec, agent.ledger):
        await step.report(results.Retake())
        return
    await launch_environment.renew(agent, step.roster.context)
    if agent.spec.worktree is None:
        await step.report(await _check_folder(step))
        return
    async with (worktree := AgentWorktree.of(agent)).locked():
        await _check_worktree(step, await step.branch_merge(worktree))


def why_not_run(result: scripts.ScriptResult, changed: Sequence[str]) -> Reason | None:
    """Name a program that the check lacks, unless the agent's change is the cause."""
    program = trust.missing_program(result.command, result.status, result.output)
    if program is None or trust.is_agents_fault(program, changed):
        return None
    cure = "Install it or change the check with `swarm set`. This cost no try."
    return Reason(Code.CHECK_FAILED, f"The check cannot run {program}. {cure}\n{result}")


async def outwait_shutdown(result: scripts.ScriptResult) -> None:
    if result.status in _ENDED_FROM_OUTSIDE:
        await trio.sleep(_SHUTDOWN_SECONDS)


async def _wait_for_background(step: GoalStep) -> None:
    """Wait for a subagent, and for a while for a command, which may be a server that never ends."""
    agent = step.agent

    def is_over() -> bool:
        return not awaited(agent.spec, agent.ledger) or bool(agent.ledger.queue)

    def has_subagent() -> bool:
        launch = agent.ledger.launch
        return bool(agent.ledger.requests or (launch and launch.has_subagent))

    if is_over():
        return
    await agent.wait_until(lambda: is_over() or not has_subagent())
    with trio.move_on_after(BACKGROUND_SECONDS):
        await agent.wait_until(is_over)
    if not agent.ledger.background:  # The engine may be about to begin a turn about it.
        await trio.sleep(lifecycle.REACTION_SECONDS)


async def _check_folder(step: GoalStep) -> results.Result:
    agent, check = step.agent, step.goal.check
    if check is None:
        return results.CheckPassed()
    launch_plan.check_folder(cwd := agent.spec.cwd)
    env = (await step.roster.context.surroundings(agent, agent.store.env())).env
    place, folder = git.top_of(cwd) if check.at_top else cwd, agent.store.folder
    script = scripts.Script(check.command, place, env, agent.spec.umask, folder)
    if agent.spec.sandbox:
        theirs, path = agent.store.env(), env.get("PATH", "")
        sandbox = await sandboxing.plan(agent.spec, folder, None, theirs, path, step.settings)
        script = scripts.confined(script, sandbox, step.settings)
    before = await fingerprint.of_folder(cwd, script) if step.goal.setback else None
    if (result := await _run(step, script)).has_passed:
        return results.CheckPassed()
    return _failed(step, result, (), before, await fingerprint.of_folder(cwd, script))


async def _check_worktree(step: GoalStep, parts: BranchMerge) -> None:
    worktree, check = parts.worktree, step.goal.check
    if step.goal.land:
        await parts.target()  # Without it, no try could succeed.
    work = await snapshot.take(worktree)
    before, was_merging = work.digest, work.operation is not None
    result: results.Result | None = await _finish_merge(step, parts, work)
    work = await snapshot.take(worktree) if was_merging else work
    was_empty = await _is_empty(step, parts, work)  # What the check itself rewrites is no work.
    if result is None and check:
        ran = await _run_in_worktree(step, worktree, check, work)
        work = await snapshot.take(worktree)
    size = await diffing.since_fork(worktree, work)
    changed = await diffing.paths(worktree.repository, size.base, work.tree)
    if result is None and check and not ran.has_passed:
        result = _failed(step, ran, changed, before, work.digest)
    if result is None:
        result = results.CheckPassed(
            Candidate(await parts.tip_of(work), work.tree, work.head),
            is_empty=was_empty or await _is_empty(step, parts, work),
            protected=await _protected(step, parts, work, changed),
            is_unchanged=_is_unchanged(step, before),
        )
    has_markers = isinstance(result, results.SetBack) and result.setback.conflicts
    status = "conflicting" if work.unresolved or has_markers else "unmerged"
    await step.report(result, lambda change: sizes.record(change, status, size))


async def _is_empty(step: GoalStep, parts: BranchMerge, work: Snapshot) -> bool:
    """Whether the work has nothing for the branch that it is meant for."""
    worktree = parts.worktree
    if step.goal.order and step.goal.order.into:
        return await history.has_content(worktree, await parts.target(), await parts.tip_of(work))
    fork = await history.fork_point(worktree, work)
    return await worktree.repository.resolve(fork, "tree") == work.tree


async def _finish_merge(
    step: GoalStep, parts: BranchMerge, work: Snapshot
) -> results.SetBack | None:
    """Commit a resolved merge. Returns a setback if the work is in no state to be landed."""
    conflict, worktree = step.goal.conflict, parts.worktree
    if not (step.goal.land or step.goal.review):
        return None
    is_unchanged = _is_unchanged(step, work.digest)
    conflicts = {*work.unresolved, *(conflict.conflicts if conflict else ())}
    left = await own_branch.with_markers(worktree, work, conflicts)
    # A conflict in a binary file, or with a deletion, has no markers.
    is_untouched = conflict is not None and conflict.files == work.digest
    if left := left or (list(work.unresolved) if is_untouched else []):
        why = Reason(Code.MERGE_CONFLICT, f"These files still conflict:{listing(left)}")
        return results.SetBack(Setback("merge", why, work.digest, tuple(left)), is_unchanged)
    if work.operation == "a merge":
        await own_branch.conclude_merge(parts, work)
        work = await snapshot.take(worktree)
    try:
        await parts.check_finished(work)
    except SwarmError as error:
        if error.code not in (Code.MERGE_CONFLICT, Code.LOCAL_CHANGES):
            raise
        why = Reason(error.code, error.message)
        return results.SetBack(Setback("check", why, work.digest), is_unchanged)
    return None


async def _run_in_worktree(
    step: GoalStep, worktree: AgentWorktree, check: Check, work: Snapshot
) -> scripts.ScriptResult:
    if not work.has_folder:
        cure = f"`swarm send {step.agent.spec.name} PROMPT` makes it again from what git has."
        raise SwarmError(Code.NO_WORKTREE, f"Its worktree has been deleted. {cure}")
    top, subfolder = worktree.spec.path, step.agent.spec.subfolder_for(check)
    script = await scripts.in_checkout(worktree, step.settings, check.command, top, subfolder)
    result = await _run(step, script)
    await setup_output.record_by_products(worktree, work.tree)
    return result


async def _run(step: GoalStep, script: scripts.Script) -> scripts.ScriptResult:
    async with checking.logged([step.agent], f"Check: {script.command}") as end:
        end(result := await scripts.run(script, step.settings.limits.check_timeout))
    await outwait_shutdown(result)
    return result


def _failed(
    step: GoalStep,
    result: scripts.ScriptResult,
    changed: Sequence[str],
    before: str | None,
    after: str | None,
) -> results.Result:
    if why := why_not_run(result, changed):
        return results.GaveUp(why)
    setback = Setback("check", Reason(Code.CHECK_FAILED, f"The check {result}"), after)
    return results.SetBack(setback, _is_unchanged(step, before))


async def _protected(
    step: GoalStep, parts: BranchMerge, work: Snapshot, changed: Sequence[str]
) -> tuple[str, ...]:
    order, check, worktree = step.goal.order, step.goal.check, parts.worktree
    if step.goal.land and worktree.spec.has_earlier_work:
        changed = [*changed, *await _brought_along(parts)]
    if order and order.accepted:
        since = await diffing.paths(worktree.repository, order.accepted, work.tree)
        changed = sorted(set(changed).intersection(since))
    patterns = scripts.settings_for(worktree.spec, worktree.env, step.settings.worktrees).protect
    patterns += step.goal.asked.protect
    if worktree.spec.is_sandboxed:  # Once landed, these would run outside with nobody asked.
        patterns += (*sandboxing.GUARDED, *await hooks.run_by_persons_git(worktree))
    if step.goal.land == "pr":
        patterns += _WORKFLOWS
    return trust.protected(changed, check.command if check else "", patterns)


async def _brought_along(parts: BranchMerge) -> list[str]:
    """List what the tasks before this one have changed and not landed, which would land with it."""
    git, spec = parts.worktree.repository, parts.worktree.spec
    shared = await git.run("merge-base", spec.follows or parts.ref, spec.start, ok=(0, 1))
    return await diffing.paths(git, shared.text, spec.start) if shared.text else []


def _is_unchanged(step: GoalStep, files: str | None) -> bool:
    return files is not None and step.goal.setback is not None and step.goal.setback.files == files
