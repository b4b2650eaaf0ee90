"""`undo`."""

import os

from trio_swarm.client.blocking import BlockingClient
from trio_swarm.client.route import aimed
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs, add_brief
from trio_swarm.frontends.shared import timeline


def add_verbs(verbs: Verbs) -> None:
    summary = "take back the last turn: its files and its conversation"
    parser = verbs.add_for_agent("undo", undo, summary, "undo --to t2 login")
    parser.add_argument("--to", metavar="TURN", help="go to the end of that turn instead")
    add_brief(parser)


def undo(args: Args) -> None:
    params = {"agent": args.agent, "to": args.to, "brief": args.brief, "key": os.urandom(16).hex()}
    with BlockingClient() as client:
        done = client.call_until_answered("agent.undo", **params)
    if args.json:
        return output.print_json(done)
    output.say(aimed(timeline.undone(done, done["name"])))
    for warning in done["warnings"]:
        output.hint(f"warning: {warning}", output.YELLOW)
    return None
