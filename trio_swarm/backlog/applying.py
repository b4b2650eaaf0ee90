"""`backlog.apply`: checking several tasks together, and creating all of the new ones or none.

A task is known again by its scope, its name and its project, also once its agents are archived.
An error begins with `tasks.NAME:` or `tasks.NAME.after:`, so that a client can point to the place.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, authority, creation, naming, spawning
from trio_swarm.agents.core import turns
from trio_swarm.agents.core.description import describe
from trio_swarm.agents.core.goal import Dependency
from trio_swarm.agents.core.stored import Spec, TaskIdentity
from trio_swarm.backlog import order
from trio_swarm.backlog.drafting import AgentPlan, Drafter, inherit_sandbox
from trio_swarm.goals import prerequisites, waiting
from trio_swarm.protocol import limits, methods
from trio_swarm.protocol.errors import Code, SwarmError, suggestion

_FOR_ONE_ENGINE = ("model", "provider", "profile", "args", "conversation")


@dataclass
class _Entry:
    """A task, and the agents that it has or is to get."""

    name: str
    task: methods.Task
    level: int
    plan: AgentPlan
    existing: list[Agent] = field(default_factory=list)
    new: list[creation.NewAgent] = field(default_factory=list)

    @property
    def specs(self) -> list[Spec]:
        return [agent.spec for agent in self.existing] or [it.change.spec for it in self.new]

    @property
    def dependency(self) -> Dependency:
        return Dependency(self.name, tuple(spec.id for spec in self.specs))


async def apply(roster: Roster, asked: methods.Apply, caller: Agent | None) -> methods.AppliedTasks:
    drafter, tasks = Drafter(roster, caller), _by_name(roster, asked)
    entries: dict[str, _Entry] = {}
    known = [*await roster.archive.agents(), *roster.agents.values()]
    applied = {(it.spec.scope, it.spec.identity.name) for it in known if it.spec.identity}
    for name, level in order.levels({name: it.after for name, it in tasks.items()}).items():
        task = tasks[name]
        outside = tuple(word for word in task.after if word not in tasks)
        if (task.scope, name) in applied:  # What it waited for may have been removed since.
            outside = tuple(word for word in outside if word in roster.names)
        with _blaming(f"{name}.after"):
            await _check_known(roster, outside, tasks)
        with _blaming(name):
            plan = await drafter.plan(_as_spawn(asked, name, task, outside), is_late=True)
        entries[name] = _Entry(name, task, level, plan)
        await trio.lowlevel.checkpoint()
    async with roster.naming:
        _find_existing(
            [*await roster.archive.agents(), *roster.agents.values()], entries, asked.key
        )
        new = await _draft_all(roster, drafter, entries)
        if caller and new:
            authority.check_room(roster, caller, len(new))
        if new and not asked.dry_run:
            await creation.create(roster, new)
    made = {name: entry.dependency for name, entry in entries.items() if entry.new}
    for agent in (it for entry in entries.values() for it in entry.existing if not asked.dry_run):
        await prerequisites.reconnect(roster, agent, made)
        await waiting.catch_up(roster, agent)
    return methods.AppliedTasks([_describe(entry, asked.key) for entry in entries.values()])


def _by_name(roster: Roster, asked: methods.Apply) -> dict[str, methods.Task]:
    if sum(len(_engines(task)) for task in asked.tasks) > limits.BACKLOG_AGENTS:
        many = f"A backlog may start {limits.BACKLOG_AGENTS:,} agents. Split it."
        raise SwarmError(Code.TOO_LARGE, many)
    tasks: dict[str, methods.Task] = {}
    for task in asked.tasks:
        name = task.name or _name_for(roster, task, asked.key, tasks)
        with _blaming(name):
            naming.check_form(name)
            if name in tasks:
                raise SwarmError(Code.NAME_TAKEN, "Two tasks have this name.")
            if task.prompt is None:
                raise SwarmError(Code.INVALID_PARAMS, "It has no prompt.")
            if task.env is not None or task.umask is not None or task.key:
                raise SwarmError(Code.INVALID_PARAMS, "`env`, `umask` and `key` are for all tasks.")
        has_attempts = len(_engines(task)) > 1
        tasks[name] = replace(task, scope=task.scope or (name if has_attempts else None))
    return tasks


def _name_for(
    roster: Roster, task: methods.Task, key: str | None, chosen: dict[str, methods.Task]
) -> str:
    """Choose one that is free as a scope too, unless this call is a repeat and has chosen one."""
    specs = [agent.spec for agent in roster.agents.values()]
    for spec in specs:
        if spec.identity and spec.identity.name not in chosen and _is_from_call(spec, key):
            return spec.identity.name
    taken = {*chosen, *(word for spec in specs for word in (spec.name, spec.scope))}
    taken |= {spec.identity.name for spec in specs if spec.identity}
    return naming.name_for(
        turns.task_of(task.prompt or ""), "task", taken.__contains__, lambda _: ""
    )


def _engines(task: methods.Task) -> list[str | None]:
    listed = [word.strip() for word in (task.engine or "").split(",") if word.strip()]
    return [*listed] or [None]


def _as_spawn(
    asked: methods.Apply, name: str, task: methods.Task, after: tuple[str, ...]
) -> methods.Spawn:
    if len(_engines(task)) > 1:
        if single := next((it for it in _FOR_ONE_ENGINE if getattr(task, it)), None):
            raise SwarmError(
                Code.INVALID_PARAMS, f"`{single}` is for one engine, and it has several."
            )
        if task.worktree is False:
            raise SwarmError(Code.INVALID_PARAMS, "Each attempt needs a worktree of its own.")
    if task.after and task.from_:
        raise SwarmError(Code.INVALID_PARAMS, "Give either `from` or `after`.")
    key = asked.key and f"{asked.key}/{name}"
    worktree = task.worktree is not False
    return replace(
        task, name=name, after=after, worktree=worktree, env=asked.env, umask=asked.umask, key=key
    )


async def _check_known(roster: Roster, words: tuple[str, ...], tasks: Iterable[str]) -> None:
    """A backlog names an agent whole, or a slip would be taken for the start of another's name."""
    for word in words:
        is_known = word in roster.names or word in roster.agents or await roster.find_archived(word)
        if not (is_known or prerequisites.attempts_at(roster, word)):
            hint = suggestion(word, [*tasks, *roster.names])
            raise SwarmError(Code.AGENT_NOT_FOUND, f"There is no task or agent {word!r}.{hint}")


