"""Store an agent's environment, and before a launch bring back what a reboot took from it.

`core/environment.py` has the rules. This is where they meet the settings and the login shell.
"""

import contextlib
import logging
import os
from collections.abc import Iterable, Mapping

import trio

from trio_swarm.agents.agent import Agent
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import environment, moves
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running import launch_plan
from trio_swarm.agents.running.pane.handle import read_some
from trio_swarm.agents.storage.environment_file import EnvironmentFile
from trio_swarm.config import Settings
from trio_swarm.engines import catalog, credentials
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.system import login_variables, logins

logger = logging.getLogger(__name__)


def secrets_in(
    spec: Spec, ledger: Ledger, env: Mapping[str, str], settings: Settings
) -> dict[str, str]:
    """The variables of `env` that must not be written to disk for this agent or its reviewer."""
    own = _credentials_of(spec, env, settings)
    for fallback in spec.fallback:
        own += _credentials_of(moves.with_choice(spec, fallback.choice), env, settings)
    if review := ledger.goal and ledger.goal.asked.review:
        own += credentials.own_variables(credentials.Use(engine=review, env=env), read_some)
    return environment.secrets_in(env, [*own, *settings.environment.store], os.path.exists)


def for_sandbox(spec: Spec, env: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """`env` without the secrets that are neither the engine's own nor named in the settings."""
    kept = [*_credentials_of(spec, env, settings), *settings.sandbox.variables]
    return environment.without_secrets(env, kept, os.path.exists)


def _credentials_of(spec: Spec, env: Mapping[str, str], settings: Settings) -> list[str]:
    profile = settings.profiles.get(spec.profile or "")
    config_dir = profile and profile.config_dir and launch_plan.expand(profile.config_dir, env)
    use = credentials.Use(
        engine=spec.engine,
        in_terminal=spec.terminal,
        provider=spec.provider or (spec.model or "").partition("/")[0],
        args=spec.args,
        cwd=spec.worktree.repository if spec.worktree else spec.cwd,
        config_dir=config_dir or None,
        env={**env, **(profile.env if profile else {})},
    )
    return credentials.own_variables(use, read_some)


async def renew(agent: Agent, context: Context) -> None:
    """Ask the login shell for lost secrets and a lost engine, and say what is still missing."""
    with contextlib.suppress(SwarmError):  # The launch runs into the same, and records it.
        notices = await _recover_secrets(agent, context) + await _find_engine(agent, context)
        if login_variables.has_ended("SSH_AUTH_SOCK", agent.store.env(), logins.is_alive):
            notices.append(environment.notice_of_dead_ssh_agent(agent.spec.name))
        said = agent.store.environment.notices
        if new := [notice for notice in notices if notice not in said]:
            async with agent.change() as change:
                for notice in new:
                    change.notice(notice)
        agent.store.environment.notices = set(notices)


async def with_recovered(
    file: EnvironmentFile, context: Context
) -> tuple[dict[str, str], set[str]]:
    """Return an environment that belongs to no agent, and the secrets that it has lost for good."""
    stored = file.read()[0]
    if lost := environment.lost(stored, file.secrets(stored)):
        login = await context.login_shells.environment(file.current()) or {}
        if found := {name: login[name] for name in lost if login.get(name)}:
            file.recover(stored, found)
    return file.current(), set(environment.lost(stored, file.secrets(stored)))


async def take_over(agents: Iterable[Agent], context: Context) -> None:
    """At a daemon's start, read each agent's secrets into memory, and convert what 0.1.0 stored."""
    for agent in agents:
        await trio.lowlevel.checkpoint()
        try:
            stored, is_whole = agent.store.environment.read()
            agent.store.environment.secrets(stored)
            if is_whole:
                await _convert(agent, stored.variables, context)
        except (SwarmError, OSError, ValueError) as error:  # The next daemon tries again.
            logger.info("%s: its environment was left as it is: %s", agent.id, error)


async def _convert(agent: Agent, env: dict[str, str], context: Context) -> None:
    """That release promised every variable after a reboot, so only what comes back may leave."""
    secrets = secrets_in(agent.spec, agent.ledger, env, context.settings.current())
    login = await context.login_shells.environment(agent.store.env()) if secrets else {}
    if login is None and "SHELL" in env:
        return
    async with agent.change():  # It is not being removed or refreshed meanwhile.
        if agent.store.environment.read()[1]:
            agent.store.environment.save(env, environment.needless_on_disk(secrets, login or {}))


async def _recover_secrets(agent: Agent, context: Context) -> list[str]:
    file = agent.store.environment
    stored = file.read()[0]
    if not environment.lost(stored, file.secrets(stored)):
        return []
    login = await context.login_shells.environment(file.current())
    async with agent.change():  # It may have been removed or refreshed meanwhile.
        stored = file.read()[0]
        lost = environment.lost(stored, file.secrets(stored))
        if found := {name: login[name] for name in lost if login and login.get(name)}:
            file.recover(stored, found)
    notices = [environment.notice_of_recovered(found)] if found else []
    if missing := set(lost) - set(found):
        notices.append(environment.notice_of_lost(missing, agent.spec.name, has_asked=bool(login)))
    return notices


async def _find_engine(agent: Agent, context: Context) -> list[str]:
    """For when a folder on its PATH has gone with no trace, as when a Node version is removed."""
    spec, settings = launch_plan.as_launched(agent.spec, agent.ledger), context.settings.current()
    engine, env = catalog.engine_named(spec.engine, settings), agent.store.env()
    if "PATH" in launch_plan.profile_of(spec, settings).env:
        return []
    is_intact = all(map(os.path.isdir, filter(os.path.isabs, env.get("PATH", "").split(":"))))
    if is_intact or launch_plan.find_command(engine, env, spec.cwd):
        return []
    login = await context.login_shells.environment(env)
    if not (login and (command := launch_plan.find_command(engine, login, spec.cwd))):
        return []
    agent.store.environment.login_path = login.get("PATH")
    return [environment.notice_of_login_path(command[0])]
