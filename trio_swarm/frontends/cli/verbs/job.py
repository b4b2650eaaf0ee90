"""`job`: prompts on a schedule."""

import argparse

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import aimed
from trio_swarm.frontends.cli import output, task_flags
from trio_swarm.frontends.cli.following import follow
from trio_swarm.frontends.cli.parsing import (
    Act,
    Args,
    Parser,
    Verbs,
    add_no_background,
    count,
    optional,
    read_prompt,
)
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.cli.verbs import service
from trio_swarm.frontends.shared import times, wording

_EXAMPLE = 'job add nightly --agent shop --cron "30 2 * * *" "Update the deps"'
_TIMES_SHOWN = 3


def add_verbs(verbs: Verbs) -> None:
    jobs = Verbs(verbs.add("job", None, "send prompts on a schedule", _EXAMPLE))

    def add_for_job(name: str, act: Act, summary: str, flags: str = "") -> Parser:
        parser = jobs.add(name, act, summary, f"job {name} nightly {flags}".strip())
        parser.add_argument("job", metavar="JOB", help="its name")
        return parser

    parser = jobs.add("add", add, "store a job, and print its next times", _EXAMPLE)
    parser.add_argument("name", metavar="NAME", help="what to call it")
    parser.add_argument("prompt", metavar="PROMPT", help="the text, or - to read it")
    _add_fields(parser, required=True)
    task_flags.add(parser, for_job=True)
    jobs.add("ls", ls, "list jobs, with their next and last runs", "job ls")
    parser = add_for_job("edit", edit, "change a job", '--cron "0 3 * * mon-fri"')
    parser.add_argument("-n", "--name", help="the new name")
    parser.add_argument("--prompt", help="the text, or - to read it")
    _add_fields(parser, required=False)
    add_for_job("rm", remove, "delete a job and its history")
    parser = add_for_job("run", run, "fire a job now, paused or not", "--wait")
    parser.add_argument("--wait", action="store_true", help="follow the turn to its end")
    add_no_background(parser)
    add_for_job("pause", pause, "keep a job from firing").set_defaults(paused=True)
    add_for_job("resume", pause, "let it fire again, from now").set_defaults(paused=False)
    parser = add_for_job("history", history, "list a job's latest runs", "-n 10")
    parser.add_argument("-n", dest="limit", metavar="N", type=count, help="only the last N")

    example = 'job next "30 2 * * mon-fri" --tz Europe/Berlin'
    parser = jobs.add("next", next_, "print when a schedule would fire", example)
    parser.add_argument("cron", metavar="EXPR", help="five cron fields, or @daily and the like")
    parser.add_argument("--tz", metavar="ZONE", help="default: the machine's")
    parser.add_argument("--after", metavar="TIME", type=times.moment, help="default: now")
    parser.add_argument("-c", "--count", metavar="N", type=count, default=5, help="default: 5")


