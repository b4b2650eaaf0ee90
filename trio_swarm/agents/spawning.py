"""Adding an agent to the roster, changing its name and settings, and removing it.

A spawn checks all that a launch would before it writes anything, so a mistake leaves no agent.
Each of these is ordered so that a crash leaves a whole agent or none.
"""

import contextlib
import os
from collections.abc import Awaitable, Callable, Container, Mapping

import trio
from msgspec import UNSET
from msgspec.structs import replace

from trio_swarm.agents import (
    authority,
    commands,
    creation,
    moving,
    naming,
    neighbours,
    rules_in_force,
)
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.core import conversations, requests, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.core.stored import OWN_LIMITS, Spec
from trio_swarm.agents.roster import Roster
from trio_swarm.agents.running import launch_environment, launch_plan, mcp_servers, sandboxing
from trio_swarm.agents.storage.store import Store
from trio_swarm.config import Settings
from trio_swarm.engines import catalog
from trio_swarm.protocol import codec, events, methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Permissions
from trio_swarm.system import clock, files, open_files, tmux

Release = Callable[[str], Awaitable[None]]
"""Gets an agent's id once its processes have ended, and before its folder is deleted."""


async def spawn(
    roster: Roster,
    asked: methods.Spawn,
    parent: Agent | None = None,
    place: Callable[[Spec], Spec] = lambda spec: spec,
    add: Callable[[Change, Mapping[str, str]], None] = lambda change, env: None,
    add_to_folder: Callable[[Store], object] = lambda store: None,
) -> Agent:
    """Store a new agent, unless its key is known. The parameters are those of `draft`."""
    async with roster.naming:
        if known := spawned_with(roster, asked.key):
            return known
        new = await draft(roster, asked, parent, place, add, add_to_folder)
        return (await creation.create(roster, [new]))[0]


async def draft(
    roster: Roster,
    asked: methods.Spawn,
    parent: Agent | None = None,
    place: Callable[[Spec], Spec] = lambda spec: spec,
    add: Callable[[Change, Mapping[str, str]], None] = lambda change, env: None,
    add_to_folder: Callable[[Store], object] = lambda store: None,
    source: str | None = None,
) -> creation.NewAgent:
    """Check a new agent and plan its first commit, which `add` may add to or refuse by raising.

    Nothing is written. Its name stays free only while the caller holds `roster.naming`.
    """
    open_files.check_spare_files(open_files.SPARE_FOR_A_LAUNCH)
    env = launch_plan.capture(parent.store.env() if parent and asked.env is None else asked.env)
    spec, settings = place(_specify(roster, asked, env)), roster.context.settings.current()
    if parent is not None:
        spec = authority.adopt(roster, parent, spec, asked)
        launch_plan.check(spec, asked.conversation, env, settings)
    if asked.fallback:
        spec = replace(spec, fallback=moving.fallbacks(spec, asked.fallback, env, settings))
    if spec.sandbox:
        await sandboxing.check(spec, env, settings)
    if spec.terminal:
        await roster.context.tmux.check(tmux.find_program(env.get("PATH")))
    images = await commands.read_images(spec, asked.image)
    store = Store(os.path.join(roster.context.places.agents, spec.id))
    change = Change(spec, Ledger(active_at=spec.created_at), store, spec.created_at)
    change.announce()
    change.repeat_state()
    conversations.switch(change, asked.conversation, has_history=True)
    for warning in neighbours.warnings(spec, roster.agents.values()):
        change.notice(warning)
    if asked.prompt is not None:
        prompt = Prompt(asked.prompt, source or authority.source(parent), images=tuple(images))
        turns.queue(change, prompt)
    add(change, env)

    def add_files() -> None:
        store.images.keep(images)
        add_to_folder(store)
        if asked.mcp_servers:
            mcp_servers.give(change, store, asked.mcp_servers, env, settings)

    secrets = launch_environment.secrets_in(spec, change.ledger, env, settings)
    return creation.NewAgent(store, change, env, secrets, add_files)


