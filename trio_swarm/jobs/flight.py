"""A run in flight: queue its prompt, follow its turn, and keep to its time limit.

Each step starts from the stored record, so a new daemon carries on where the last one died.
"""

import math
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
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Run

# A keeper that never answers must not silence the job for good.
_SURVEY_SECONDS = 30
_ERROR_CHARACTERS = 2000


class Flights:
    def __init__(self, book: Book, roster: Roster, now: Callable[[], datetime]) -> None:
        self._book, self._roster, self._now = book, roster, now

    async def update(self, entry: Entry) -> Run | None:
        """Queue the prompt if that is still to do, and record how far its turn has got."""
        if agent := self._agent_of(entry):
            with trio.move_on_after(_SURVEY_SECONDS):
                while not (agent.is_surveyed or agent.is_removed):
                    await agent.next_news().wait()
        async with self._book.change(entry) as draft:
            if draft.record.flight is None:
                return None
            run = await self._progress(draft.record, draft.record.flight)
            draft.record = slots.followed(draft.record, run)
        return run

    async def follow(self, entry: Entry) -> None:
        """Returns when the job has no run in flight."""
        began: tuple[str | None, float] | None = None
        while (run := await self.update(entry)) and run.ended_at is None:
            if (agent := self._agent_of(entry)) is None:
                continue
            if run.started_at and (began is None or began[0] != run.turn):
                # From here on Trio's clock, so that time spent suspended does not count.
                elapsed = max((self._now() - run.started_at).total_seconds(), 0)
                began = run.turn, trio.current_time() - elapsed
            timeout = entry.record.timeout if run.started_at and run.error is None else None
            with trio.move_on_at(began[1] + timeout if began and timeout else math.inf) as limit:
                await self._wait_for_news(entry, agent, run)
            if limit.cancelled_caught:
                await self._record_overrun(entry, run)

    async def _progress(self, record: slots.Record, run: Run) -> Run:
        try:
            agent = self._find(run.agent)
            if run.turn is None:
                source = f"job:{record.name}"
                number = await commands.send(agent, record.prompt, record.key, source=source)
                run = replace(run, turn=turn_id(number))
            elif run.error is not None:
                await commands.cancel(agent, turn_number(run.turn))
            turn = agent.turn(turn_number(run.turn))
        except SwarmError as error:
            run = replace(run, ended_at=self._now(), error=Reason(error.code, error.message))
            if run.turn and error.code == Code.AGENT_NOT_FOUND:
                return replace(run, status="cancelled")
            return replace(run, status="skipped" if error.code == Code.AGENT_STOPPED else "failed")
        why = run.error if turn.status == "cancelled" or not turn.ended_at else turn.error
        why = why and replace(why, detail=why.detail[:_ERROR_CHARACTERS])
        times = {"started_at": turn.started_at, "ended_at": turn.ended_at}
        return replace(run, status=turn.status, error=why, **times)

    async def _wait_for_news(self, entry: Entry, agent: Agent, run: Run) -> None:
        async def until_the_turn_moves() -> None:
            while not agent.is_removed and _status(agent, turn_number(run.turn)) == run.status:
                await agent.next_news().wait()
            nursery.cancel_scope.cancel()

        timeout = entry.record.timeout
        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_the_turn_moves)
            while self._book.is_current(entry) and entry.record.timeout == timeout:
                await entry.changed.wait()
            nursery.cancel_scope.cancel()

    async def _record_overrun(self, entry: Entry, run: Run) -> None:
        async with self._book.change(entry) as draft:
            flight, timeout = draft.record.flight, draft.record.timeout
            if flight and timeout and flight.turn == run.turn:
                why = Reason(Code.TIMEOUT, f"It ran past its time limit of {timeout:g} s.")
                draft.record = slots.followed(draft.record, replace(flight, error=why))

    def _agent_of(self, entry: Entry) -> Agent | None:
        flight = entry.record.flight
        return self._roster.agents.get(flight.agent) if flight else None

    def _find(self, agent: str) -> Agent:
        if problem := self._roster.unreadable.get(agent):
            raise SwarmError(problem.code, problem.detail)
        if agent not in self._roster.agents:
            cure = "Give the job another with `swarm job edit JOB --agent AGENT`."
            raise SwarmError(Code.AGENT_NOT_FOUND, f"Its agent, {agent}, has been removed. {cure}")
        return self._roster.find(agent)


def _status(agent: Agent, number: int) -> str | None:
    """From the ledger alone, since this is asked at each chunk of text. None once it has ended."""
    if number in agent.ledger.queue:
        return "queued"
    if agent.ledger.is_unfinished(number):
        return "blocked" if agent.ledger.requests else "working"
    return None