def _add_fields(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument("--agent", help="who gets the prompt; with none, a new agent each time")
    parser.add_argument(
        "--cron", metavar="EXPR", required=required, help="five fields, or @daily and the like"
    )
    parser.add_argument(
        "--tz", metavar="ZONE", help="such as Europe/Berlin; default: the machine's"
    )
    parser.add_argument(
        "--on-miss", choices=("once", "skip"), help="after downtime: fire once (default), or not"
    )
    parser.add_argument(
        "--timeout",
        metavar="S",
        type=optional(times.seconds),
        default=argparse.SUPPRESS,
        help="cancel a run that takes longer, such as 30m; or none",
    )


def _fields(args: Args) -> Json:
    names = ("name", "agent", "cron", "tz", "on_miss", "prompt")
    fields = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if "prompt" in fields:
        fields["prompt"] = read_prompt(args.prompt)
    return fields | ({"timeout": args.timeout} if "timeout" in args else {})


def add(args: Args) -> None:
    spawn = {
        name: value for name, value in task_flags.parameters(args).items() if name != "timeout"
    }
    if args.agent is not None and (spawn or args.cwd):
        args.parser.error("the flags of `run` are for a new agent each time, so leave out --agent")
    with BlockingClient() as client:
        login, fields = client.route.login, _fields(args)
        if args.agent is None:
            cwd = task_flags.folder(client.route, args.cwd)
            fields["agent"] = None
            fields["spawn"] = spawn | {"cwd": cwd, "env": login.env, "umask": login.umask}
        _report(client, job := client.call("job.add", **fields), "Added", args)
        agent = job["agent"] and client.call_until_answered("agent.get", agent=job["agent"])
    if agent and agent["state"] in ("stopped", "failed"):
        cure = f"Its slots are skipped until `swarm resume {agent['name']}`."
        output.hint(f"warning: {agent['name']} is {agent['state']}. {cure}", output.YELLOW)
    if not (client.route.login.has_service if client.route.host else service.is_installed()):
        output.hint(
            "warning: No service starts the daemon after a reboot, so the job would wait for your "
            "next swarm command. `swarm service install` sets one up.",
            output.YELLOW,
        )


def edit(args: Args) -> None:
    if not (fields := _fields(args)):
        args.parser.error("give at least one thing to change")
    with BlockingClient() as client:
        _report(client, client.call("job.update", job=args.job, **fields), "Changed", args)


def pause(args: Args) -> None:
    with BlockingClient() as client:
        job = client.call_until_answered("job.update", job=args.job, paused=args.paused)
        _report(client, job, "Paused" if args.paused else "Resumed", args)


def _report(client: BlockingClient, job: Json, deed: str, args: Args) -> None:
    if args.json:
        output.print_json(job)
    elif job["paused"]:
        cure = aimed(f"`swarm job resume {job['name']}`")
        output.say(f"{deed} {job['name']}. It does not fire until {cure}.")
    else:
        schedule = {"cron": job["cron"], "tz": job["tz"], "after": job["next_at"]}
        later = client.call_until_answered("job.next", count=_TIMES_SHOWN - 1, **schedule)["times"]
        output.say(f"{deed} {job['name']}. Next, in {job['tz']}:")
        for slot in (job["next_at"], *later):
            output.say(f"  {times.in_zone(slot, job['tz'])}")


def ls(args: Args) -> None:
    with BlockingClient() as client:
        listing = client.call_until_answered("job.list")
        problems = client.call_until_answered("daemon.info")["problems"]
        agents = client.call_until_answered("agent.list")["agents"]
    if args.json:
        output.print_json(listing)
    elif listing["jobs"]:
        names = {agent["id"]: agent["name"] for agent in agents}
        header = ("NAME", "AGENT", "CRON", "NEXT", "LAST", "STATUS", "PROMPT")
        rows = [_job_row(job, names.get(job["agent"], "(removed)")) for job in listing["jobs"]]
        print_table(header, rows, ("LAST", "CRON"))
    else:
        output.hint(f"No jobs. Add one with: swarm {_EXAMPLE}")
    for problem in problems:
        output.hint(f"warning: {wording.problem(problem)}", output.YELLOW)


def _job_row(job: Json, agent: str) -> list[str]:
    last = job["last_run"]
    return [
        job["name"],
        f"(a new {job['spawn']['engine']})" if job.get("spawn") else agent,
        job["cron"],
        "paused" if job["paused"] else times.in_zone(job["next_at"], job["tz"]),
        times.local(last["due_at"]) if last else "",
        last["status"] if last else "",
        job["prompt"],
    ]


def remove(args: Args) -> None:
    with BlockingClient() as client:
        removed = client.call("job.remove", job=args.job)
    if args.json:
        output.print_json(removed)
    else:
        output.say(f"Removed {removed['name']}.")


def run(args: Args) -> int:
    with BlockingClient() as client:
        found = client.call("job.run", job=args.job)
        if found["turn"] is None:
            if args.json:
                output.print_json(found)
            output.complain(f"{found['job']} {found['status']}: {found['error']['detail']}")
            return output.FAILED
        agent = client.call_until_answered("agent.get", agent=found["agent"])
        if args.wait:
            turn = client.call_until_answered("turn.get", agent=agent["id"], turn=found["turn"])
            return follow(client, agent, turn["id"], turn["first_seq"] - 1, args)
    if args.json:
        output.print_json(found)
    else:
        output.say(f"Queued {found['turn']} for {agent['name']}.")
    return output.DONE


def history(args: Args) -> None:
    limit = {"limit": args.limit} if args.limit else {}
    with BlockingClient() as client:
        page = client.call_until_answered("job.history", job=args.job, **limit)
    if args.json:
        output.print_json(page)
    elif page["runs"]:
        header = ("DUE", "STATUS", "STARTED", "TOOK", "AGENT", "TURN", "WHY")
        has_several = len({run["agent"] for run in page["runs"]}) > 1
        print_table(header, [_run_row(run, has_several) for run in page["runs"]], ("AGENT",))
    else:
        output.hint(f"No runs yet. `swarm job run {args.job}` fires it now.")


def _run_row(run: Json, names_agent: bool) -> list[str]:
    return [
        times.local(run["due_at"]),
        run["status"],
        times.local(run["started_at"]) if run["started_at"] else "",
        wording.between(run["started_at"], run["ended_at"]),
        run["agent"] if names_agent else "",
        run["turn"] or "",
        run["error"]["detail"] if run["error"] else "",
    ]


def next_(args: Args) -> None:
    params = {"cron": args.cron, "tz": args.tz, "count": args.count}
    with BlockingClient() as client:
        found = client.call_until_answered("job.next", **params)
        if after := args.after:  # One with no zone is in the schedule's, which is now known.
            after = after if after.tzinfo else after.replace(tzinfo=times.zone(found["tz"]))
            found = client.call_until_answered("job.next", after=after.isoformat(), **params)
    if args.json:
        return output.print_json(found)
    for slot in found["times"]:
        output.say(times.in_zone(slot, found["tz"]))
    return None