def free_id(roster: Roster, name: str, also_taken: Container[str] = ()) -> str:
    is_taken = _is_taken(roster)
    return naming.id_for(
        name, lambda it: is_taken(it) or it in also_taken or _has_folder(roster, it)
    )


def spawned_with(roster: Roster, key: str | None) -> Agent | None:
    agents = roster.agents.values() if key else ()
    return next((it for it in agents if it.spec.key == key and not it.is_removed), None)


async def update(
    roster: Roster,
    agent: Agent,
    asked: methods.Update,
    add: Callable[[Change], None] = lambda change: None,
) -> None:
    async with roster.naming:
        old_name = agent.spec.name
        if asked.name not in (None, old_name):
            await trio.to_thread.run_sync(roster.former_names.add, old_name)
        async with agent.change() as change:
            if asked.name not in (None, old_name):
                naming.check_name(asked.name or "", _is_taken(roster))
                change.update(name=asked.name)
            moving.apply(change, agent, asked, roster.context.settings.current())
            launch = change.ledger.launch
            needs_restart = asked.permissions or asked.model is not UNSET or asked.deny is not None
            can_resume = not (launch and launch.ready) or launch.resumable or launch.token
            if needs_restart and not (can_resume or change.ledger.handover.is_due):
                lost = f"{old_name}'s engine cannot resume, so a restart would lose its history."
                raise SwarmError(Code.OPTION_UNSUPPORTED, f"{lost} Start another agent instead.")
            for name, texts in (("allow", asked.allow), ("deny", asked.deny)):
                change.update(**({} if texts is None else {name: rules_in_force.checked(texts)}))
            if asked.permissions:
                change.update(permissions=asked.permissions)
                requests.forget_approvals(change)
            if asked.model is not UNSET:
                change.update(model=asked.model)
            own_limits = {name: getattr(asked, name) for name in OWN_LIMITS}
            change.update(**{name: new for name, new in own_limits.items() if new is not UNSET})
            if needs_restart or asked.allow:
                settings = roster.context.settings.current()
                launch_plan.check(change.spec, None, agent.store.env(), settings)
            add(change)
            servers = change.spec.mcp_servers
            if asked.mcp_servers is not None:
                env, settings = agent.store.env(), roster.context.settings.current()
                mcp_servers.give(change, agent.store, asked.mcp_servers, env, settings)
        agent.store.mcp_launchers.forget(set(servers).difference(agent.spec.mcp_servers))
        roster.names.pop(old_name, None)
        roster.names[agent.spec.name] = agent
    await agent.checkpoint()


