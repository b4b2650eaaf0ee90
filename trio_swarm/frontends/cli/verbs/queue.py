"""`queue`."""

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.table import print_table
from trio_swarm.frontends.cli.turn_pages import all_turns
from trio_swarm.frontends.shared import queueing, wording


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add_for_agent(
        "queue", queue, "list the prompts that wait, or reorder them", "queue login --first t4"
    )
    parser.add_argument("--first", metavar="TURN", help="move that one to the front")


def queue(args: Args) -> None:
    with BlockingClient() as client:
        agent = client.call_until_answered("agent.get", agent=args.agent)
        if args.first is not None:
            moved = client.call("turn.move", agent=agent["id"], turn=args.first)
            if moved["position"] != 1:
                output.hint(wording.placing(moved, agent["name"]), output.YELLOW)
        turns = queued_turns(client, agent["id"])
    if args.json:
        output.print_json({"turns": turns, "more": False})
    elif turns:
        header = ("PLACE", "TURN", "WAITED", "NOTE", "PROMPT")
        print_table(header, [_row(*each) for each in enumerate(turns, 1)], ("NOTE",))
    else:
        output.hint(f"Nothing is queued for {agent['name']}.")


def queued_turns(client: BlockingClient, agent: str) -> list[Json]:
    return queueing.in_order(all_turns(client, agent, queueing.END_OF_TIME))


def _row(place: int, turn: Json) -> list[str]:
    waited = wording.between(turn["queued_at"])
    return [str(place), turn["id"], waited, queueing.particulars(turn), turn["prompt"]]
