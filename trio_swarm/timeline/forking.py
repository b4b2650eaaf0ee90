"""Making a new agent from a point in another's past.

All that the new agent needs is gathered first, as a `ForkSource`, so whatever is missing is refused
before anything is stored. `parcels.py` takes the same thing to another machine.
"""

import contextlib
import functools
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from trio_swarm.agents import Agent, Roster, Store, launch_plan, naming, spawning
from trio_swarm.agents.core import moves
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import Terms
from trio_swarm.agents.core.points import Bookmark, Exchange
from trio_swarm.agents.core.stored import OWN_LIMITS, Spec
from trio_swarm.engines import catalog
from trio_swarm.engines.histories import Renaming
from trio_swarm.goals import stages
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.methods.timeline import Memory
from trio_swarm.system import git
from trio_swarm.timeline import carrying, engine_history, past, starting_points
from trio_swarm.timeline.starting_points import WorkToCopy
from trio_swarm.worktrees import diffing, origin
from trio_swarm.worktrees.origin import Origin
from trio_swarm.worktrees.worktree import AgentWorktree

_COPY = "fork"
_INHERITED = ("permissions", "allow", "deny", "sandbox", "threading", "scope", "umask", *OWN_LIMITS)


class ForkSource(Struct, frozen=True, kw_only=True):
    spec: Spec
    words: str
    """The point, for a person."""
    terms: Terms | None
    work: WorkToCopy | None
    """None outside git."""
    bookmark: Bookmark | None
    exchanges: list[Exchange]
    warnings: tuple[str, ...]


class Forked(NamedTuple):
    agent: Agent
    memory: Memory
    warnings: tuple[str, ...] = ()


async def gather(
    roster: Roster, agent: Agent, asked: methods.Fork | methods.MakeParcel, env: Mapping[str, str]
) -> tuple[ForkSource, bytes | None]:
    """Also returns the engine's own history, if the fork can be given that."""
    spec, settings = agent.spec, roster.context.settings.current()
    found = past.named(agent, asked.turn) if asked.turn else await past.latest(agent, settings)
    bookmark, history, work = found.point.bookmark, None, None
    if spec.worktree or await origin.is_in_repository(spec.cwd, env):
        work = await starting_points.work_of(agent, found.point.snapshot, env)
    memory = carrying.memory_for(bookmark, asked.engine or spec.engine, is_sandboxed=spec.sandbox)
    if bookmark and memory == "history" and not asked.brief:
        history = await carrying.load(agent, bookmark, env, settings)
    source = ForkSource(
        spec=spec,
        words=found.words,
        terms=agent.ledger.goal.terms if agent.ledger.goal else None,
        work=work,
        bookmark=bookmark and replace(carrying.as_copy(bookmark, None), since=0),
        exchanges=carrying.exchanges_before(agent, found.seq, bookmark.since if bookmark else 0),
        warnings=await _warnings(agent, has_git=work is not None),
    )
    return source, history


async def _warnings(agent: Agent, *, has_git: bool) -> tuple[str, ...]:
    """Say how the fork's files will differ from what its model remembers."""
    spec = agent.spec
    if spec.worktree is None:
        state = "its last commit" if spec.sandbox else "its files as they are now"
        lacks = f"{spec.name} has no worktree, and so no snapshots."
        return (f"{lacks} The fork has {state if has_git else 'none of its files'}.",)
    with contextlib.suppress(SwarmError, OSError):
        if not agent.ledger.is_archived:
            inner = (await diffing.estimate(AgentWorktree.of(agent))).left_out
            lacks = f"The fork lacks the work in these repositories inside {spec.name}:"
            return (f"{lacks}{listing(inner)}",) if inner else ()
    return ()


def env_for(agent: Agent, given: Mapping[str, str] | None) -> dict[str, str]:
    """Its own, which has its account. An archived agent has none left."""
    has_own = not agent.ledger.is_archived
    return launch_plan.capture_for_worktree(agent.store.env() if has_own else given)


