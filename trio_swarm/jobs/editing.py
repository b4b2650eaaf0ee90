"""Adding, changing and removing jobs."""

from secrets import token_hex

import trio
from msgspec import UNSET
from msgspec.structs import replace

from trio_swarm.agents import commands, naming
from trio_swarm.agents.core.stored import FORMAT
from trio_swarm.jobs import libraries, slots
from trio_swarm.jobs.runner import Runner
from trio_swarm.jobs.runs import engine_of
from trio_swarm.jobs.schedule import Schedule
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Job


async def add(runner: Runner, asked: methods.AddJob, secrets: dict[str, str] | None = None) -> Job:
    """`secrets` are the variables of `asked.spawn` that must stay off the disk."""
    await libraries.load()
    runner.registry.refresh()
    async with runner.registry.naming:
        _check_name(runner, asked.name)
        commands.check_prompt(asked.prompt)
        agent = runner.roster.find(asked.agent) if asked.agent else None
        record = slots.JobRecord(
            format=FORMAT,
            id=f"{asked.name}-{token_hex(4)}",
            name=asked.name,
            agent=agent.id if agent else "",
            engine=engine_of(agent) if agent else "",
            spawn=asked.spawn and replace(asked.spawn, env=None),
            cron=asked.cron,
            prompt=asked.prompt,
            tz=Schedule(asked.cron, asked.tz).zone.key,
            on_miss=asked.on_miss,
            timeout=asked.timeout,
            planned_at=runner.now(),
        )
        record, store = slots.planned(record, runner.now()), runner.registry.store
        try:
            if asked.spawn:
                env = asked.spawn.env or {}
                await trio.to_thread.run_sync(store.keep_environment, record.id, env, secrets or {})
            await runner.registry.add(record)
        except OSError:
            store.forget_environment(record.id)
            raise
    return record.describe()


async def update(runner: Runner, asked: methods.UpdateJob) -> Job:
    await libraries.load()
    entry = runner.registry.find(asked.job)
    given = {name: getattr(asked, name) for name in ("cron", "prompt", "tz", "on_miss", "paused")}
    changes = {name: value for name, value in given.items() if value is not None}
    if asked.agent is not None and entry.record.spawn:
        own = f"{entry.record.name} starts its own agents. Remove it, and add one with --agent."
        raise SwarmError(Code.INVALID_PARAMS, own)
    if asked.agent is not None:
        agent = runner.roster.find(asked.agent)
        changes |= {"agent": agent.id, "engine": engine_of(agent)}
    if asked.timeout is not UNSET:
        changes["timeout"] = asked.timeout
    async with runner.registry.naming, runner.registry.change(entry) as draft:
        record = replace(draft.record, **changes)
        commands.check_prompt(record.prompt)
        if asked.name is not None and asked.name != record.name:
            _check_name(runner, asked.name)
            record = slots.renamed(record, asked.name)
        if record != draft.record:
            draft.record = slots.planned(record, runner.now())
    return entry.record.describe()


async def remove(runner: Runner, word: str) -> str:
    try:
        entry = runner.registry.find(word, exactly=True)
    except SwarmError as error:
        damaged = runner.registry.find_damaged(word)
        if damaged is None or error.code != Code.DAMAGED_RECORD:
            raise
        await trio.to_thread.run_sync(runner.registry.store.delete, damaged)
        return word
    await runner.registry.remove(entry)
    return entry.record.name


def _check_name(runner: Runner, name: str) -> None:
    naming.check_form(name)
    if any(entry.record.name == name for entry in runner.registry.entries.values()):
        cure = f"Choose another name, or change it with `swarm job edit {name}`."
        raise SwarmError(Code.NAME_TAKEN, f"There is already a job called {name}. {cure}")
