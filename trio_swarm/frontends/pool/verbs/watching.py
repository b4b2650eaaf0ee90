"""`pool ls`, `pool wait` and `pool logs`."""

import asyncio
import math
import sys
import time
from collections.abc import AsyncGenerator
from dataclasses import asdict, replace

from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.cli.transcript_printer import TranscriptPrinter
from trio_swarm.frontends.pool import connection, offers
from trio_swarm.frontends.pool.client import PoolClient, Sighted
from trio_swarm.frontends.pool.verbs import showing
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError

CATCH_UP_SECONDS = 10
_LOOK_SECONDS = 0.5
# Of more than so many, one listing costs the server less than asking about each.
_FEW = 20


async def looks(seconds: float, pause: float = _LOOK_SECONDS) -> AsyncGenerator[None]:
    """Yield at once, and then now and again until the time is up."""
    deadline = time.monotonic() + seconds
    yield
    while (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(pause, left))
        yield


async def named(tasks: PoolClient, args: Args) -> list[Sighted]:
    if bool(args.tasks) == bool(args.scope):
        args.parser.error("give either TASK or --scope")
    if args.tasks:
        return [await tasks.get(name) for name in dict.fromkeys(args.tasks)]
    if not (listed := await tasks.listed(args.scope)):
        raise SwarmError(Code.AGENT_NOT_FOUND, f"The pool has no task in the scope {args.scope!r}.")
    return await asyncio.gather(*(tasks.get(task.name) for task in listed))  # The list lags.


async def ls(args: Args) -> None:
    tasks = PoolClient(await connection.connect())
    offered = await tasks.offers()
    listed = [_with_fit(task, offered) for task in await tasks.listed(args.scope)]
    listed.sort(key=lambda task: not task.progress.needs_person)
    if args.json:
        showing.print_json(listed, workers=[*map(asdict, offered)])
    elif args.quiet:
        for task in listed:
            output.say(task.name)
    else:
        if listed:
            columns = ("NAME", "STATUS", "MACHINE", "AGE", "RESULT")
            print_table(columns, [*map(_row, listed)], ("AGE", "MACHINE"))
        workers = ", ".join(sorted({offer.name for offer in offered})) or "none"
        output.hint(f"{'' if listed else 'The pool has no tasks. '}Workers: {workers}.")


def _row(task: Sighted) -> list[str]:
    age = wording.between(task.submitted_at.isoformat())
    result = showing.result(task) or task.about.title
    return [task.name, task.progress.stage, showing.machine(task), age, result]


def _with_fit(task: Sighted, offered: list[offers.Offer]) -> Sighted:
    if task.progress.stage == "queued" and (why := offers.why_none_fits(task.about.needs, offered)):
        return replace(task, progress=replace(task.progress, detail=why, needs_person=True))
    return task


async def wait(args: Args) -> int:
    deadline = time.monotonic() + (math.inf if args.timeout is None else args.timeout)
    is_away = False
    async for _ in looks(deadline - time.monotonic()):
        try:
            tasks = PoolClient(await connection.connect())
            names = [task.name for task in await named(tasks, args)]
        except SwarmError as error:
            if error.code != Code.POOL_UNREACHABLE:
                raise
            if not is_away:
                output.hint(f"{error} Waiting for it…", output.YELLOW)
            is_away = True
        else:
            left = deadline - time.monotonic()
            return await wait_for(tasks, names, args.json, left, args.or_blocked)
    output.complain("Timed out, with the pool's server away.")
    return output.TIMED_OUT


async def wait_for(
    tasks: PoolClient,
    names: list[str],
    as_json: bool,
    timeout: float = math.inf,
    or_blocked: bool = False,
) -> int:
    """It outlasts the server's absence, as `swarm wait` does the daemon's."""
    seen: dict[str, Sighted] = {}
    pending, is_away = names, False
    pause = _LOOK_SECONDS if len(names) <= _FEW else 4 * _LOOK_SECONDS
    async for _ in looks(timeout, pause):
        try:
            found, is_away = await _look_at(tasks, pending), False
        except SwarmError as error:
            if error.code != Code.POOL_UNREACHABLE:
                raise
            if not is_away:
                output.hint("The pool's server is away. Waiting for it…", output.YELLOW)
            is_away = True
            continue
        for task in found:
            if not as_json:
                showing.tell_news(task, seen.get(task.name))
            seen[task.name] = task
        if not (pending := [task.name for task in found if not task.progress.outcome]):
            status = output.exit_status([str(it.progress.outcome) for it in seen.values()])
            break
        if or_blocked and any(task.progress.needs_person for task in found):
            status = output.BLOCKED
            break
    else:
        output.complain(f"Timed out, with {wording.counted(len(pending), 'task')} left.")
        status = output.TIMED_OUT
    if as_json:
        showing.print_json([seen[name] for name in names if name in seen])
    return status


async def _look_at(tasks: PoolClient, names: list[str]) -> list[Sighted]:
    listed = await tasks.listed() if len(names) > _FEW else []
    # An end is asked about, since the list may have that of a run which has been tried again.
    unended = {task.name: task for task in listed if not task.progress.outcome}
    found = [unended.get(name) or await tasks.get(name) for name in names]
    is_any_queued = any(task.progress.stage == "queued" for task in found)
    offered = await tasks.offers() if is_any_queued else []
    return [_with_fit(task, offered) for task in found]


async def logs(args: Args) -> None:
    tasks, screen = PoolClient(await connection.connect()), Screen(sys.stdout, sys.stdout)
    agent, after, printer = None, 0, TranscriptPrinter(screen)
    async for _ in looks(math.inf):
        task = await tasks.get(args.task)
        is_last_look = not args.follow or task.progress.outcome is not None
        if task.progress.agent not in (None, agent):  # Each attempt has an agent of its own.
            agent, after, printer = task.progress.agent, 0, TranscriptPrinter(screen)
        has_more = task.progress.agent is not None
        while has_more:
            page = await tasks.call(task, "events.read", after=after)
            for event in page["events"]:
                (output.print_json if args.json else printer.show)(event)
                after = event["seq"]
            has_more = page["more"]
        if is_last_look:
            break
        screen.flush()
        output.check_for_reader()
    screen.end_line()
    screen.flush()
    if agent:
        output.hint("Any merge above was within the worker's clone. This is the task's status:")
    output.aside(showing.standing(task), output.COLOURS.get(task.progress.outcome or ""))
