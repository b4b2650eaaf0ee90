"""`apply`: start the tasks of a backlog."""

import shlex

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output, progress, starting
from trio_swarm.frontends.cli.backlog_file import BacklogFile
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.shared import standing, times, wording
from trio_swarm.protocol.errors import SwarmError


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add("apply", apply, "start the tasks in a backlog file", "apply -d night.toml")
    parser.add_argument("file", metavar="FILE", help="a TOML file, whose keys are `run`'s flags")
    parser.add_argument("-d", "--detach", action="store_true", help="return once they are stored")
    parser.add_argument("--dry-run", action="store_true", help="only check it, and show the order")


def apply(args: Args) -> int:
    file = BacklogFile(args.file)
    with BlockingClient() as client:
        login, listed = client.route.login, file.tasks(client.route)
        asked = {"tasks": listed, "env": login.env, "umask": login.umask, "dry_run": args.dry_run}
        try:
            tasks = starting.submit(client, "backlog.apply", asked)["tasks"]
        except SwarmError as error:
            raise file.located(error) from None
        scope = f"--scope {shlex.quote(file.scope)}"
        if not args.json:
            _print_plan(tasks, {task["name"]: task for task in listed}, args)
        if is_followed := not (args.detach or args.dry_run):
            try:
                tasks = progress.follow(client, tasks)
            except KeyboardInterrupt:
                output.hint(f"\nDetached. The tasks go on. `swarm stop {scope}` ends them.", None)
                return output.DETACHED
    if args.json:
        output.print_json({"tasks": tasks})
    elif is_followed:
        _print_outcomes(tasks)
    elif not args.dry_run:
        output.hint(f"`swarm wait {scope}` waits for them, and `swarm digest {scope}` reports.")
    return progress.exit_status(tasks) if is_followed else output.DONE


def _print_plan(tasks: list[Json], asked: dict[str, Json], args: Args) -> None:
    new = [task for task in tasks if task["status"] == "new"]
    rows = [
        [
            str(task["level"]),
            task["name"],
            ", ".join(agent["engine"] for agent in task["agents"]),
            ", ".join((task["agents"][0]["goal"] or {}).get("after", ())),
        ]
        for task in new
    ]
    if rows:
        print_table(("STEP", "NAME", "ENGINE", "AFTER"), rows)
    # A table would clip these, and the end of a command matters as much as its start.
    alike: dict[str, list[str]] = {}
    for task in new:
        alike.setdefault(_powers(task["agents"], asked[task["name"]]), []).append(task["name"])
    for powers, names in alike.items():
        output.say(
            f"\n{'Every task' if len(names) == len(new) > 1 else ', '.join(names)}:", output.BOLD
        )
        output.say(wording.indented(powers))
    deed = "Would create" if args.dry_run else "Created"
    old = f" {len(tasks) - len(new)} had been applied before." if new != tasks else ""
    gap = "\n" if new else ""
    output.say(f"{gap}{deed} {wording.counted(len(new), 'task')}.{old}")
    for task in tasks:
        if task["status"] == "changed":
            its = " ".join(agent["name"] for agent in task["agents"])
            cure = f"To run it anew, `swarm rm {its}` and apply again."
            output.hint(
                f"{task['name']} has changed in the file, and is left as it was. {cure}",
                output.YELLOW,
            )


def _powers(agents: list[Json], asked: Json) -> str:
    """Say all that a task may do with nobody asked."""
    agent, goal = agents[0], agents[0]["goal"] or {}
    is_script = any(it["engine"] == "shell" for it in agents)
    facts = {
        "in": wording.folder(agent["repository"] or agent["cwd"])
        + ("" if agent["branch"] else ", with no worktree"),
        "permissions": "all" if is_script else agent["permissions"],
        "script": is_script and wording.indented(asked["prompt"].strip(), " " * 13).lstrip(),
        "sandbox": agent["sandbox"] and "yes",
        "allow": ", ".join(agent["allow"]),
        "deny": ", ".join(agent["deny"]),
        "arguments": shlex.join(asked.get("args", ())),
        "profile": agent["profile"],
        "fallback": ", ".join(agent["fallback"]),
        "spend cap": wording.joined(
            agent["max_usd"] and f"${agent['max_usd']:g}",
            agent["max_tokens"] and f"{agent['max_tokens']:,} tokens",
        ),
        "requests": (wait := agent["request_timeout"]) and f"denied after {wording.duration(wait)}",
        "check": goal.get("check") or "none",
        "review": goal.get("review"),
        "land": goal.get("land"),
        "starts": goal.get("at") and f"not before {times.dated(goal['at'])}",
    }
    return "\n".join(f"{label:<12} {value}" for label, value in facts.items() if value)


def _print_outcomes(tasks: list[Json]) -> None:
    agents = [agent for task in tasks for agent in task["agents"]]
    rows = [
        [
            agent["name"],
            standing.progress(agent),
            wording.cost(agent["usage"]),
            progress.about(agent),
        ]
        for agent in agents
    ]
    print()
    print_table(("NAME", "STATUS", "COST", "RESULT"), rows, ("COST",))
    output.hint(f"`swarm digest --scope {shlex.quote(agents[0]['scope'])}` says what to do next.")
