"""`digest`: what happened while the person was away."""

import sys
from collections import Counter

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import all_hosts, host_choice, output, table
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.verbs import worktree
from trio_swarm.frontends.shared import goals, standing, times, wording

Item = tuple[str, str, str]
"""Who, the facts, and a line or more about it."""

_NAMES = ("name", "agent", "job")
_GOAL_ENDS = {
    "landed": "Landed",
    "proposed": "Proposed",
    "failed": "Failed",
    "waiting": "Not started",
    "cancelled": "Cancelled",
}
_SECTIONS = (
    ("Needs you", output.YELLOW),
    ("Landed", output.GREEN),
    ("Proposed", output.GREEN),
    ("Goals met", output.GREEN),
    ("Failed", output.RED),
    ("Not started", output.YELLOW),
    ("Interrupted", output.YELLOW),
    ("Cancelled", output.DIM),
    ("Skipped", output.YELLOW),
    ("Moved", output.CYAN),
    ("Done", output.GREEN),
    ("Conflicting", output.YELLOW),
    ("Unmerged", output.CYAN),
    ("Unfinished", output.CYAN),
)


def add_verbs(verbs: Verbs) -> None:
    summary = "sum up what finished, failed, was skipped or needs you"
    parser = verbs.add("digest", digest, summary, "digest --since 22:00")
    parser.add_argument(
        "--since",
        metavar="T",
        type=times.past,
        help="12h, 22:00, yesterday or a date; default: 24h",
    )
    parser.add_argument("--scope", help="only that scope's agents and those with none")
    all_hosts.add_flag(parser)


def digest(args: Args) -> None:
    since = args.since and args.since.isoformat()

    def question(client: BlockingClient) -> Json:
        return dict(client.call_until_answered("digest.read", since=since, scope=args.scope))

    if not args.all_hosts:
        with BlockingClient() as client:
            found = question(client)
        return output.print_json(found) if args.json else print_digest(found)
    for answers in all_hosts.ask(args, question):
        if args.json:
            hosts = [answer.to_json() | {"digest": answer.result or None} for answer in answers]
            output.print_json({"hosts": hosts})
        elif answered := [answer for answer in answers if not answer.error]:
            print_digest(_as_one(answered), f" on {', '.join(one.host for one in answered)}")
        all_hosts.show_failures(args, answers)
    return None


def _as_one(answers: list[all_hosts.HostReply]) -> Json:
    """The hosts' digests as one, in which every name has its host."""
    digests = [answer.result for answer in answers]
    whole: Json = {
        kind: [
            item | {key: host_choice.full_name(host, item[key]) for key in _NAMES if item.get(key)}
            for host, found, _ in answers
            for item in found.get(kind, ())
        ]
        for kind in ("turns", "runs", "agents", "unmerged", "moves")
    }
    whole["turns"].sort(key=lambda turn: turn["ended_at"])
    whole["usage"] = {}
    for field in ("input_tokens", "output_tokens", "cached_tokens", "cost_usd", "estimated_usd"):
        amounts = (found["usage"].get(field) for found in digests)
        known = [amount for amount in amounts if amount is not None]
        whole["usage"][field] = sum(known) if known else None
    return whole | {
        "since": digests[0]["since"],
        "more": any(found["more"] for found in digests),
        "unpriced": sum(found["unpriced"] for found in digests),
        "removed": sum(found.get("removed", 0) for found in digests),
        "counts": sum((Counter(found["counts"]) for found in digests), Counter[str]()),
        "problems": [problem for answer in answers for problem in all_hosts.problems_of(answer)],
    }


def print_digest(found: Json, where: str = "") -> None:
    sections = _sections(found)
    for title, style in _SECTIONS:
        if items := sections[title]:
            output.say(title, style)
            _print_items(items)
            print()
    since = times.dated(found["since"])
    output.say(f"Since {since}{where}: {_totals(found, sections)}", output.BOLD)
    if continued := sum(bool(turn["continued_by"]) for turn in found["turns"]):
        output.say(f"A usage limit or a shutdown paused work {wording.counted(continued, 'time')}.")
    if removed := found.get("removed"):
        output.say(f"That counts {wording.counted(removed, 'turn')} of agents that were removed.")
    if found["more"]:
        output.hint("Not all are listed, but all turns are counted. Try a later --since.")
    for problem in found["problems"]:
        output.hint(f"warning: {wording.problem(problem)}", output.YELLOW)


def _sections(found: Json) -> dict[str, list[Item]]:
    sections: dict[str, list[Item]] = {title: [] for title, _ in _SECTIONS}
    told = _told_by_goal(found)
    for turn in found["turns"]:
        if not (turn["continued_by"] or turn["name"] in told):
            sections[turn["status"].capitalize()].append(_turn_item(turn))
    alike: dict[tuple[str, str, str], list[Json]] = {}
    for run in found["runs"]:
        why = run["error"]["detail"] if run["error"] else "Its agent has since been removed."
        alike.setdefault((run["status"], run["job"], why.partition("\n")[0]), []).append(run)
    for (status, job, why), runs in alike.items():
        due, number = times.local(runs[-1]["due_at"]), sum(run["slots"] for run in runs)
        facts = due if number == 1 else f"{number} times, from {times.local(runs[0]['due_at'])}"
        sections[status.capitalize()].append((f"job {job}", facts, why))
    for agent in found["agents"]:
        _add_agent(sections, agent, found["turns"])
    for work in found.get("unmerged", ()):
        facts = wording.joined(worktree.size(work), host_choice.aimed(f"swarm diff {work['name']}"))
        section = "Conflicting" if work.get("conflicts") else "Unmerged"
        if work["name"] not in told or work.get("conflicts"):
            sections[section].append((work["name"], facts, ""))
    for move in found.get("moves", ()):
        facts = wording.joined(times.local(move["time"]), f"from {move['left']} to {move['to']}")
        sections["Moved"].append((move["name"], facts, move["limit"] or ""))
    return sections


