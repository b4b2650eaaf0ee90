"""`wait`."""

import contextlib
import math
import sys
import time

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import aimed
from trio_swarm.frontends.cli import host_choice, output, several
from trio_swarm.frontends.cli.parsing import Args, Verbs, add_no_background
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.turn_waiter import News, Sighting, TurnWaiter
from trio_swarm.frontends.shared import goals, standing, wording
from trio_swarm.frontends.shared.times import seconds


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add_for_agent(
        "wait",
        wait,
        "wait for agents' work, and exit by the worst outcome",
        "wait --timeout 600 --or-blocked login docs",
        several=True,
    )
    parser.add_argument("--timeout", metavar="S", type=seconds, help="give up with status 124")
    parser.add_argument(
        "--or-blocked", action="store_true", help="return with status 3 if one needs a person"
    )
    parser.add_argument("--turn", metavar="TURN", help="only for that turn of one agent")
    parser.add_argument("--any", action="store_true", help="return when the first agent is through")
    add_no_background(parser)


class Waiting:
    """What the waiters have told, one for each machine."""

    def __init__(self, *, is_json: bool, wants_any: bool) -> None:
        self.screen = Screen(sys.stdout, sys.stderr)
        self.pending: dict[tuple[str | None, str], Sighting] = {}
        self.ended: list[Json] = []
        self.goals: dict[tuple[str | None, str], Json] = {}
        """Those that have ended, by host and agent. Each speaks for all of its agent's turns."""
        self.is_satisfied = False
        """Whether any one agent would do, and one is through."""
        self._is_json, self._wants_any = is_json, wants_any
        self._withheld: dict[tuple[str | None, str], list[Json]] = {}
        """With `wants_any`, the ended turns of each agent that is not through yet."""
        self._told: set[tuple[str, str]] = set()

    def names(self) -> str:
        return ", ".join(seen.agent["name"] for seen in self.pending.values())

    def is_blocked(self) -> bool:
        agents = (seen.agent for seen in self.pending.values())
        # One that has just failed needs a person too, but its outcome is about to be told.
        return any(standing.attention(one) and one["phase"] in standing.BUSY for one in agents)

    def unfinished(self) -> list[Json]:
        turns = ((seen.host, seen.unfinished) for seen in self.pending.values())
        return [_with_host(host, turn) for host, turn in turns if turn]

    def take(self, news: News) -> None:
        if isinstance(news, Exception):
            raise news
        if isinstance(news, str):
            return self.screen.remark(news, output.YELLOW)
        agent: Json = news.agent | {"name": host_choice.full_name(news.host, news.agent["name"])}
        is_open = goals.is_open(agent) and agent["phase"] != "idle"
        is_pending, ended = news.unfinished or news.background or is_open, news.ended
        is_pending = is_pending and not goals.cannot_start(agent)
        if self._wants_any:
            self._withheld.setdefault((news.host, agent["id"]), []).extend(ended)
            ended = [] if is_pending else self._withheld.pop((news.host, agent["id"]))
            self.is_satisfied |= bool(ended or (agent.get("goal") or {}).get("outcome"))
        for turn in ended:
            if not self._is_json:
                self._report(agent, turn)
            self.ended.append(_with_host(news.host, turn))
        if news.background and not news.unfinished:
            self._tell_once(agent, wording.waiting_for(news.background))
        elif news.ended and agent["background"] and not (news.unfinished or self._is_json):
            self._tell_once(agent, f"background work goes on: {'; '.join(agent['background'])}")
        goal = agent.get("goal")
        if is_pending:
            self.pending[news.host, agent["id"]] = news._replace(agent=agent)
            self._tell_obstacles(agent)
        elif goal and goal["outcome"]:
            self.pending.pop((news.host, agent["id"]), None)
            self.goals[news.host, agent["id"]] = goal
            if news.unfinished:  # It cannot start, so only a queued turn can carry its goal.
                self.ended.append(_with_host(news.host, news.unfinished))
            if not self._is_json:
                colour = output.COLOURS.get(goal["outcome"])
                self.screen.remark(f"{agent['name']}: {goals.outcome(agent)}", colour)
        elif not self.pending.pop((news.host, agent["id"]), None) and not news.ended:
            but = " that is not undone" if agent.get("undone") else ""
            output.hint(f"{agent['name']} has had no turn{but}.")
        return None

    def _tell_obstacles(self, agent: Json) -> None:
        for request in agent["requests"]:
            how = wording.how_to_answer(agent, request)
            self._tell_once(agent, f"{request['id']} {wording.asking(request)}\n  {how}")
        if agent["state"] == "held":
            self._tell_once(agent, f"held: {agent['reason']['detail']}")
        if goals.is_open(agent) and (why := agent["goal"]["reason"]):
            self._tell_once(agent, f"waiting: {why['detail']}")
        if agent["state"] == "detached":
            cure = aimed(f"`swarm resume {agent['name']}` runs its queue.")
            self._tell_once(agent, f"detached. {cure}")

    def _report(self, agent: Json, turn: Json) -> None:
        told = (it["id"] for it in self.ended if it["agent"] == turn["agent"])
        if turn["result"] and turn.get("joined") not in told:
            self.screen.reply(turn["result"])
        if turn["result_truncated"]:
            self._tell_once(agent, f"the engine gave only the end of {turn['id']}'s result.")
        outcome = wording.outcome(turn["id"], turn, turn["ended_at"])
        self.screen.remark(f"{agent['name']}: {outcome}", output.COLOURS.get(turn["status"]))
        if wakeup := wording.next_wakeup(agent):
            self._tell_once(agent, wakeup)

    def _tell_once(self, agent: Json, text: str) -> None:
        if (agent["name"], text) not in self._told:
            self._told.add((agent["name"], text))
            self.screen.remark(f"{agent['name']}: {text}", output.YELLOW)


