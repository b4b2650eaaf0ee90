"""`archive`, `rm` and `prune`."""

import sys
from datetime import UTC, datetime, timedelta

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import aimed_at
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.several import chosen, for_each, in_scope, is_list
from trio_swarm.frontends.cli.verbs import worktree
from trio_swarm.frontends.shared import goals, standing, times, wording

_LONGEST_SECONDS = 50 * 365 * 86400


def add_verbs(verbs: Verbs) -> None:
    summary = "end agents and free their worktrees, keeping the transcripts"
    parser = verbs.add_for_agent("archive", archive, summary, "archive login docs", several=True)
    parser.add_argument("-f", "--force", action="store_true", help="even with work unfinished")

    parser = verbs.add_for_agent(
        "rm", remove, "delete agents and their transcripts", "rm login docs", several=True
    )
    parser.add_argument(
        "-f", "--force", action="store_true", help="even with work unfinished, or a damaged record"
    )

    parser = verbs.add(
        "prune", prune, "delete stopped and failed agents that no job names", "prune --dry-run"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--resting", action="store_true", help="and all others with nothing to do")
    which.add_argument(
        "--merged", action="store_true", help="instead, archive those whose work has landed"
    )
    which.add_argument(
        "--older-than",
        metavar="AGE",
        type=times.seconds,
        help="instead, delete archives and saved files of that age, such as 30d",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say which would go")
    parser.add_argument("-y", "--yes", action="store_true", help="with --older-than, do not ask")


def archive(args: Args) -> int:
    def act(client: BlockingClient, agent: Json) -> tuple[Json, str]:
        done = client.call_until_answered("agent.archive", agent=agent["word"], force=args.force)
        if agent.get("archived"):
            return done, f"{agent['name']} is archived already."
        _warn_of_jobs(client, agent)
        return done, worktree.removal(agent["name"], done, "Archived")

    return for_each(args, _unneeded(args), act, as_list=is_list(args))


def remove(args: Args) -> int:
    def act(client: BlockingClient, agent: Json) -> tuple[Json, str]:
        removed = client.call("agent.remove", agent=agent["word"], force=args.force)
        _warn_of_jobs(client, agent)
        return removed, worktree.removal(agent["name"], removed)

    return for_each(args, _unneeded(args), act, as_list=is_list(args))


def _unneeded(args: Args) -> list[str]:
    if args.force or not args.scope:
        return chosen(args)
    with BlockingClient() as client:
        everyone = client.call_until_answered("agent.list")["agents"]
    return _without_the_awaited(in_scope(args), everyone)


def _without_the_awaited(agents: list[Json], everyone: list[Json]) -> list[str]:
    """Spare those that a task is waiting for, since that could then never start."""
    awaited = {id_ for it in everyone if goals.waits_for(it) for id_ in it["goal"]["after_ids"]}
    needed = [
        it
        for it in agents
        if it["id"] in awaited and (it["goal"] or {}).get("stage") not in ("landed", "waiting")
    ]
    for agent in needed:
        output.hint(f"Left out {agent['name']}, since a task waits for it.", output.YELLOW)
    return [agent["id"] for agent in agents if agent not in needed]


def _warn_of_jobs(client: BlockingClient, agent: Json) -> None:
    for job in client.call_until_answered("job.list")["jobs"]:
        if job["agent"] == agent["id"]:
            cure = aimed_at(client.route.host, f"`swarm job rm {job['name']}` deletes it.")
            output.hint(f"warning: The job {job['name']} now has no agent. {cure}", output.YELLOW)


def prune(args: Args) -> int:
    if args.older_than is not None:
        return _prune_by_age(args)
    verb, done = ("archive", "Archived") if args.merged else ("remove", "Removed")

    def act(client: BlockingClient, agent: Json) -> tuple[Json, str]:
        if args.dry_run:
            return {"id": agent["id"]}, f"Would {verb} {agent['name']}."
        removed = client.call(f"agent.{verb}", agent=agent["id"])
        return removed, worktree.removal(agent["name"], removed, done)

    with BlockingClient() as client:
        agents = client.call_until_answered("agent.list")["agents"]
        employed = {job["agent"] for job in client.call_until_answered("job.list")["jobs"]}
    idle = [it for it in agents if it["id"] not in employed and _is_due(it, args)]
    due = [it["id"] for it in idle] if args.merged else _without_the_awaited(idle, agents)
    if not due and not args.json:
        has_others = agents and not (args.resting or args.merged)
        output.say(
            f"Nothing to {verb}.{' --resting takes resting agents too.' if has_others else ''}"
        )
    return for_each(args, due, act, as_list=True)


def _is_due(agent: Json, args: Args) -> bool:
    is_resting = agent["phase"] not in standing.BUSY
    if args.merged:
        work = agent.get("work") or {}
        return is_resting and (work.get("status"), work.get("turn")) == ("landed", agent["turn"])
    return agent["state"] in ("stopped", "failed") or (args.resting and is_resting)


def _prune_by_age(args: Args) -> int:
    """Only what has been shown is deleted."""
    age = timedelta(seconds=min(args.older_than, _LONGEST_SECONDS))
    before = (datetime.now(UTC) - age).isoformat()
    with BlockingClient() as client:
        found = client.call_until_answered("archive.prune", before=before)
        for item in () if args.json else found["expired"]:
            what = "the archive of" if item["kind"] == "archive" else "the files saved from"
            output.say(f"Would delete {what} {item['name']}, {wording.between(item['time'])} old.")
        paths = [item["path"] for item in found["expired"]]
        if paths and not args.dry_run:
            if not (args.yes or _agrees(args)):
                output.complain("Nothing was deleted. --yes deletes them without asking.")
                return output.FAILED
            found = client.call("archive.prune", before=before, delete=paths)
    if args.json:
        output.print_json(found)
    elif not (paths and args.dry_run):
        count = len(found["expired"])
        kept = f"Deleted {count}. Unmerged work under refs/swarm/saved/ stays."
        output.say(kept if count else "Nothing is that old.")
    return output.DONE


def _agrees(args: Args) -> bool:
    if args.json or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    sys.stdout.flush()
    print("Delete them for good? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
