"""Follow work that has just been given to its end, and turn that into an exit status."""

import contextlib
from collections.abc import Collection, Iterator

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.route import HOST_FAILURES
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.follower import Follower
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.frontends.cli.results import with_whole_result
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError


def follow(
    client: BlockingClient,
    agent: Json,
    turn: str,
    after: int,
    args: Args,
    warned: Collection[str] = (),
) -> int:
    """Follow a turn and what it leads to. If the agent has a goal, that decides the status."""
    follower = Follower(client, agent, after, quiet=args.json, warned=warned)
    try:
        with _saying_how_to_go_on(follower):
            ended = follower.follow_turn(turn)
            if goal := follower.follow_goal():
                last = follower.outcome_with(goal, ended)
            else:
                last = follower.follow_work(ended) if args.background else ended | {"id": turn}
    except KeyboardInterrupt:
        return output.DETACHED
    if args.json:
        record = client.call_until_answered("turn.get", agent=agent["id"], turn=last["id"])
        output.print_json(with_whole_result(client, record) | ({"goal": goal} if goal else {}))
        return output.EXIT_STATUS[last["status"]]
    follower.refresh()
    if wakeup := wording.next_wakeup(follower.agent):
        output.hint(wakeup)
    if follower.agent["background"]:
        output.hint(
            f"Background work goes on. `swarm logs -f {follower.agent['name']}` follows it."
        )
    return output.EXIT_STATUS[last["status"]]


def follow_goal(client: BlockingClient, before: Json, args: Args) -> Json:
    """Follow a goal that was opened after the record `before`. Returns the agent at its end."""
    follower = Follower(client, before, before["last_seq"], quiet=args.json)
    with _saying_how_to_go_on(follower):
        follower.follow_goal()
    return follower.agent


@contextlib.contextmanager
def _saying_how_to_go_on(follower: Follower) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        follower.screen.end_line()
        name = follower.agent["name"]
        output.hint(f"\nDetached. {name} goes on working.", None)
        output.hint(f"`swarm logs -f {name}` follows it; `swarm cancel {name}` ends the turn.")
        raise
    except SwarmError as error:
        follower.screen.end_line()
        if error.code not in (Code.DAEMON_NOT_RUNNING, Code.DAEMON_NOT_ANSWERING, *HOST_FAILURES):
            raise
        cure = f"`swarm wait {follower.agent['name']}` gets the outcome."
        raise SwarmError(error.code, f"{error} {cure}") from None
