"""`pool approve`, `deny`, `answer`, `cancel` and `retry`."""

import asyncio

from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, read_prompt
from trio_swarm.frontends.cli.verbs.requests import single_request
from trio_swarm.frontends.pool import connection
from trio_swarm.frontends.pool.client import PoolClient, Sighted
from trio_swarm.frontends.pool.verbs import showing, watching
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError


async def approve(args: Args) -> None:
    await _reply(args, "Allowed", allow=True)


async def deny(args: Args) -> None:
    await _reply(args, "Denied", allow=False, text=args.why)


async def answer(args: Args) -> None:
    await _reply(args, "Answered", text=read_prompt(args.text))


async def _reply(args: Args, done: str, **given: object) -> None:
    tasks = PoolClient(await connection.connect())
    task = await tasks.get(args.task)
    requests = (await tasks.call(task, "agent.get"))["requests"]
    request = single_request(task.name, requests, args.request)
    if request["secret"] and given.get("allow") is not False:
        cure = f"On {showing.machine(task)}, run `swarm answer {task.progress.agent} -`."
        raise SwarmError(Code.NOT_PERMITTED, f"Temporal would store that secret answer. {cure}")
    await tasks.call(task, "agent.answer", request=request["id"], **given)
    if args.json:
        output.print_json({"name": task.name, "request": request})
        return
    output.say(f"{done} {request['id']} for {task.name}: {request['title']}")
    if given.get("allow") and (particulars := wording.particulars(request)):
        output.say(wording.indented(particulars, "    "), output.DIM)


async def cancel(args: Args) -> None:
    tasks = PoolClient(await connection.connect())
    named = sorted(await watching.named(tasks, args), key=lambda task: task.submitted_at)
    for task in reversed(named):  # Or each would fail for the one before it.
        if not task.progress.outcome:
            await tasks.cancel(task.name)
    async for _ in watching.looks(watching.CATCH_UP_SECONDS):
        named = await _afresh(tasks, named)
        if all(task.progress.outcome for task in named):
            break
    if args.json:
        showing.print_json(named)
        return
    for task in named:
        if task.progress.outcome:
            showing.tell_news(task)
        else:
            output.say(f"{task.name} is to be cancelled, once a worker has heard of it.")


async def retry(args: Args) -> None:
    tasks = PoolClient(await connection.connect())
    named = sorted(await watching.named(tasks, args), key=lambda task: task.submitted_at)
    due = [task for task in named if task.progress.stage in ("silent", "failed", "cancelled")]
    if other := next((it for it in named if it not in due and (args.tasks or not due)), None):
        only = "Only one that has failed, is cancelled or has a silent machine can be retried."
        raise SwarmError(Code.INVALID_PARAMS, f"{other.name} is {other.progress.stage}. {only}")
    for task in due:
        await (tasks.submit_again(task.name) if task.progress.outcome else tasks.take_back(task))
    if args.json:
        showing.print_json(await _afresh(tasks, due))
    else:
        output.say("\n".join(f"{task.name} is being tried again." for task in due))


async def _afresh(tasks: PoolClient, seen: list[Sighted]) -> list[Sighted]:
    return await asyncio.gather(*(tasks.get(task.name) for task in seen))
