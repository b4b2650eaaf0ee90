"""Following several tasks to their ends, with a line for each."""

import math
import os
import sys
import time
from collections import Counter

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.retry import Retry
from trio_swarm.frontends.cli import output, table
from trio_swarm.frontends.cli.screen import QUIET_SECONDS
from trio_swarm.frontends.shared import goals, standing, wording
from trio_swarm.frontends.shared.plain_text import one_line, plain
from trio_swarm.protocol.errors import SwarmError

_FRAME_SECONDS = 0.2
_STYLES = {"done": output.GREEN, "failed": output.RED, None: None}


def follow(client: BlockingClient, tasks: list[Json]) -> list[Json]:
    """Return the tasks of a `backlog.apply` with their agents as they have ended."""
    agents = {agent["id"]: agent for task in tasks for agent in task["agents"]}
    board, retry, connection = _Board(agents), Retry(math.inf), 0
    client.route.patience, client.route.report = math.inf, board.remark
    try:
        while True:
            try:
                if connection != client.connections:
                    _subscribe(client, agents)
                    connection = client.connections
                if all(map(outcome, agents.values())):
                    break
                board.show()
                _take_events(client, agents)
            except SwarmError as error:
                client.recover(error, retry)
    finally:
        board.clear()
    return [task | {"agents": [agents[it["id"]] for it in task["agents"]]} for task in tasks]


def outcome(agent: Json) -> str | None:
    if agent.get("removed") and agent["phase"] in standing.BUSY:
        return "cancelled"
    if goal := agent["goal"]:
        return goal["outcome"] and str(goal["outcome"])
    is_through = not (agent["current_turn"] or agent["awaited"]) and agent["phase"] != "idle"
    if is_through and agent["phase"] in standing.BUSY:
        return "done"  # A script has left something running.
    return str(agent["phase"]) if is_through else "cancelled" if agent["undone"] else None


def exit_status(tasks: list[Json]) -> int:
    """By the worst of the tasks, each of which is as good as its best attempt."""
    ends = ([outcome(agent) or "cancelled" for agent in task["agents"]] for task in tasks)
    return output.exit_status(
        "done" if "done" in its else min(its, key=output.WORST_FIRST.index) for its in ends
    )


def about(agent: Json) -> str:
    """What it is doing, or how it ended."""
    if requests := agent["requests"]:
        return wording.joined(requests[0]["title"], wording.how_to_answer(agent, requests[0]))
    if why := standing.why_not_working(agent):
        return why.partition("\n")[0]
    if outcome(agent):
        goal = agent["goal"] or {}
        return wording.joined(goal.get("url") or (goal.get("commit") or "")[:10], goals.size(agent))
    return standing.doing(agent)


def _subscribe(client: BlockingClient, agents: dict[str, Json]) -> None:
    reply = client.call("events.subscribe", types=["agent.updated", "agent.removed"])
    living = {agent["id"]: agent for agent in reply["agents"]}
    for id_, agent in agents.items():
        agent |= living.get(id_) or {"removed": True}


def _take_events(client: BlockingClient, agents: dict[str, Json]) -> None:
    """Wait for news, and then take all that follows within one frame."""
    event, until = client.next_event(QUIET_SECONDS), time.monotonic() + _FRAME_SECONDS
    while event:
        if (agent := agents.get(event.get("agent", ""))) and event["seq"] > agent["last_seq"]:
            agent |= event.get("changes") or {"removed": True}
        left = until - time.monotonic()
        event = client.next_event(left) if left > 0 else None


class _Board:
    """On a terminal the lines are drawn again in place. Otherwise each change gets a new one."""

    def __init__(self, agents: dict[str, Json]) -> None:
        self._agents = agents
        self._width = max(table.width(agent["name"]) for agent in agents.values())
        self._height = 0
        self._told: dict[str, object] = {}

    def show(self) -> None:
        if output.is_terminal(sys.stderr):
            return self._draw()
        for id_, agent in self._agents.items():
            news = standing.progress(agent), agent["attention"], standing.why_not_working(agent)
            if self._told.get(id_) != news:
                self._told[id_] = news
                output.aside(self._line(agent))
        return None

    def remark(self, text: str) -> None:
        self.clear()
        output.hint(text, output.YELLOW)

    def clear(self, then: str = "") -> None:
        sys.stderr.write((f"\r\x1b[{self._height}A\x1b[J" if self._height else "") + then)
        sys.stderr.flush()
        self._height = then.count("\n")

    def _draw(self) -> None:
        columns, rows = os.get_terminal_size(sys.stderr.fileno())
        room, shown = max((rows or 24) - 2, 1), list(self._agents.values())
        if len(shown) > room:
            shown = sorted(shown, key=standing.rank)[:room]
        counts = Counter(standing.status(agent) for agent in self._agents.values())
        summary = ", ".join(f"{count} {word}" for word, count in counts.items())
        lines = [(self._line(agent), _style(agent)) for agent in shown]
        lines.append((wording.joined(summary, "Ctrl-C detaches"), output.DIM))
        fitted = ((table.clip(text, (columns or 80) - 1), style) for text, style in lines)
        self.clear("".join(f"{output.paint(text, style, sys.stderr)}\n" for text, style in fitted))

    def _line(self, agent: Json) -> str:
        name = agent["name"] + " " * (self._width - table.width(agent["name"]))
        status, doing = standing.progress(agent), one_line(about(agent))
        return f"{plain(name)}  {status:<18}  {doing}".rstrip()


def _style(agent: Json) -> str | None:
    ended = outcome(agent)
    return output.YELLOW if agent["attention"] and not ended else _STYLES.get(ended, output.DIM)