async def remove(
    roster: Roster,
    agent: Agent,
    *,
    force: bool,
    release: Release | None = None,
    archive: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Stop the agent and delete it. This works on a full disk, since it is how to make room.

    With `archive`, that moves its folder away instead.
    """
    with trio.CancelScope(shield=True):
        async with agent.removing:
            await _remove(roster, agent, force, release, archive)


async def _remove(
    roster: Roster,
    agent: Agent,
    force: bool,
    release: Release | None,
    archive: Callable[[], Awaitable[None]] | None,
) -> None:
    with contextlib.suppress(OSError):
        await commands.stop(agent, unless_busy=not force)
        with trio.move_on_after(commands.STOP_SECONDS):
            await agent.wait_until(lambda: _has_stopped(agent.ledger) or agent.trouble)
    await agent.begin_removal(keeps_log=archive is not None)
    try:
        if not force:  # It may have been given work while its engine was exiting.
            commands.check_not_busy(agent.spec, agent.ledger)
        if archive and agent.ledger.goal:
            agent.ledger.goal.check_not_landing(agent.spec.name)
        await roster.end_task(agent)
        keeper = roster.context.keeper(agent)
        if agent.ledger.launch is not None:
            await keeper.sweep(None, keeper_too=True)
        if (pane := roster.context.pane(agent)).has_files():
            await pane.close(agent.ledger.seat.token)
        keeper.discard()
        agent.store.mcp_launchers.forget(agent.spec.mcp_servers)
        if release:
            await release(agent.id)
        await (archive() if archive else trio.to_thread.run_sync(agent.store.delete))
    finally:
        agent.end_removal()
        if agent.is_removed:
            roster.forget(agent)
            head = agent.id, agent.ledger.seq + 1, clock.now()
            event = events.Removed(*head, archived=agent.ledger.is_archived)
            roster.publish(agent, [event], [codec.encode(event)])
        else:
            roster.wake(agent)


def _has_stopped(ledger: Ledger) -> bool:
    """A stop does not call off a landing that has begun to move its branch."""
    return ledger.launch is None and not (ledger.goal and ledger.goal.move)


async def remove_damaged(roster: Roster, word: str, release: Release) -> str:
    name = roster.find_unreadable(word)
    assert name is not None
    with trio.CancelScope(shield=True):
        await roster.context.end_processes(name)
        await release(name)
        store = Store(os.path.join(roster.context.places.agents, name))
        store.environment.forget_secrets()
        await trio.to_thread.run_sync(files.remove_tree, store.folder)
    roster.unreadable.pop(name, None)
    return name


def _specify(roster: Roster, asked: methods.Spawn, env: dict[str, str]) -> Spec:
    settings, is_taken = roster.context.settings.current(), _is_taken(roster)
    launch_plan.check_folder(asked.cwd)
    if asked.prompt is not None:
        commands.check_prompt(asked.prompt)
    elif asked.image:
        raise SwarmError(Code.INVALID_PARAMS, "An image needs a prompt to go with it.")
    if asked.name is not None:
        naming.check_name(asked.name, is_taken)
    if any("\0" in word for word in (*asked.args, asked.model or "", asked.conversation or "")):
        raise SwarmError(Code.INVALID_PARAMS, "An engine's arguments cannot hold a NUL character.")
    for agent in roster.agents.values() if asked.conversation else ():
        if conversations.belongs_to(agent.ledger, asked.conversation or ""):
            cure = f"Use `swarm send {agent.spec.name} PROMPT`, or remove that agent."
            in_use = f"That conversation belongs to {agent.spec.name}. {cure}"
            raise SwarmError(Code.CONVERSATION_IN_USE, in_use)
    engine = asked.engine or launch_plan.default_engine(settings, env, asked.cwd)
    task = turns.task_of(asked.prompt or "")
    name = asked.name or naming.name_for(task, engine, is_taken, _task_of(roster))
    last = next(reversed(roster.agents.values()), None)
    is_a_persons_shell = engine == "shell" and asked.terminal
    by_default = settings.defaults.sandbox and not is_a_persons_shell
    sandbox = by_default if asked.sandbox is None else asked.sandbox
    spec = Spec(
        id=free_id(roster, name),
        name=name,
        task=task,
        cwd=asked.cwd,
        engine=engine,
        args=asked.args,
        model=asked.model,
        provider=asked.provider,
        profile=asked.profile,
        scope=asked.scope,
        permissions=asked.permissions or default_permissions(settings, sandbox=sandbox),
        allow=rules_in_force.checked(asked.allow or ()),
        deny=rules_in_force.checked(asked.deny or ()),
        sandbox=sandbox,
        terminal=asked.terminal or catalog.engine_named(engine, settings).dialogue is None,
        threading=asked.threading,
        **{name: getattr(asked, name) for name in OWN_LIMITS},
        umask=asked.umask,
        key=asked.key,
        position=last.spec.position + 1 if last else 1,
        created_at=clock.now(),
    )
    launch_plan.check(spec, asked.conversation, env, settings)
    return spec


def default_permissions(settings: Settings, *, sandbox: bool) -> Permissions:
    return "all" if sandbox else settings.defaults.permissions


def _has_folder(roster: Roster, id_: str) -> bool:
    places = roster.context.places
    tops = (places.agents, places.worktrees, places.saved, places.archive)
    return any(os.path.lexists(f"{top}/{id_}") for top in tops)


def _is_taken(roster: Roster) -> Callable[[str], bool]:
    return lambda word: word in roster.names or word in roster.agents


def _task_of(roster: Roster) -> Callable[[str], str]:
    return lambda name: roster.names[name].spec.task if name in roster.names else ""
