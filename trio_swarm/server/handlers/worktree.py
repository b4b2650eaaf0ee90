"""The methods about an agent's worktree."""

import contextlib
from collections.abc import Iterator

import trio

from trio_swarm.agents import Agent, authority, launch_environment, launch_plan
from trio_swarm.goals import ordering, stages, terms
from trio_swarm.protocol import methods, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler
from trio_swarm.system import files
from trio_swarm.timeline import comparing
from trio_swarm.worktrees import diffing, merged_check, merging, preparing
from trio_swarm.worktrees.worktree import AgentWorktree

# A script may go to the agent's folder next. Only a large repository takes longer.
_CHECKOUT_SECONDS = 10
MEASURE_SECONDS = 20
QUICK_SECONDS = 5
# More would crowd out the agents' own work, and make a large worktree miss its limit.
_MEASURED_AT_ONCE = 4


async def once_checked_out(call: Call, agent: Agent) -> records.Agent:
    """Return its record as it was accepted, once its files are there."""
    accepted = agent.describe()
    call.step_aside()
    with trio.move_on_after(_CHECKOUT_SECONDS):
        if agent.spec.worktree:
            await preparing.wait_for_checkout(agent)
    return accepted


async def unmerged(agents: list[Agent], problems: list[records.Problem]) -> list[methods.Unmerged]:
    """For a summary, which a broken or huge worktree must not spoil. That joins `problems`."""
    waiting = iter(agents)
    found: dict[str, methods.Unmerged | records.Problem | None] = {}

    async def measure() -> None:
        for agent in waiting:
            found[agent.id] = await _unmerged_of(agent)

    async with trio.open_nursery() as nursery:
        for _ in range(_MEASURED_AT_ONCE):
            nursery.start_soon(measure)
    in_order = [found[agent.id] for agent in agents]
    problems += [it for it in in_order if isinstance(it, records.Problem)]
    return [it for it in in_order if isinstance(it, methods.Unmerged)]


async def _unmerged_of(agent: Agent) -> methods.Unmerged | records.Problem | None:
    if not agent.spec.worktree or agent.ledger.is_archived or agent.ledger.is_postponed:
        return None
    status = agent.ledger.work.status if agent.ledger.work else None
    try:
        with _measuring(agent, MEASURE_SECONDS):
            worktree = AgentWorktree.of(agent)
            # The record is only a hint, since a person may have edited the files or moved the base.
            is_likely_merged = status in ("landed", "unchanged")
            if is_likely_merged and await merged_check.has_nothing_to_merge(worktree):
                return None
            size = await diffing.estimate(worktree)
    except SwarmError as error:
        unknown = f"Its changes could not be measured. {error}"
        return None if agent.is_removed else records.Problem(error.code, unknown, agent.id)
    if not size.files_changed:
        return None
    counts = size.files_changed, size.insertions, size.deletions, size.unread
    return methods.Unmerged(agent.id, agent.spec.name, *counts, status == "conflicting")


@contextlib.contextmanager
def _measuring(agent: Agent, seconds: int) -> Iterator[None]:
    """Limit the time, and turn running out of it or a failure of the system into a SwarmError."""
    try:
        with trio.move_on_after(seconds) as limit:
            yield
    except OSError as error:
        raise files.explain(error, agent.spec.cwd) from None
    if limit.cancelled_caught:
        slow = f"git took over {seconds} s. `swarm diff --stat {agent.spec.name}` waits for it."
        raise SwarmError(Code.TIMEOUT, slow)


@handler(authority=authority.any_agent)
async def diff(call: Call, asked: methods.Diff) -> methods.Changes:
    agent, ends = await call.agent(asked.agent, archived=True), None
    other = await call.agent(asked.other, archived=True) if asked.other else None
    call.step_aside()
    if (asked.turn or other or agent.ledger.is_archived) and asked.after is None:
        ends = await comparing.ends(agent, asked.turn, other)
    elif asked.quick:
        with _measuring(agent, QUICK_SECONDS):
            return await diffing.estimate(AgentWorktree.of(agent))
    stat = asked.stat or asked.quick
    return await diffing.diff(AgentWorktree.of(agent), stat=stat, after=asked.after, ends=ends)


@handler(authority=authority.to_merge)
async def merge(call: Call, asked: methods.Merge) -> methods.Merged:
    agent = await call.agent(asked.agent, whole=True)
    env = None if asked.env is None else launch_plan.capture(asked.env)
    settings = call.roster.context.settings.current()
    order = terms.order_of(agent, asked, env or agent.store.env(), settings)
    if order.check and (caller := call.caller()):
        authority.check_may_run_checks(caller)
    call.step_aside()
    if asked.detach or asked.resolve:
        merged = await ordering.queue_merge(agent, order, force=asked.force, seen=asked.tree)
        return await _landed(agent, merged.into) if merged.queued and not asked.detach else merged
    if env is None and order.check:
        await launch_environment.renew(agent, call.roster.context)
    return await merging.merge(
        call.roster, agent, order, env, stages.record_landing, force=asked.force, seen=asked.tree
    )


async def _landed(agent: Agent, branch: str) -> methods.Merged:
    """Wait for the end of a merge that has just been queued."""
    await agent.wait_until(lambda: not (it := agent.ledger.goal) or not it.order or it.outcome)
    ended, size = agent.ledger.goal, agent.ledger.work
    if ended and ended.stage == "landed" and size:
        counts = size.files_changed, size.insertions, size.deletions
        return methods.Merged(branch, ended.commit, *counts)
    why = ended.reason if ended and not ended.is_open else None
    raise SwarmError(why.code, why.detail) if why else merging.went_on(agent.spec.name)