def wait(args: Args) -> int:
    import queue  # The other verbs need not pay for these.
    import threading

    if args.turn is not None and several.is_list(args):
        args.parser.error("--turn is for one agent, since each numbers its own")
    began = time.monotonic()
    deadline = math.inf if args.timeout is None else began + args.timeout
    # Before a daemon that we start has recorded how the last one's turns ended.
    called_at = time.time()
    news: queue.SimpleQueue[News] = queue.SimpleQueue()
    for host, words in host_choice.by_host(several.chosen(args)).items():
        waiter = TurnWaiter(
            host, words, called_at, news.put, background=args.background, only=args.turn
        )
        threading.Thread(target=waiter.watch, daemon=True).start()
    waiting, status = Waiting(is_json=args.json, wants_any=args.any), None
    screen = waiting.screen
    try:
        while status is None:
            left = deadline - time.monotonic()
            if not news.empty():
                waiting.take(news.get())
            elif waiting.is_satisfied or not waiting.pending:
                break
            elif args.or_blocked and waiting.is_blocked():
                status = output.BLOCKED
            elif left <= 0:
                screen.remark(f"Timed out. Still unfinished: {waiting.names()}.", output.YELLOW)
                status = output.TIMED_OUT
            else:
                elapsed = wording.duration(time.monotonic() - began)
                screen.status(f"{elapsed} waiting for {waiting.names()}")
                with contextlib.suppress(queue.Empty):
                    waiting.take(news.get(timeout=min(left, screen.patience)))
    finally:
        screen.end_line()
    # A turn that is continued has the outcome of its continuation.
    counted = [turn for turn in waiting.ended if not (args.background and turn["continued_by"])]
    counted = [turn for turn in counted if _key(turn) not in waiting.goals]
    outcomes = [
        *(it["status"] for it in counted),
        *(it["outcome"] for it in waiting.goals.values()),
    ]
    ended = [_with_goal(turn, waiting.goals.get(_key(turn))) for turn in waiting.ended]
    unfinished = waiting.unfinished()
    # The shape depends on the command line alone: a Turn for one agent, a list for several.
    if args.json and several.is_list(args):
        output.print_json({"turns": ended + unfinished})
    elif args.json:
        decisive = _worst(counted) or next(reversed(ended), None)
        output.print_json(unfinished[0] if unfinished else decisive)
    return status or output.exit_status(outcomes)


def _key(turn: Json) -> tuple[str | None, str]:
    return turn.get("host"), turn["agent"]


def _with_goal(turn: Json, goal: Json | None) -> Json:
    return turn | {"goal": goal} if goal else turn


def _with_host(host: str | None, turn: Json) -> Json:
    return turn | {"host": host} if host else turn


def _worst(turns: list[Json]) -> Json | None:
    """Of several that are as bad, the latest."""
    rank = output.WORST_FIRST.index
    return min(reversed(turns), key=lambda turn: rank(turn["status"]), default=None)