async def fork(roster: Roster, agent: Agent, asked: methods.Fork, caller: Agent | None) -> Forked:
    env, name = env_for(agent, asked.env), agent.spec.name
    if asked.env and asked.engine not in (None, agent.spec.engine):  # That needs its own key.
        env = launch_plan.capture_for_worktree(asked.env) | env
    source, history = await gather(roster, agent, asked, env)
    if source.work:
        if asked.cwd:
            raise SwarmError(
                Code.INVALID_PARAMS, f"A fork of {name} gets a worktree, and no folder."
            )
        where = await starting_points.origin_for(
            source.work, starting_points.repository_of(agent), env
        )
        return await create(roster, source, history, where, asked, env, caller)
    folder = asked.cwd and launch_plan.expand(asked.cwd, env)
    if not folder or git.top_of(folder) == git.top_of(agent.spec.cwd):
        outside = f"{name} works in {agent.spec.cwd}, outside git, so a fork can have no worktree."
        raise SwarmError(Code.NOT_A_REPOSITORY, f"{outside} Give it another folder with -C DIR.")
    return await create(roster, source, history, folder, asked, env, caller)


async def create(
    roster: Roster,
    source: ForkSource,
    history: bytes | None,
    where: Origin | str,
    asked: methods.Fork,
    env: dict[str, str],
    caller: Agent | None,
) -> Forked:
    spawn = _like_source(
        roster, source, asked, env, where if isinstance(where, str) else where.repository
    )
    bookmark = source.bookmark
    if bookmark and history is not None:
        bookmark = replace(bookmark, path=f"histories/{_COPY}")
    memory = carrying.memory_for(bookmark, spawn.engine or "", is_sandboxed=source.spec.sandbox)
    has_dialogue = catalog.engine_named(
        spawn.engine or "", roster.context.settings.current()
    ).dialogue
    memory = memory if has_dialogue else "none"
    spawn = replace(spawn, terminal=source.spec.terminal and memory != "brief")

    placed: list[Spec] = []

    def place(spec: Spec) -> Spec:
        spec = replace(spec, task=source.spec.task or spec.task, forked_from=source.spec.id)
        placed.append(spec if isinstance(where, str) else where.place(roster, spec))
        return placed[-1]

    def add_to_folder(store: Store) -> None:
        old = (bookmark.top, bookmark.home) if bookmark else ("", "")
        rename = Renaming(*old, engine_history.top_of(placed[-1])).in_text
        renamed = (
            Exchange(rename(it.prompt), rename(it.reply), it.status) for it in source.exchanges
        )
        store.inheritance.keep_exchanges(list(renamed))
        if history is not None:
            store.inheritance.keep_history(_COPY, history)

    add = functools.partial(_record, source, bookmark if memory != "none" else None, memory)
    agent = await spawning.spawn(roster, spawn, caller, place, add, add_to_folder)
    return Forked(agent, memory, source.warnings)


def _like_source(
    roster: Roster, source: ForkSource, asked: methods.Fork, env: dict[str, str], cwd: str
) -> methods.Spawn:
    spec = source.spec
    choice = moves.on_engine(moves.choice_of(spec), asked.engine)
    choice = replace(choice, model=asked.model or choice.model)
    if asked.profile is not UNSET:
        choice = replace(choice, profile=asked.profile)
    # Profiles are each machine's own, and a fallback was listed for one engine.
    keeps_fallbacks = asked.parcel is None and choice.engine == spec.engine
    is_taken = roster.names.__contains__
    stem = spec.name[:55] if asked.parcel else f"{spec.name[:55]}-fork"
    return methods.Spawn(
        cwd=cwd,
        prompt=asked.prompt,
        name=asked.name or naming.free_name(stem, is_taken),
        env=env,
        key=asked.key,
        fallback=tuple(it.target for it in spec.fallback if keeps_fallbacks),
        **asdict(choice),
        **{name: getattr(spec, name) for name in _INHERITED},
    )


def _record(
    source: ForkSource, bookmark: Bookmark | None, memory: Memory, change: Change, env: object
) -> None:
    change.revise_handover(start_from=bookmark)
    change.notice(f"Forked from {source.spec.name} at {source.words}. {carrying.WORDS[memory]}")
    for warning in source.warnings:
        change.notice(warning)
    # Two tries at one task must not both land, and the source's time is not the fork's.
    terms = source.terms and replace(source.terms, land=None, timeout=None)
    if terms and (terms.check or terms.review):
        stages.set_terms(
            change, replace(terms, tries=1) if change.spec.engine == "shell" else terms
        )
