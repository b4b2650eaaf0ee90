"""Add up what all agents have used today, for the daily cap.

Each agent's ledger has its own figure. Removing an agent must not give its spending back, so the
figures of those removed today are kept in `spent.json`.
"""

import logging
from collections.abc import Iterable
from datetime import date

import msgspec

from trio_swarm.agents import Agent
from trio_swarm.protocol.records import Usage
from trio_swarm.system import files

logger = logging.getLogger(__name__)


class _Removed(msgspec.Struct):
    format: int
    day: date
    agents: dict[str, Usage]


class Spending:
    def __init__(self, path: str, agents: Iterable[Agent], day: date) -> None:
        self._path = path
        self._day = day
        self._removed = self._read()
        self._by_agent = dict(self._removed)
        self._total = sum(self._removed.values(), Usage())
        for agent in agents:
            self.note(agent, day)

    def on(self, day: date) -> Usage:
        if day != self._day:
            self._day, self._removed, self._by_agent, self._total = day, {}, {}, Usage()
        return self._total

    def note(self, agent: Agent, day: date) -> None:
        total, used = self.on(day), agent.ledger.usage_on(day)
        if used != (before := self._by_agent.get(agent.id, Usage())):
            self._by_agent[agent.id] = used
            self._total = total + used + _negative(before)
        if agent.is_removed and used != Usage():
            self._removed[agent.id] = used
            self._write()

    def _read(self) -> dict[str, Usage]:
        try:
            removed = msgspec.json.decode(files.read(self._path), type=_Removed)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            logger.warning("%s is not counted: %s", self._path, error)
            return {}
        return removed.agents if removed.day == self._day else {}

    def _write(self) -> None:
        try:
            files.replace(self._path, msgspec.json.encode(_Removed(1, self._day, self._removed)))
        except OSError as error:
            logger.warning("%s was not written: %s", self._path, error)


def _negative(usage: Usage) -> Usage:
    return Usage(*(amount and -amount for amount in msgspec.structs.astuple(usage)))
