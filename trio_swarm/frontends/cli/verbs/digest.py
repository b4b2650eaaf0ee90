"""`digest`: what happened while the person was away."""

import sys
from collections import Counter

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import all_hosts, host_choice, output, table
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.shared import digest_sections, times, wording
from trio_swarm.frontends.shared.digest_sections import Item
from trio_swarm.frontends.shared.plain_text import one_line, plain

_NAMES = ("name", "id", "agent", "job")
_STYLES = {
    "good": output.GREEN,
    "bad": output.RED,
    "warn": output.YELLOW,
    "open": output.CYAN,
    "faint": output.DIM,
}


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
    """The hosts' digests as one, in which every name and id has its host."""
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
    summary = digest_sections.summarise(found)
    for title, tone, items in summary.sections:
        output.say(title, _STYLES[tone])
        _print_items(items)
        print()
    output.say(f"Since {times.dated(found['since'])}{where}: {summary.totals}", output.BOLD)
    for remark in summary.remarks:
        output.say(remark)
    if found["more"]:
        output.hint("Not all are listed, but all turns are counted. Try a later --since.")
    for problem in found["problems"]:
        output.hint(f"warning: {wording.problem(problem)}", output.YELLOW)


def _print_items(items: list[Item]) -> None:
    room, widest = table.columns() or 1000, max(len(item.who) for item in items)
    for item in items:
        facts = one_line(wording.joined(item.facts, item.short_command))
        facts = output.paint(table.clip(facts, max(room - widest - 4, 10)), output.DIM, sys.stdout)
        print(f"  {plain(item.who):<{widest}}  {facts}")
        for line in filter(None, map(one_line, (*item.about.split("\n"), item.command))):
            is_command = line.startswith(("swarm ", "git ", "gh ")) or "`swarm " in line
            print(f"    {line if is_command else table.clip(line, room - 4)}")
