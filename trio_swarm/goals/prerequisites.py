"""From a client's `after` and `at` to what a task waits for, refusing what could never come."""

from collections.abc import Iterable

from msgspec import UNSET
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import Dependency, Prerequisites
from trio_swarm.goals import stages
from trio_swarm.goals.dependencies import has_landed
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.paths import is_within


def of(agent: Agent) -> Prerequisites:
    return (agent.ledger.goal and agent.ledger.goal.prerequisites) or Prerequisites()


def attempts_at(roster: Roster, name: str) -> tuple[str, ...]:
    """The ids of the attempts at the latest task of that name to have several."""
    tasks = (agent.spec.identity for agent in reversed(roster.agents.values()))
    return next((it.attempts for it in tasks if it and it.attempts and it.name == name), ())


async def still_known(roster: Roster, ids: Iterable[str]) -> dict[str, Agent]:
    """Find the agents, archived or not, and leave out those that have been removed."""
    return {
        id_: agent
        for id_ in ids
        if (agent := roster.agents.get(id_) or await roster.archive.find(id_))
    }


async def find(roster: Roster, words: Iterable[str]) -> tuple[Dependency, ...]:
    return tuple(dict.fromkeys([await _find_one(roster, word) for word in words]))


async def _find_one(roster: Roster, word: str) -> Dependency:
    """The name of a task with several attempts stands for them all."""
    is_an_agent = word in roster.names or word in roster.agents
    if not is_an_agent and (attempts := attempts_at(roster, word)):
        return Dependency(word, attempts)
    agent = await roster.find_anywhere(word)
    return Dependency(agent.spec.name, (agent.id,))


async def update(roster: Roster, agent: Agent, asked: methods.Update) -> Prerequisites | None:
    """Return what the agent is to wait for instead, if the call changes that."""
    if asked.after is None and asked.at is UNSET:
        return None
    before = of(agent)
    after = before.after if asked.after is None else await find(roster, asked.after)
    added = set(Prerequisites(after).agents).difference(before.agents)
    for earlier in (await still_known(roster, added)).values():
        _check_can_build_on(agent, earlier)
    return Prerequisites(after, before.at if asked.at is UNSET else asked.at)


def _check_can_build_on(agent: Agent, earlier: Agent) -> None:
    """A spawn gives a task the worktree and the sandbox that this needs, but an update cannot."""
    spec, theirs, goal = agent.spec, earlier.spec.worktree, earlier.ledger.goal
    if theirs is None or has_landed(earlier) or (goal and goal.land == "merge"):
        return
    if spec.worktree is None and is_within(spec.cwd, theirs.repository):
        lack = f"no worktree in which to get the work of {earlier.spec.name}"
    elif spec.worktree and earlier.spec.sandbox and not spec.sandbox:
        lack = f"no sandbox in which to run the work of {earlier.spec.name}"
    else:
        return
    cure = f"Start the task anew, with `swarm run --after {earlier.spec.name}`."
    raise SwarmError(Code.INVALID_PARAMS, f"{spec.name} has {lack}. {cure}")


def apply(roster: Roster, change: Change, wanted: Prerequisites) -> None:
    """Change what a task waits for."""
    name = change.spec.name
    if not change.ledger.is_postponed:
        raise SwarmError(Code.INVALID_PARAMS, f"{name} has started, so it cannot be made to wait.")
    if _leads_to(roster, wanted.after, change.spec.id):
        raise SwarmError(Code.INVALID_PARAMS, f"{name} would then be waiting for itself.")
    stages.postpone(change, wanted)


async def reconnect(roster: Roster, agent: Agent, made_again: dict[str, Dependency]) -> None:
    """Have a task wait for those that have taken the place of removed ones, by their names."""
    if agent.ledger.is_postponed and not agent.ledger.is_archived:
        before = of(agent)
        after = tuple(made_again.get(it.name, it) for it in before.after)
        if after != before.after and not _leads_to(roster, after, agent.id):
            async with agent.change() as change:
                if change.ledger.is_postponed:
                    stages.postpone(change, replace(before, after=after))


def _leads_to(roster: Roster, after: tuple[Dependency, ...], target: str) -> bool:
    ahead, seen = Prerequisites(after).agents, set()
    while ahead:
        if (id_ := ahead.pop()) not in seen:
            seen.add(id_)
            if (agent := roster.agents.get(id_)) and agent.ledger.is_postponed:
                ahead += of(agent).agents
    return target in seen
