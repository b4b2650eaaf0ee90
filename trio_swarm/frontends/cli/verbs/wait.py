"""`wait`."""

import math
import sys
import time
from datetime import UTC, datetime

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output, wording
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.times import seconds
from trio_swarm.frontends.cli.troubles import Troubles
from trio_swarm.frontends.cli.verbs.listing import all_turns
from trio_swarm.protocol.errors import Code, SwarmError

_WORST_FIRST = ("failed", "interrupted", "cancelled", "done")
_TYPES = ("turn.ended", "request.opened", "agent.state", "agent.removed")


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add_for_agent(
        "wait",
        wait,
        "wait for agents' unfinished turns, and exit by the worst outcome",
        "wait --timeout 600 --or-blocked login docs",
        several=True,
    )
    parser.add_argument("--timeout", metavar="S", type=seconds, help="give up with status 124")
    parser.add_argument(
        "--or-blocked", action="store_true", help="return with status 3 if one needs a person"
    )


class Waiting:
    """Events only say when to look. What is reported is read afresh, so a restart loses nothing."""

    def __init__(self, client: BlockingClient, args: Args, called_at: str) -> None:
        self.screen = Screen(sys.stdout, sys.stderr)
        self.agents: dict[str, Json] = {}
        self.pending: dict[str, list[str]] = {}
        self.ended: list[Json] = []
        self.troubles = Troubles(client, self.screen)
        self._client = client
        self._is_json = args.json
        self._told: set[tuple[str, str]] = set()
        self._connection = 0
        for word in args.agents:
            agent = client.call_until_answered("agent.get", agent=word)
            self.agents[agent["id"]] = agent
        for id_, agent in self.agents.items():
            unfinished = [turn["id"] for turn in all_turns(client, id_, called_at)]
            if turns := unfinished or list(filter(None, [agent["turn"]])):
                self.pending[id_] = turns
            else:
                output.hint(f"{agent['name']} has had no turn.")

    def blocked(self) -> list[Json]:
        agents = (self.agents[id_] for id_ in self.pending)
        return [agent for agent in agents if agent["requests"] or agent["state"] == "held"]

    def advance(self, timeout: float | None) -> None:
        client = self._client
        try:
            if self._connection != client.connections:
                for id_ in list(self.pending):
                    client.call("events.subscribe", agent=id_, types=_TYPES)
                    self._look(id_)
                self._connection = client.connections
            elif (event := client.next_event(timeout)) and event["agent"] in self.pending:
                self._look(event["agent"])
        except SwarmError as error:
            if error.code != Code.CONNECTION_LOST:
                raise
            client.reconnect()

    def _look(self, id_: str) -> None:
        agent = self.agents[id_] = self._client.call("agent.get", agent=id_)
        turns = self.pending[id_]
        while (
            turns and (turn := self._client.call("turn.get", agent=id_, turn=turns[0]))["ended_at"]
        ):
            turns.pop(0)
            self.ended.append(turn)
            if not self._is_json:
                self._report(agent, turn)
        if not turns:
            del self.pending[id_]
            return
        for request in agent["requests"]:
            how = wording.how_to_answer(agent, request)
            self._tell_once(agent, f"{request['id']} {wording.asking(request)}\n  {how}")
        if agent["state"] == "held":
            self._tell_once(agent, f"held: {agent['reason']['detail']}")
        if agent["state"] == "detached":
            self._tell_once(agent, f"detached. `swarm resume {agent['name']}` runs its queue.")

    def _report(self, agent: Json, turn: Json) -> None:
        if turn["result"]:
            self.screen.reply(turn["result"])
        outcome = wording.outcome(turn["id"], turn, turn["ended_at"])
        self.screen.remark(f"{agent['name']}: {outcome}", output.COLOURS.get(turn["status"]))
        if agent["background"]:
            self._tell_once(agent, f"background work goes on: {'; '.join(agent['background'])}")

    def _tell_once(self, agent: Json, text: str) -> None:
        if (agent["id"], text) not in self._told:
            self._told.add((agent["id"], text))
            self.screen.remark(f"{agent['name']}: {text}", output.YELLOW)


def wait(args: Args) -> int:
    began = time.monotonic()
    deadline = math.inf if args.timeout is None else began + args.timeout
    # Before a daemon that we start has recorded how the last one's turns ended.
    called_at = datetime.now(UTC).isoformat()
    with BlockingClient() as client:
        waiting, status = Waiting(client, args, called_at), None
        screen = waiting.screen
        try:
            waiting.advance(0)
            while waiting.pending and status is None:
                names = ", ".join(waiting.agents[id_]["name"] for id_ in waiting.pending)
                left = deadline - time.monotonic()
                if args.or_blocked and waiting.blocked():
                    status = output.BLOCKED
                elif left <= 0:
                    screen.remark(f"Timed out. Still unfinished: {names}.", output.YELLOW)
                    status = output.TIMED_OUT
                else:
                    screen.status(
                        f"{wording.duration(time.monotonic() - began)} waiting for {names}"
                    )
                    waiting.advance(min(left, screen.patience))
                    waiting.troubles.check(waiting.pending)
        finally:
            screen.end_line()
        if args.json:
            _print_turns(client, waiting, len(args.agents))
    worst = _worst(waiting.ended)
    return status or output.EXIT_STATUS[worst["status"] if worst else "done"]


def _print_turns(client: BlockingClient, waiting: Waiting, agents: int) -> None:
    """The shape depends on the command line alone: a Turn for one agent, a list for several."""
    unfinished = [
        client.call_until_answered("turn.get", agent=id_, turn=turns[0])
        for id_, turns in waiting.pending.items()
    ]
    if agents > 1:
        output.print_json({"turns": waiting.ended + unfinished})
        return
    output.print_json(unfinished[0] if unfinished else _worst(waiting.ended))


def _worst(turns: list[Json]) -> Json | None:
    """Of several that are as bad, the latest."""
    return min(reversed(turns), key=lambda turn: _WORST_FIRST.index(turn["status"]), default=None)
