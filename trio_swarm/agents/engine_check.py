"""Find out whether engines start and what they offer, by running them on a roster of their own."""

import contextlib
import copy
import math
import os
import re
import subprocess
from collections.abc import AsyncIterator, Mapping

import trio
from msgspec.structs import asdict

from trio_swarm.agents import spawning
from trio_swarm.agents.context import Context
from trio_swarm.agents.core import recorder
from trio_swarm.agents.roster import Roster
from trio_swarm.agents.running import launch_plan
from trio_swarm.agents.running.pane.handle import read_some
from trio_swarm.engines import catalog, credentials
from trio_swarm.engines.base import Engine
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import EngineCheck, ModelChoice, Reason
from trio_swarm.system.builds import release_of

_COMMAND_SECONDS = 30
_LISTING_SECONDS, _MODELS_KEPT_SECONDS = 15, 3600
_VERSION = re.compile(rb"\d+\.\d+[\w.-]*")
_AT_ONCE = 3


async def check_engines(context: Context, env: Mapping[str, str]) -> list[EngineCheck]:
    """One call at a time. No prompt is sent, so nothing is spent."""
    names = list(dict.fromkeys([*catalog.BUILT_IN, *context.settings.current().engines]))
    checks: dict[str, EngineCheck] = {}
    limiter = trio.CapacityLimiter(_AT_ONCE)

    async def check(name: str) -> None:
        async with limiter:
            checks[name] = await _check(roster, name, env)

    async with _trial_roster(context) as roster, trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(check, name)
    return [checks[name] for name in names]


class ModelLists:
    """What engines have said that they offer. A list is kept for a while, to spare a launch."""

    def __init__(self) -> None:
        self._known: dict[tuple[str | None, ...], tuple[float, list[ModelChoice]]] = {}

    async def of(self, context: Context, asked: methods.ListOptions) -> list[ModelChoice]:
        """One call at a time. An engine that does not start, or does not say, offers none."""
        key = (asked.engine, asked.profile, asked.provider, (asked.env or {}).get("HOME"))
        until, models = self._known.get(key, (-math.inf, []))
        if trio.current_time() >= until and asked.engine != "shell":
            models = [ModelChoice(*it) for it in (await _ask_for_models(context, asked)).items()]
            if models:
                self._known[key] = trio.current_time() + _MODELS_KEPT_SECONDS, models
        return models


async def _ask_for_models(context: Context, asked: methods.ListOptions) -> dict[str, str]:
    async with _trial_roster(context) as roster:
        spawn = methods.Spawn(roster.context.places.agents, sandbox=False, **asdict(asked))
        with contextlib.suppress(SwarmError), trio.move_on_after(_LISTING_SECONDS):
            agent = await spawning.spawn(roster, spawn)
            await agent.wait_until(lambda: agent.ledger.state != "starting" or agent.trouble)
            async with agent.change() as change:
                if change.ledger.state != "live" or change.spec.terminal:
                    return {}
                if agent.models is None:
                    recorder.ask_for_models(change)
            await agent.wait_until(lambda: agent.models is not None)
            return agent.models or {}
    return {}


@contextlib.asynccontextmanager
async def _trial_roster(context: Context) -> AsyncIterator[Roster]:
    places = copy.copy(context.places)
    places.agents = os.path.join(places.state, "trials")
    async with trio.open_nursery() as tasks:
        roster = Roster(Context(places, context.settings), tasks)
        roster.load()  # What a daemon that died during a check left behind.
        try:
            yield roster
        finally:
            for agent in list(roster.agents.values()):
                roster.wake(agent)
                await spawning.remove(roster, agent, force=True)


async def _check(roster: Roster, name: str, env: Mapping[str, str]) -> EngineCheck:
    cwd, found = roster.context.places.agents, EngineCheck(name)
    try:
        engine = catalog.engine_named(name, roster.context.settings.current())
        found.install = engine.install
        if (command := launch_plan.find_command(engine, env, cwd)) is not None:
            found.path = command[0]
            found.version = await _version(command, env) if name in catalog.BUILT_IN else None
            found.newer_than_tested = newer_than_tested(engine, found.version)
            if engine.dialogue is None:  # A program for a pane has no handshake to try.
                return found
        agent = await spawning.spawn(roster, methods.Spawn(cwd, name, env=dict(env), sandbox=False))
    except SwarmError as error:
        found.problem = Reason(error.code, error.message)
        return found
    await agent.wait_until(lambda: agent.ledger.state != "starting" or agent.trouble)
    trouble = Reason(agent.trouble.code, agent.trouble.message) if agent.trouble else None
    found.problem = agent.ledger.reason or trouble
    await spawning.remove(roster, agent, force=True)
    if command is not None:
        await _ask_about_login(found, command, env, cwd)
    return found


async def _version(command: list[str], env: Mapping[str, str]) -> str | None:
    ran = await _run([*command, "--version"], env, "/")
    found = _VERSION.search(ran.stdout) if ran and ran.returncode == 0 else None
    return found[0].decode() if found else None


def newer_than_tested(engine: Engine, version: str | None) -> str | None:
    """The version with which the engine was tested, if `version` is a later one."""
    tested = catalog.TESTED_VERSIONS.get(engine.name)
    return tested if tested and version and release_of(version) > release_of(tested) else None


async def _ask_about_login(
    found: EngineCheck, command: list[str], env: Mapping[str, str], cwd: str
) -> None:
    if found.problem:
        found.logged_in = False if found.problem.code == Code.CREDENTIAL_REQUIRED else None
    elif found.name == "gemini":  # Its handshake is refused without credentials.
        found.logged_in = True
    elif (question := credentials.LOGIN_QUESTIONS.get(found.name)) and (
        ran := await _run([*command, *question.args], env, cwd)
    ):
        said = (ran.stdout + ran.stderr).decode(errors="replace")
        use = credentials.Use(engine=found.name, env=env)
        found.logged_in = question.judge(said, use, read_some)
        found.log_in = question.cure if found.logged_in is False else None


async def _run(
    command: list[str], env: Mapping[str, str], cwd: str
) -> subprocess.CompletedProcess[bytes] | None:
    try:
        with trio.fail_after(_COMMAND_SECONDS):
            return await trio.run_process(
                command, env=env, cwd=cwd, capture_stdout=True, capture_stderr=True, check=False
            )
    except (OSError, trio.TooSlowError):
        return None
