"""`logs`."""

import io
import math
import sys
from collections.abc import Iterator

from trio_swarm.client.blocking import BlockingClient, Feed, Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs, count
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.transcript_printer import TranscriptPrinter
from trio_swarm.frontends.cli.turn_filter import TurnFilter

# Output with no line breaks must not make `-n` read a whole log.
_LONGEST_LINE = 65536


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add_for_agent("logs", logs, "print an agent's transcript", "logs -f -n 20 login")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing what comes")
    part = parser.add_mutually_exclusive_group()
    part.add_argument(
        "-n", "--last", metavar="N", type=count, help="only the last N lines (with --json, events)"
    )
    part.add_argument("--turn", metavar="TURN", help="only that turn; with -f, until it ends")


def logs(args: Args) -> None:
    screen = Screen(sys.stdout, sys.stdout)
    with BlockingClient() as client:
        agent = client.call_until_answered("agent.get", agent=args.agent)
        seq, follow = agent["last_seq"], args.follow and not agent.get("archived")
        printer = TranscriptPrinter(screen, agent.get("undone", ()))
        show = output.print_json if args.json else printer.show
        if args.turn is not None:
            turn = client.call_until_answered("turn.get", agent=agent["id"], turn=args.turn)
            seq = turn["first_seq"] - 1
        elif args.last is None:
            seq = 0
        elif args.json:
            seq = max(seq - args.last, 0)
        else:
            screen.reply(last_lines(client, agent, args.last))
        events = _events(client, agent, seq, screen, follow=follow)
        for event in events if args.turn is None else _of_turn(turn["id"], events):
            show(event)
    screen.end_line()


def _events(
    client: BlockingClient, agent: Json, seq: int, screen: Screen, *, follow: bool
) -> Iterator[Json]:
    if follow:
        client.route.patience = math.inf
    feed = Feed(client, agent["id"], seq)
    while follow or seq < agent["last_seq"]:
        if (event := feed.next(0)) is None:
            screen.flush()
            while (event := feed.next(output.READER_SECONDS)) is None:
                output.check_for_reader()
        yield event
        seq = event["seq"]
        if event["type"] == "agent.removed":
            return


def _of_turn(turn: str, events: Iterator[Json]) -> Iterator[Json]:
    chosen = TurnFilter(turn)
    for event in events:
        yield from chosen.pick(event)
        if event["type"] == "turn.ended" and event["turn"] == turn:
            return


def last_lines(client: BlockingClient, agent: Json, wanted: int) -> str:
    """Read back only until there are enough, so that a long log costs no more than a short one."""
    events: list[Json] = []
    lines: list[str] = []
    page: Json = {"more": wanted > 0, "events": [{"seq": agent["last_seq"] + 1}]}
    room = wanted * _LONGEST_LINE
    while page["more"] and len(lines) <= wanted and sum(map(len, lines)) <= room:
        before = page["events"][0]["seq"]
        limit = max(50, len(events))
        page = client.call_until_answered(
            "events.read", agent=agent["id"], before=before, limit=limit
        )
        events[:0] = page["events"]
        rendered = io.StringIO()
        transcript = TranscriptPrinter(Screen(rendered, rendered), agent.get("undone", ()))
        for event in events:
            transcript.show(event)
        lines = rendered.getvalue().splitlines(keepends=True)
    text = "".join(lines[-wanted:])
    return text if len(text) <= room else "…" + text[-room:]
