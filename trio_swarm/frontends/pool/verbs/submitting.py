"""`pool run` and `pool apply`."""

import contextlib
import os
from dataclasses import asdict

from trio_swarm.client.route import Route
from trio_swarm.frontends.cli import output, task_flags
from trio_swarm.frontends.cli.backlog_file import BacklogFile
from trio_swarm.frontends.cli.parsing import Args, read_prompt
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.pool import connection, drafting, offers
from trio_swarm.frontends.pool.client import PoolClient
from trio_swarm.frontends.pool.records import PoolTask
from trio_swarm.frontends.pool.verbs import showing, watching
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system.places import Places


async def run(args: Args) -> int:
    params = task_flags.parameters(args) | {"name": args.name, "prompt": read_prompt(args.prompt)}
    params |= {"args": args.engine_args} if args.engine_args else {}
    checkout = await drafting.checkout_at(os.path.realpath(args.cwd or "."), args.base)
    task = drafting.draft(params, checkout, args.at.text if "at" in args else None)
    tasks = await _open_for([task])
    if (status := await tasks.submit(task)) == "changed":
        taken = f"The pool has another task called {task.name}. Choose another name."
        raise SwarmError(Code.NAME_TAKEN, taken)
    if status == "unchanged":
        output.hint(f"{task.name} had been submitted before. A new name, with -n, runs it anew.")
    if not args.detach:
        return await watching.wait_for(tasks, [task.name], as_json=args.json)
    await _warn_if_none_fits(tasks, [task])
    if args.json:
        output.print_json(showing.as_json(await tasks.get(task.name)))
    else:
        output.say(task.name)
        output.hint(f"`swarm pool wait {task.name}` gets the outcome.")
    return output.DONE


async def apply(args: Args) -> int:
    file = BacklogFile(args.file)
    tasks = await _open_for(drafts := await _drafts_in(file, os.path.realpath(args.file)))
    if args.dry_run:
        _print_plan(drafts, args)
        return output.DONE
    statuses = await _submit_all(tasks, drafts)
    names = [name for name, status in statuses.items() if status != "changed"]
    is_whole = len(names) == len(drafts)
    new, known = (sum(it == kind for it in statuses.values()) for kind in ("new", "unchanged"))
    old = f" {known} had been submitted before." if known else ""
    output.hint(f"Submitted {wording.counted(new, 'task')}.{old}", None)
    if not args.detach:
        status = await watching.wait_for(tasks, names, as_json=args.json)
        return status if is_whole else output.FAILED
    await _warn_if_none_fits(tasks, drafts)
    # So that a `wait --scope` that follows at once finds them all.
    async with contextlib.aclosing(watching.looks(watching.CATCH_UP_SECONDS)) as looks:
        async for _ in looks:
            if {task.name for task in await tasks.listed(file.scope)}.issuperset(statuses):
                break
    if args.json:
        output.print_json({"tasks": [{"name": n, "status": s} for n, s in statuses.items()]})
    output.hint(f"`swarm pool wait --scope {file.scope}` waits for them.")
    return output.DONE if is_whole else output.FAILED


async def _submit_all(tasks: PoolClient, drafts: list[PoolTask]) -> dict[str, str]:
    """A different task of the same name may be for another branch, so nothing may build on it."""
    statuses: dict[str, str] = {}
    refused: set[str] = set()
    for task in drafts:
        if awaited := refused.intersection(task.after):
            refused.add(task.name)
            output.complain(f"{task.name} is left out, since it waits for {min(awaited)}.")
            continue
        statuses[task.name] = await tasks.submit(task)
        if statuses[task.name] == "changed":
            refused.add(task.name)
            other = f"The pool has a different {task.name}, which is left as it was."
            output.complain(f"{other} Rename the task, or the file's `scope`, to run it.")
    return statuses


async def _drafts_in(file: BacklogFile, path: str) -> list[PoolTask]:
    listed = file.tasks(Route(Places.find()))
    own, checkouts, drafts = {params["name"] for params in listed}, {}, []
    for params in listed:
        after = [f"{file.scope}/{it}" if it in own else it for it in params.get("after", ())]
        if (place := (params["cwd"], params.get("base"))) not in checkouts:
            checkouts[place] = await drafting.checkout_at(*place, path)
        try:
            drafts.append(drafting.draft(params | {"after": after}, checkouts[place]))
        except SwarmError as error:
            located = SwarmError(error.code, f"tasks.{params['name']}: {error}")
            raise file.located(located) from None
    return drafting.in_order(drafts)


async def _open_for(drafts: list[PoolTask]) -> PoolClient:
    """Raises if one of them waits for a task that is neither among them nor in the pool."""
    tasks = PoolClient(await connection.connect())
    for name in sorted({it for task in drafts for it in task.after} - {it.name for it in drafts}):
        await tasks.get(name)
    return tasks


def _print_plan(drafts: list[PoolTask], args: Args) -> None:
    if args.json:
        output.print_json({"tasks": [asdict(task) for task in drafts]})
    else:
        rows = [
            [it.name, it.needs.engine, it.needs.permissions, it.land or "push", " ".join(it.after)]
            for it in drafts
        ]
        print_table(("NAME", "ENGINE", "NEEDS", "RESULT", "AFTER"), rows)


async def _warn_if_none_fits(tasks: PoolClient, drafts: list[PoolTask]) -> None:
    offered = await tasks.offers()
    for why in filter(None, {offers.why_none_fits(task.needs, offered) for task in drafts}):
        output.hint(why, output.YELLOW)
