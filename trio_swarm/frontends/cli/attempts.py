"""`run` with several engines: an attempt on each, and a table that compares them."""

import contextlib
from datetime import datetime

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import host_choice, output, progress, starting, task_flags
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.cli.turn_pages import all_turns
from trio_swarm.frontends.shared import goals, standing, wording
from trio_swarm.protocol.errors import SwarmError


def run(client: BlockingClient, params: Json, args: Args) -> int:
    login = client.route.login
    task = params | {"cwd": task_flags.folder(client.route, args.cwd)}
    try:
        asked = {"tasks": [task], "env": login.env, "umask": login.umask}
        tasks = starting.submit(client, "backlog.apply", asked)["tasks"]
    except SwarmError as error:
        has_place = error.message.startswith("tasks.")
        raise (
            SwarmError(error.code, error.message.partition(": ")[2]) if has_place else error
        ) from None
    agents = tasks[0]["agents"]
    outcome = f"`swarm wait --scope {agents[0]['scope']}` waits for them."
    if not args.detach:
        try:
            tasks = progress.follow(client, tasks)
        except KeyboardInterrupt:
            output.hint(f"\nDetached. The attempts go on. {outcome}", None)
            return output.DETACHED
    if args.json:
        output.print_json({"agents": tasks[0]["agents"]})
    elif args.detach:
        for agent in agents:
            output.say(host_choice.full_name(client.route.host, agent["name"]))
        output.hint(f"Started {len(agents)} attempts. {outcome}")
    else:
        compare(client, tasks[0]["agents"])
    return output.DONE if args.detach else progress.exit_status(tasks)


def compare(client: BlockingClient, agents: list[Json]) -> None:
    header = ("NAME", "STATUS", "CHECK", "SIZE", "TIME", "COST", "NOTE")
    print_table(header, [_row(client, agent) for agent in agents])
    good = [agent["name"] for agent in agents if progress.outcome(agent) == "done"]
    if good and not any(agent["goal"] and agent["goal"]["land"] for agent in agents):
        versus = f"`swarm diff {good[0]} {good[1]}` compares two, and " if good[1:] else ""
        output.hint(f"{versus}`swarm merge {good[0]}` lands one.")


def _row(client: BlockingClient, agent: Json) -> list[str]:
    goal, seconds, size = agent["goal"] or {}, 0.0, goals.size(agent)
    with contextlib.suppress(SwarmError):  # It may have been removed.
        for turn in all_turns(client, agent["id"]):
            if turn["started_at"] and turn["ended_at"] and not turn["joined"]:
                began, ended = map(datetime.fromisoformat, (turn["started_at"], turn["ended_at"]))
                seconds += (ended - began).total_seconds()
        if not size:  # The daemon measures it a moment after the turn.
            found = client.call_until_answered("agent.diff", agent=agent["id"], quick=True)
            size = f"+{found['insertions']} -{found['deletions']}"
    return [
        agent["name"],
        standing.progress(agent),
        goal.get("check_result") or "-",
        size,
        wording.duration(seconds),
        wording.cost(agent["usage"]),
        (standing.why_not_working(agent) or goal.get("url") or "").partition("\n")[0],
    ]