def _find_existing(agents: list[Agent], entries: dict[str, _Entry], key: str | None) -> None:
    for agent in {it.id: it for it in agents}.values():
        task = agent.spec.identity
        if task is None or (entry := entries.get(task.name)) is None:
            continue
        is_same = (agent.spec.scope, task.project) == (entry.task.scope, entry.plan.project)
        if (is_same and task.revision and entry.task.revision) or _is_from_call(agent.spec, key):
            entry.existing.append(agent)


async def _draft_all(
    roster: Roster, drafter: Drafter, entries: dict[str, _Entry]
) -> list[creation.NewAgent]:
    new: list[creation.NewAgent] = []
    names, ids = set[str](), set[str]()
    last = next(reversed(roster.agents.values()), None)
    for entry in (it for it in entries.values() if not it.existing):
        attempts = _attempts(entry)
        own_ids = []
        for name in attempts:
            own_ids.append(id_ := spawning.free_id(roster, name, ids))
            ids.add(id_)
        several = tuple(own_ids) if len(own_ids) > 1 else ()
        identity = TaskIdentity(entry.name, entry.plan.project, entry.task.revision, several)
        for (name, engine), id_ in zip(attempts.items(), own_ids, strict=True):
            position = (last.spec.position if last else 0) + len(new) + 1
            with _blaming(entry.name):
                naming.check_name(name, names.__contains__)
                plan = _plan_for(entry, entries, name, engine)
                entry.new.append(
                    await drafter.draft(plan, id=id_, identity=identity, position=position)
                )
            names.add(name)
            new.append(entry.new[-1])
            await trio.lowlevel.checkpoint()
    return new


def _attempts(entry: _Entry) -> dict[str, str | None]:
    """The name of each of its agents, with the engine."""
    if len(engines := _engines(entry.task)) == 1:
        return {entry.name: engines[0]}
    found: dict[str, str | None] = {}
    for engine in engines:
        found[naming.free_name(f"{entry.name}-{engine}", found.__contains__)] = engine
    return found


def _plan_for(
    entry: _Entry, entries: dict[str, _Entry], name: str, engine: str | None
) -> AgentPlan:
    earlier = [entries[word] for word in dict.fromkeys(entry.task.after) if word in entries]
    asked = replace(entry.plan.asked, name=name, engine=engine)
    if asked.key:
        asked = replace(asked, key=f"{asked.key}/{name}")
    if entry.plan.origin:
        asked = inherit_sandbox(
            asked, ((spec, it.task.land) for it in earlier for spec in it.specs)
        )
    after = (*entry.plan.after, *(it.dependency for it in earlier))
    return dataclasses.replace(entry.plan, asked=asked, after=after)


def _describe(entry: _Entry, key: str | None) -> methods.AppliedTask:
    agents = [agent.describe() for agent in entry.existing]
    agents += [describe(it.change.spec, it.change.ledger) for it in entry.new]
    first = entry.specs[0]
    if entry.new or _is_from_call(first, key):
        return methods.AppliedTask(entry.name, "new", entry.level, agents)
    is_same = first.identity is not None and first.identity.revision == entry.task.revision
    return methods.AppliedTask(
        entry.name, "unchanged" if is_same else "changed", entry.level, agents
    )


def _is_from_call(spec: Spec, key: str | None) -> bool:
    return bool(key and spec.key and spec.key.startswith(f"{key}/"))


@contextlib.contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except SwarmError as error:
        raise SwarmError(error.code, f"tasks.{place[:100]}: {error.message}") from None
