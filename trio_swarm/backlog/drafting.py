"""From the parameters of `agent.spawn` to a checked agent, with its worktree and its goal.

What is slow to find out, such as whether a pull request can be opened, is asked once for all the
agents that one `Drafter` makes. It is asked in `plan`, before any lock is taken.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, creation, launch_plan, spawning
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import Dependency, Prerequisites
from trio_swarm.agents.core.stored import Spec
from trio_swarm.github import destination
from trio_swarm.goals import prerequisites, stages, terms
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import git
from trio_swarm.timeline import starting_points
from trio_swarm.worktrees import launching, origin
from trio_swarm.worktrees.origin import BranchNames, Origin


@dataclass(frozen=True)
class AgentPlan:
    asked: methods.Spawn
    origin: Origin | None
    after: tuple[Dependency, ...] = ()
    is_late: bool = False
    """Whether its worktree starts where the base is by then, and not where that is now."""
    notices: tuple[str, ...] = ()

    @property
    def project(self) -> str:
        return self.origin.git_dir if self.origin else self.asked.cwd


class Drafter:
    def __init__(self, roster: Roster, caller: Agent | None) -> None:
        self._roster, self._caller = roster, caller
        self._origins: dict[object, tuple[Origin, Agent | None, tuple[str, ...]]] = {}
        self._branch_names: dict[str, BranchNames] = {}

    async def plan(self, asked: methods.Spawn, *, is_late: bool = False) -> AgentPlan:
        if (asked.after or asked.at) and asked.prompt is None:
            raise SwarmError(Code.INVALID_PARAMS, "Only a task with a prompt can be made to wait.")
        if asked.after and asked.from_:
            raise SwarmError(Code.INVALID_PARAMS, "Give either `from` or `after`.")
        after = await prerequisites.find(self._roster, asked.after)
        known = await prerequisites.still_known(self._roster, Prerequisites(after).agents)
        earlier = list(known.values())
        if not await self._wants_worktree(asked, earlier):
            return AgentPlan(asked, None, after)
        asked = replace(asked, env=(env := _env_of(asked)))
        place = asked.cwd, asked.base, asked.from_, asked.land == "pr"
        if place not in self._origins:
            self._origins[place] = await self._find_origin(asked, env)
        found, source, notices = self._origins[place]
        before = [(it.spec, it.ledger.goal.land if it.ledger.goal else None) for it in earlier]
        asked = inherit_sandbox(asked, [*before, (source.spec, None)] if source else before)
        is_late = is_late or bool(after or asked.at) or asked.land == "pr"
        return AgentPlan(asked, found, after, is_late, notices)

    async def draft(
        self, plan: AgentPlan, source: str | None = None, **own: Any
    ) -> creation.NewAgent:
        """`own` are fields for its spec. The caller holds `roster.naming`."""
        asked, roster, found = plan.asked, self._roster, plan.origin

        def place(spec: Spec) -> Spec:
            spec = replace(spec, **own)
            if found is None:
                return spec
            if found.git_dir not in self._branch_names:
                self._branch_names[found.git_dir] = found.branch_names(roster)
            return found.place(
                roster, spec, self._branch_names[found.git_dir], is_late=plan.is_late
            )

        def add(change: Change, env: Mapping[str, str]) -> None:
            for notice in plan.notices:
                change.notice(notice)
            settings = roster.context.settings.current()
            terms.apply(change, terms.given_in(asked), env, settings, self._caller)
            if plan.after or asked.at or change.spec.identity:
                terms.ensure(change, env, settings)
            if plan.after or asked.at:
                stages.postpone(change, Prerequisites(plan.after, asked.at))

        return await spawning.draft(roster, asked, self._caller, place, add, source=source)

    async def _wants_worktree(self, asked: methods.Spawn, earlier: list[Agent]) -> bool:
        """As it was asked, or else if the tasks before it have one, or by `defaults.worktree`."""
        needing = next(
            (it for it in ("base", "from_", "review", "land") if getattr(asked, it)), None
        )
        if needing and asked.worktree is False:
            only = f"`{needing.rstrip('_')}` is only for an agent with a `worktree`."
            raise SwarmError(Code.INVALID_PARAMS, only)
        if asked.worktree is not None or needing:
            return asked.worktree is not False
        if any(agent.spec.worktree for agent in earlier):
            return await origin.is_in_repository(asked.cwd, _env_of(asked))
        context = self._roster.context
        if not context.settings.current().defaults.worktree:
            return False
        # Each of these is meant to work on the files that are in that very folder.
        is_a_persons_shell = asked.engine == "shell" and asked.terminal
        if is_a_persons_shell or asked.conversation or self._caller:
            return False
        is_in_git = await origin.is_in_repository(asked.cwd, _env_of(asked))
        return is_in_git and launching.owner_of(context.places, asked.cwd) is None

    async def _find_origin(
        self, asked: methods.Spawn, env: dict[str, str]
    ) -> tuple[Origin, Agent | None, tuple[str, ...]]:
        """Also returns the agent whose work the worktree is to begin with, and what to say."""
        roster, source = self._roster, None
        if asked.from_ and asked.base:
            raise SwarmError(Code.INVALID_PARAMS, "Give either `from` or `base`.")
        if asked.from_:
            source = await roster.find_anywhere(asked.from_)
            found = await starting_points.from_agent(roster, source, env)
        else:
            found = await origin.find(asked.cwd, asked.base, env)
            if source := starting_points.owner_of_base(roster, found) if asked.base else None:
                found = await starting_points.with_work_of(roster, source, found)
        if asked.land != "pr" or found.base_branch is None:
            return found, source, ()
        here = git.Git(found.repository, env)
        ref = await destination.check(here, found.git_dir, found.base_branch)
        if found.ref is None:
            return found, source, ()
        # The local branch may be weeks old, or have commits that are not meant to be published.
        start, left_out = (
            await here.text("rev-parse", ref),
            not await here.is_ancestor(found.start, ref),
        )
        notice = (
            f"It starts from {ref.split('/', 2)[2]}, without the commits that you have not pushed."
        )
        found = dataclasses.replace(found, start=start, ref=ref, is_from_upstream=True)
        return found, source, (notice,) if left_out else ()


def inherit_sandbox(
    asked: methods.Spawn, earlier: Iterable[tuple[Spec, str | None]]
) -> methods.Spawn:
    """Sandbox a worktree that starts with a sandboxed agent's files, which are not trusted.

    `earlier` has each agent that it builds on, with how that work lands first. Work that is merged
    comes to it as part of the base branch, like any other.
    """
    if asked.sandbox is None and any(spec.sandbox and land != "merge" for spec, land in earlier):
        return replace(asked, sandbox=True)
    return asked


async def spawn(
    roster: Roster, asked: methods.Spawn, caller: Agent | None, job: str | None = None
) -> tuple[Agent, tuple[str, ...]]:
    """Store a new agent, unless its key is known. Also returns what its starter should be told."""
    if known := spawning.spawned_with(roster, asked.key):
        return known, ()
    drafter = Drafter(roster, caller)
    plan = await drafter.plan(asked, is_late=job is not None)
    async with roster.naming:
        if known := spawning.spawned_with(roster, asked.key):
            return known, ()
        new = await drafter.draft(plan, job and f"job:{job}")
        return (await creation.create(roster, [new]))[0], plan.notices


def _env_of(asked: methods.Spawn) -> dict[str, str]:
    return launch_plan.capture_for_worktree(asked.env)