def _told_by_goal(found: Json) -> set[str]:
    """Name the agents with a goal. A turn of theirs that is `done` says nothing of the task."""
    return {
        agent["name"] for agent in found["agents"] if agent.get("goal") or agent.get("is_reviewer")
    }


def _turn_item(turn: Json) -> Item:
    source, unanswered, error = turn["source"], turn["unanswered"], turn["error"]
    facts = wording.joined(
        "undone" if turn.get("undone") else None,
        times.local(turn["ended_at"]),
        wording.between(turn["started_at"], turn["ended_at"]),
        wording.cost(turn["usage"]),
        source.replace(":", " ") if source.startswith("job:") else turn["prompt"],
    )
    lines = [error["detail"] if error else turn["result"]]
    if unanswered:
        lines.append(_denied(unanswered))
    return f"{turn['name']} {turn['turn']}", facts, "\n".join(filter(None, lines))


def _add_agent(sections: dict[str, list[Item]], agent: Json, turns: list[Json]) -> None:
    name, status = agent["name"], standing.progress(agent)
    since = f"since {times.local(agent['active_at'])}"
    goal, work = agent.get("goal"), agent.get("work")
    if goal and goal["outcome"] and not agent["requests"]:
        return _add_ended_goal(sections, agent, turns)
    facts = wording.joined(status, since, agent["queued"] and f"{agent['queued']} queued")
    why = (standing.why_not_working(agent) or "").partition("\n")[0]
    if standing.attention(agent):
        # An error is told once, with its turn if that is listed.
        is_told = any(
            turn["name"] == name and turn["error"] and turn["error"]["detail"] == why
            for turn in turns
        )
        abouts = [_how_to_answer(agent, request) for request in agent["requests"]]
        for about in abouts or ["" if is_told else why]:
            sections["Needs you"].append((name, facts, about))
    elif agent.get("is_reviewer"):
        return None
    elif agent["phase"] in standing.BUSY or agent["state"] == "held":
        sections["Unfinished"].append((name, facts, why or "\n".join(agent["background"])))
    elif work and work["status"] == "landed":
        sections["Landed"].append((name, worktree.size(work), agent["task"]))
    return None


def _add_ended_goal(sections: dict[str, list[Item]], agent: Json, turns: list[Json]) -> None:
    goal = agent["goal"]
    facts = wording.joined(
        goals.stage(agent) if goal["attempt"] > 1 else None,
        times.local(agent["active_at"]),
        goals.size(agent) and worktree.size(agent["work"]),
        goal["commit"] and f"as {goal['commit'][:10]}",
        wording.cost(agent["usage"]),
        goal["stage"] == "passed" and goals.terms(goal),
    )
    lines = [agent["task"], *_ends_of(goal["reason"]["detail"] if goal["reason"] else "")]
    if unanswered := sum(turn["unanswered"] for turn in turns if turn["name"] == agent["name"]):
        lines.append(_denied(unanswered))
    lines.append(host_choice.aimed(goals.next_step(agent)))
    section = _GOAL_ENDS.get(goal["stage"], "Goals met")
    sections[section].append((agent["name"], facts, "\n".join(lines)))


def _ends_of(detail: str) -> list[str]:
    """The first line says what failed, and the last ones say why or what to do."""
    lines = [line for line in detail.split("\n") if line.strip()]
    return [*lines[:1], *lines[1:][-2:]]


def _denied(count: int) -> str:
    return f"! {wording.counted(count, 'request')} denied because nobody answered"


def _how_to_answer(agent: Json, request: Json) -> str:
    return f"{output.one_line(wording.asking(request))}\n{wording.how_to_answer(agent, request)}"


def _print_items(items: list[Item]) -> None:
    room, widest = table.columns() or 1000, max(len(who) for who, _, _ in items)
    for who, facts, about in items:
        facts = table.clip(output.one_line(facts), max(room - widest - 4, 10))
        print(f"  {output.plain(who):<{widest}}  {output.paint(facts, output.DIM, sys.stdout)}")
        for line in filter(None, map(output.one_line, about.split("\n"))):
            is_command = line.startswith(("swarm ", "git ", "gh ")) or "`swarm " in line
            print(f"    {line if is_command else table.clip(line, room - 4)}")


def _totals(found: Json, sections: dict[str, list[Item]]) -> str:
    counts: Counter[str] = Counter(found["counts"])
    told = _told_by_goal(found)  # Each of these counts once, by its goal.
    counts -= Counter(
        it["status"] for it in found["turns"] if it["name"] in told and not it["continued_by"]
    )
    ends = (agent["goal"] for agent in found["agents"] if (agent.get("goal") or {}).get("outcome"))
    counts.update(_GOAL_ENDS.get(goal["stage"], "passed").lower() for goal in ends)
    for run in found["runs"]:
        counts[run["status"]] += run["slots"]
    counts["waiting for you"] = len({who for who, _, _ in sections["Needs you"]})
    counts["unfinished"], counts["landed"] = len(sections["Unfinished"]), len(sections["Landed"])
    order = (
        "landed",
        "proposed",
        "passed",
        "done",
        "failed",
        "not started",
        "interrupted",
        "cancelled",
        "skipped",
        "waiting for you",
        "unfinished",
    )
    words = ", ".join(f"{counts[word]} {word}" for word in order if counts[word])
    unpriced = found["unpriced"]
    gap = f"no cost was reported for {wording.counted(unpriced, 'turn')}" if unpriced else ""
    return wording.joined(words or "nothing has happened", wording.spending(found["usage"]), gap)
