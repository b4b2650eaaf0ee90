"""`search`."""

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs, count, read_prompt
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.shared import times, wording

_PLACES = {
    "turn.queued": "prompt",
    "text": "reply",
    "tool.started": "tool",
    "tool.output": "output",
    "tool.ended": "output",
    "request.opened": "question",
    "request.closed": "answer",
    "turn.ended": "error",
}


def add_verbs(verbs: Verbs) -> None:
    summary = "find text in all transcripts, and exit with 1 if there is none"
    parser = verbs.add("search", search, summary, 'search "connection refused"')
    parser.add_argument("text", metavar="TEXT", help="matched as it is, in any case")
    parser.add_argument("--agent", help="only in that agent's")
    parser.add_argument("--scope", help="only that scope's agents and those with none")
    parser.add_argument(
        "-n", dest="limit", metavar="N", type=count, default=100, help="default: 100"
    )


def search(args: Args) -> int:
    text = read_prompt(args.text).rstrip("\n")
    if not text:
        args.parser.error("TEXT is empty")
    params = {"text": text, "agent": args.agent, "scope": args.scope, "limit": args.limit}
    with BlockingClient() as client:
        found = client.call_until_answered("events.search", **params)
    if args.json:
        output.print_json(found)
    elif found["matches"]:
        rows = [
            [
                match["name"],
                match["turn"] or "",
                times.local(match["time"]),
                _PLACES.get(match["type"], match["type"]),
                match["line"],
            ]
            for match in found["matches"]
        ]
        print_table(("AGENT", "TURN", "WHEN", "IN", "TEXT"), rows, ("WHEN",))
    else:
        output.hint(f"No transcript has {text!r}.")
    if found["more"]:
        output.hint("There are more. Raise -n, or narrow it with --agent.")
    for problem in found["problems"]:
        output.hint(f"warning: {wording.problem(problem)}", output.YELLOW)
    return output.DONE if found["matches"] else output.FAILED
