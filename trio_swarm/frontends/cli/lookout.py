"""Watch the turns that `wait` waits for on one machine."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli.screen import QUIET_SECONDS
from trio_swarm.frontends.cli.troubles import Troubles
from trio_swarm.frontends.cli.verbs.listing import all_turns
from trio_swarm.protocol.errors import Code, SwarmError

_TYPES = (
    *("turn.started", "turn.ended", "request.opened", "request.closed"),
    *("agent.state", "agent.removed"),
)


class Sighting(NamedTuple):
    """An agent, the awaited turns that have ended since the last look, and the next of them."""

    host: str | None
    agent: Json
    ended: list[Json]
    unfinished: Json | None


News = Sighting | str | Exception
"""A string is a warning."""


class Lookout:
    """Events only say when to look. What is told is read afresh, so a new connection loses none."""

    def __init__(
        self, host: str | None, words: list[str], called_at: float, tell: Callable[[News], None]
    ) -> None:
        """Takes a first look at each agent. `called_at` is by this machine's clock."""
        self._host, self._tell = host, tell
        self._client = client = BlockingClient(host=host)
        self._troubles = Troubles(client, tell)
        self._connection = 0
        self.pending: dict[str, list[str]] = {}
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
                        self._troubles.check(self.pending)
            except Exception as error:
                self._tell(error)

    def _find_turns(self, words: list[str], called_at: float) -> None:
        client, then = self._client, datetime.fromtimestamp(called_at, UTC).isoformat()
        found = [client.call_until_answered("agent.get", agent=word) for word in words]
        for id_, agent in {agent["id"]: agent for agent in found}.items():
            unfinished = [turn["id"] for turn in all_turns(client, id_, then)]
            if turns := unfinished or list(filter(None, [agent["turn"]])):
                self.pending[id_] = turns
            else:
                self._tell(Sighting(self._host, agent, [], None))

    def _advance(self) -> None:
        client = self._client
        try:
            if self._connection != client.connections:
                for id_ in list(self.pending):
                    client.call("events.subscribe", agent=id_, types=_TYPES)
                    self._look(id_)
                self._connection = client.connections
            elif (event := client.next_event(QUIET_SECONDS)) and event["agent"] in self.pending:
                self._look(event["agent"])
        except SwarmError as error:
            if error.code != Code.CONNECTION_LOST:
                raise
            client.reconnect()

    def _look(self, id_: str) -> None:
        """Nothing is struck off until it is told, since any call may lose the connection."""
        agent, turns = self._client.call("agent.get", agent=id_), self.pending[id_]
        ended, unfinished = [], None
        for turn in turns:
            found = self._client.call("turn.get", agent=id_, turn=turn)
            if not found["ended_at"]:
                unfinished = found
                break
            ended.append(found)
        del turns[: len(ended)]
        if not turns:
            del self.pending[id_]
        self._tell(Sighting(self._host, agent, ended, unfinished))
