"""A run in flight: queue its prompt, follow its turn, and keep to its time limit.

Each step starts from the stored record, so a new daemon carries on where the last one died.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

import trio
from msgspec.structs import replace

from trio_swarm.agents import commands
from trio_swarm.agents.agent import Agent
from trio_swarm.agents.ledger import turn_id, turn_number
from trio_swarm.agents.roster import Roster
from trio_swarm.jobs import slots
from trio_swarm.jobs.book import Book, Entry
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Run

# A keeper that never answers must not silence the job for good.
_SURVEY_SECONDS = 30
_ERROR_CHARACTERS = 2000
_MOVES = (events.TurnStarted, events.TurnEnded, events.RequestOpened, events.RequestClosed)
_SKIPS = (Code.AGENT_STOPPED, Code.ENGINE_EXITED)


def reader(agent: Agent) -> str:
    """The engine that a prompt for this agent is written for."""
    return agent.ledger.seat.guest or agent.spec.engine


class Flights:
    def __init__(self, book: Book, roster: Roster, now: Callable[[], datetime]) -> None:
        self._book, self._roster, self._now = book, roster, now
        self._followed: dict[str, dict[str | None, Entry]] = defaultdict(dict)
        """By agent and turn."""
        roster.listen(None, self._hear)

    async def update(self, entry: Entry) -> Run | None:
        """Queue the prompt if that is still to do, and record how far its turn has got."""
        flight = entry.record.flight
        if flight and (agent := self._roster.agents.get(flight.agent)):
            with trio.move_on_after(_SURVEY_SECONDS):
                while not (agent.is_surveyed or agent.is_removed):
                    await agent.next_news().wait()
        async with self._book.change(entry) as draft:
            if draft.record.flight is None:
                return None
            run = await self._progress(entry, draft.record.flight)
            draft.record = slots.followed(draft.record, run)
        return run

    async def follow(self, entry: Entry) -> None:
        """Returns when the job has no run in flight."""
        began: dict[int, float] = {}
        while True:
            changed = entry.changed
            if (run := await self.update(entry)) is None or run.ended_at:
                return
            agent, deadline = self._roster.agents.get(run.agent), math.inf
            running, timeout = agent and agent.ledger.running, entry.record.timeout
            if agent and running and turn_id(running.number) == run.turn:
                # From here on Trio's clock, so that time spent suspended does not count.
                elapsed = max((self._now() - running.started_at).total_seconds(), 0)
                start = began.setdefault(running.number, trio.current_time() - elapsed)
                if timeout and trio.current_time() >= start + timeout:
                    why = Reason(
                        Code.TIMEOUT, f"It ran past its job's time limit of {timeout:g} s."
                    )
                    await commands.cancel(agent, running.number, why)
                elif timeout:
                    deadline = start + timeout
            with trio.move_on_at(deadline):
                await changed.wait()

    def _hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        if agent.is_removed:
            for entry in self._followed.pop(agent.id, {}).values():
                entry.stir()
        elif followed := self._followed.get(agent.id):
            for event in logged:
                if isinstance(event, _MOVES) and event.turn in followed:
                    followed.pop(event.turn).stir()

    async def _progress(self, entry: Entry, run: Run) -> Run:
        try:
            agent = self._find(run.agent)
            if run.turn is None:
                run = replace(run, turn=await _queue(agent, entry.record))
            turn = agent.turn(turn_number(run.turn))
            run = replace(run, started_at=run.started_at or turn.started_at)
            while turn.continued_by:
                turn = agent.turn(turn_number(turn.continued_by))
        except SwarmError as error:
            run = replace(run, ended_at=self._now(), error=Reason(error.code, error.message))
            if run.turn and error.code == Code.AGENT_NOT_FOUND:
                return replace(run, status="cancelled")
            return replace(run, status="skipped" if error.code in _SKIPS else "failed")
        if turn.ended_at is None:
            self._followed[agent.id][turn.id] = entry
        why = turn.error and replace(turn.error, detail=turn.error.detail[:_ERROR_CHARACTERS])
        return replace(run, turn=turn.id, status=turn.status, error=why, ended_at=turn.ended_at)

    def _find(self, agent: str) -> Agent:
        if problem := self._roster.unreadable.get(agent):
            raise SwarmError(problem.code, problem.detail)
        if agent not in self._roster.agents:
            cure = "Give the job another with `swarm job edit JOB --agent AGENT`."
            raise SwarmError(Code.AGENT_NOT_FOUND, f"Its agent, {agent}, has been removed. {cure}")
        return self._roster.find(agent)


async def _queue(agent: Agent, record: slots.Record) -> str:
    is_queued = agent.store.index.find(record.key, agent.ledger.turns)
    if not is_queued and (there := agent.describe().engine) != record.engine:
        other = f"{agent.spec.name} now runs {there}, and the prompt is for {record.engine}."
        raise SwarmError(Code.ENGINE_EXITED, other)
    source = f"job:{record.name}"
    return turn_id(await commands.send(agent, record.prompt, record.key, source=source))
