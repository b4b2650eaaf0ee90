"""Watch the turns that `wait` waits for on one machine."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.client.retry import Retry
from trio_swarm.frontends.cli.problem_warnings import ProblemWarnings
from trio_swarm.frontends.cli.results import with_whole_result
from trio_swarm.frontends.cli.screen import QUIET_SECONDS
from trio_swarm.frontends.cli.turn_pages import all_turns
from trio_swarm.frontends.shared import goals
from trio_swarm.protocol.errors import SwarmError

_TYPES = (
    *("turn.started", "turn.ended", "request.opened", "request.closed"),
    *("agent.state", "agent.removed", "agent.updated", "background"),
)


_RELATIVES = ("joined", "continued_by")


class Sighting(NamedTuple):
    """An agent, the awaited turns that have ended since the last look, and the next of them."""

    host: str | None
    agent: Json
    ended: list[Json]
    unfinished: Json | None
    background: list[str]
    """The tasks that it is still waited for."""


class _Awaited(NamedTuple):
    """What is waited for of one agent."""

    turns: list[str]
    """Those whose ends have not been told."""
    causes: frozenset[str]
    """All whose background work and sequels are waited for."""
    latest: str | None
    """Turns after this one have yet to be looked through for sequels."""


News = Sighting | str | Exception
"""A string is a warning."""


class TurnWaiter:
    """Events only say when to look. What is told is read afresh, so a new connection loses none."""

    def __init__(
        self,
        host: str | None,
        words: list[str],
        called_at: float,
        tell: Callable[[News], None],
        *,
        background: bool,
        only: str | None = None,
    ) -> None:
        """Takes a first look at each agent. `called_at` is by this machine's clock.

        With `only`, it waits for that turn and what follows from it, and not for a goal.
        """
        self._only = only
        self._host, self._tell, self._background = host, tell, background
        self._client = client = BlockingClient(host=host)
        self._problems = ProblemWarnings(client, tell)
        self._connection, self._retry = 0, Retry()
        self.pending: dict[str, _Awaited] = {}
        try:
            self._find_turns(words, called_at + client.route.login.skew)
            while self._connection != client.connections:
                self._advance()
        except BaseException:
            client.close()
            raise

    def watch(self) -> None:
        """Until all have ended. It blocks while its link is down, so it is given a thread."""
        with self._client as client:
            client.route.patience, client.route.report = math.inf, self._tell
            try:
                while self.pending:
                    self._advance()
                    if self.pending:
                        self._problems.check(self.pending)
            except Exception as error:
                self._tell(error)

    def _find_turns(self, words: list[str], called_at: float) -> None:
        client, then = self._client, datetime.fromtimestamp(called_at, UTC).isoformat()
        found = [client.call_until_answered("agent.get", agent=word) for word in words]
        for id_, agent in {agent["id"]: agent for agent in found}.items():
            if self._only is not None:
                turn = client.call_until_answered("turn.get", agent=id_, turn=self._only)["id"]
                self.pending[id_] = _Awaited([turn], frozenset([turn]), turn)
                continue
            if agent["turn"] is None and agent["phase"] != "working":
                self._tell(Sighting(self._host, agent, [], None, []))
                continue
            # All turns since it last rested count, so that the answer is the same at any time.
            latest = agent["turn"] or "t0"  # A merge can be queued for work that was done by hand.
            began = _number(agent.get("work_began") or agent["turn"] or "t1")
            numbers = {*range(began, _number(latest) + 1)}
            numbers |= {_number(turn["id"]) for turn in all_turns(client, id_, then)}
            numbers -= {*map(_number, agent.get("undone", ()))}
            turns = [f"t{number}" for number in sorted(numbers)]
            causes = frozenset([*turns, *agent.get("awaited", ())])
            self.pending[id_] = _Awaited(
                turns, causes, max([agent["turn"], *turns], key=_number) if agent["turn"] else None
            )

    def _advance(self) -> None:
        client = self._client
        try:
            if self._connection != client.connections:
                for id_ in list(self.pending):
                    client.call("events.subscribe", agent=id_, types=_TYPES)
                    self._look(id_)
                self._connection = client.connections
            elif (event := client.next_event(QUIET_SECONDS)) and event["agent"] in self.pending:
                is_news = event["type"] != "agent.updated" or "goal" in event["changes"]
                if is_news:
                    self._look(event["agent"])
        except SwarmError as error:
            client.recover(error, self._retry)

    def _look(self, id_: str) -> None:
        """Nothing is struck off until it is told, since any call may lose the connection."""
        client, (turns, causes, latest) = self._client, self.pending[id_]
        ended: list[Json] = []
        while True:
            unfinished = self._take_ended(id_, turns, ended)
            # Read last, so that it shows whatever those turns left running or caused.
            agent = client.call("agent.get", agent=id_)
            agent |= {} if self._only is None else {"goal": None}
            causes |= {it[name] for it in ended for name in _RELATIVES if it.get(name)}
            has_goal = agent.get("goal") is not None
            if unfinished or not (self._background or has_goal) or agent["turn"] == latest:
                break
            for turn in all_turns(client, id_, after=latest):
                latest = turn["id"]
                links = (turn["id"], turn["continues"], turn.get("caused_by"))
                if has_goal or not causes.isdisjoint(links):
                    turns, causes = [*turns, turn["id"]], causes | {turn["id"]}
        # A goal has its own wait for background work.
        awaited = agent.get("awaited", {}) if self._background and not has_goal else {}
        tasks = [task for turn, its in awaited.items() if turn in causes for task in its]
        self.pending[id_] = _Awaited(turns[len(ended) :], causes, latest)
        if goals.cannot_start(agent) or not (unfinished or tasks or goals.is_open(agent)):
            del self.pending[id_]
        self._tell(Sighting(self._host, agent, ended, unfinished, tasks))

    def _take_ended(self, id_: str, turns: list[str], ended: list[Json]) -> Json | None:
        """Add the next of `turns` to `ended` while they have. Returns the first that has not."""
        for turn in turns[len(ended) :]:
            found: Json = self._client.call("turn.get", agent=id_, turn=turn)
            if not found["ended_at"]:
                return found
            ended.append(with_whole_result(self._client, found))
        return None


def _number(turn: str) -> int:
    return int(turn[1:])
