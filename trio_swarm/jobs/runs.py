"""Carry out a job's active run: queue its prompt, follow its turn, and keep to its time limit.

Each step starts from the stored record, so a new daemon carries on where the last one died.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import datetime

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, commands, launch_environment, naming, spawning
from trio_swarm.agents.core.ledger import turn_id, turn_number
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.prompt_outcome import own_ending, work_of
from trio_swarm.jobs import slots
from trio_swarm.jobs.registry import Registration, Registry
from trio_swarm.jobs.schedule import zone_named
from trio_swarm.protocol import events, methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Run

# A keeper that never answers must not silence the job for good.
_SURVEY_SECONDS = 30
_ERROR_CHARACTERS = 2000
_STATUS_EVENTS = (events.TurnStarted, events.TurnEnded, events.RequestOpened, events.RequestClosed)
_SKIPS = (Code.AGENT_STOPPED, Code.ENGINE_EXITED)

StartAgent = Callable[[Roster, methods.Spawn, str], Awaitable[Agent]]
"""Stores a new agent for the job with that name. Worktrees and goals are above this package."""


def engine_of(agent: Agent) -> str:
    """The engine that a prompt for this agent is written for."""
    return agent.ledger.seat.guest or agent.spec.engine


class Runs:
    def __init__(
        self,
        registry: Registry,
        roster: Roster,
        start_agent: StartAgent,
        now: Callable[[], datetime],
    ) -> None:
        self._start_agent = start_agent
        self._registry, self._roster, self._now = registry, roster, now
        self._followed: dict[str, dict[str | None, Registration]] = defaultdict(dict)
        """The jobs to notify when a turn changes, by agent and turn."""
        self._in_background: dict[str, set[str | None]] = defaultdict(set)
        """By agent, the followed turns that have ended and left background work or an open goal."""
        roster.listen(None, self._hear)

    async def update(self, entry: Registration) -> Run | None:
        """Queue the prompt if that is still to do, and record how far its turn has got."""
        active = entry.record.active_run
        if active and (agent := self._roster.agents.get(active.agent)):
            with trio.move_on_after(_SURVEY_SECONDS):
                while not (agent.survey.is_done or agent.is_removed):
                    await agent.next_news().wait()
        async with self._registry.change(entry) as draft:
            if draft.record.active_run is None:
                return None
            run = await self._progress(entry, draft.record.active_run)
            draft.record = slots.followed(draft.record, run)
        return run

    async def follow(self, entry: Registration) -> None:
        """Keep the job's active run up to date, and return when it has ended."""
        began: dict[int, float] = {}
        while True:
            changed = entry.changed
            if (run := await self.update(entry)) is None or run.ended_at:
                return
            agent, deadline = self._roster.agents.get(run.agent), math.inf
            if agent and (timeout := entry.record.timeout) and not entry.record.spawn:
                deadline = await self._enforce_timeout(agent, turn_number(run.turn), timeout, began)
            with trio.move_on_at(deadline):
                await changed.wait()

    async def _enforce_timeout(
        self, agent: Agent, number: int, timeout: float, began: dict[int, float]
    ) -> float:
        """Cancel the run's work if it is over its limit. Returns when to look again."""
        work = work_of(agent, number)
        if (started_at := work.turns[0].started_at) is None:
            return math.inf
        # From here on Trio's clock, so that time spent suspended does not count.
        elapsed = max((self._now() - started_at).total_seconds(), 0)
        deadline = began.setdefault(number, trio.current_time() - elapsed) + timeout
        if trio.current_time() < deadline:
            return deadline
        why = Reason(Code.TIMEOUT, f"It ran past its job's time limit of {timeout:g} s.")
        if work.unfinished:
            await commands.cancel(agent, turn_number(work.unfinished.id), why)
        elif not any(turn.error == why and turn.caused_by for turn in work.turns):
            await commands.cancel_background(agent, why)
        return math.inf

    def _hear(self, agent: Agent, logged: list[events.Event], lines: list[bytes]) -> None:
        if agent.is_removed:
            self._in_background.pop(agent.id, None)
            changed = [*self._followed.pop(agent.id, {}).values()]
        elif followed := self._followed.get(agent.id):
            turns = {event.turn for event in logged if isinstance(event, _STATUS_EVENTS)}
            if any(map(_may_end_later_work, logged)):
                turns |= self._in_background.pop(agent.id, set())
            changed = [followed.pop(turn) for turn in turns if turn in followed]
        else:
            return
        for entry in changed:
            entry.notify()

    async def _progress(self, entry: Registration, run: Run) -> Run:
        try:
            if entry.record.spawn and not run.agent:
                run = replace(run, agent=(await self._new_agent(entry.record)).id, turn=turn_id(1))
            agent = self._find(run.agent)
            if run.turn is None:
                run = replace(run, turn=await _queue(agent, entry.record))
            turn = agent.turn(turn_number(run.turn))
            run = replace(run, started_at=run.started_at or turn.started_at)
            while turn.continued_by:
                turn = agent.turn(turn_number(turn.continued_by))
            work = work_of(agent, turn_number(turn.id))
        except SwarmError as error:
            run = replace(run, ended_at=self._now(), error=Reason(error.code, error.message))
            if run.turn and error.code == Code.AGENT_NOT_FOUND:
                return replace(run, status="cancelled")
            return replace(run, status="skipped" if error.code in _SKIPS else "failed")
        goal = agent.ledger.goal
        if (last := work.outcome) is None or (goal and goal.is_open):
            self._followed[agent.id][(work.unfinished or turn).id] = entry
            if work.unfinished is None:
                self._in_background[agent.id].add(turn.id)
            status = work.unfinished.status if work.unfinished else "working"
            return replace(run, turn=turn.id, status=status)
        status, why = last.status, last.error
        ended_at = max(other.ended_at for other in work.turns if other.ended_at)
        is_met = goal and goal.outcome == "done"
        if goal and goal.outcome and not (is_met and own_ending(agent, turn_number(turn.id))):
            why = goal.reason or (why if status == goal.outcome else None)
            status, ended_at = goal.outcome, max(ended_at, goal.stepped_at)
        why = why and replace(why, detail=why.detail[:_ERROR_CHARACTERS])
        return replace(run, turn=turn.id, status=status, error=why, ended_at=ended_at)

    async def _new_agent(self, record: slots.JobRecord) -> Agent:
        assert record.spawn is not None
        assert record.active_run is not None
        roster = self._roster
        if known := spawning.spawned_with(roster, record.key):
            return known
        file = self._registry.store.environment(record.id)
        env, lost = await launch_environment.with_recovered(file, roster.context)
        due = record.active_run.due_at.astimezone(zone_named(record.tz))
        name = naming.free_name(f"{record.name[:45]}-{due:%m%d-%H%M}", roster.names.__contains__)
        own = {"name": name, "prompt": record.prompt, "timeout": record.timeout, "key": record.key}
        agent = await self._start_agent(roster, replace(record.spawn, env=env, **own), record.name)
        if lost:
            async with agent.change() as change:
                gone = (
                    f"A reboot or a logout cleared {', '.join(sorted(lost))}, so it goes without."
                )
                change.notice(
                    f"{gone} Name it in `store` under [environment], and add the job again."
                )
        return agent

    def _find(self, agent: str) -> Agent:
        if problem := self._roster.unreadable.get(agent):
            raise SwarmError(problem.code, problem.detail)
        if agent not in self._roster.agents:
            cure = "Give the job another with `swarm job edit JOB --agent AGENT`."
            gone = f"Its agent, {agent}, has been removed or archived."
            raise SwarmError(Code.AGENT_NOT_FOUND, f"{gone} {cure}")
        return self._roster.find(agent)


def _may_end_later_work(event: events.Event) -> bool:
    if isinstance(event, events.Updated):
        return "goal" in event.changes
    return isinstance(event, events.Background | events.TurnQueued)


async def _queue(agent: Agent, record: slots.JobRecord) -> str:
    is_queued = agent.store.index.find(record.key, agent.ledger.turns)
    # Outside a terminal the engine changes only by a move, which takes the agent's work along.
    engine = agent.describe().engine
    if not is_queued and agent.spec.terminal and engine != record.engine:
        other = f"{agent.spec.name} now runs {engine}, and the prompt is for {record.engine}."
        raise SwarmError(Code.ENGINE_EXITED, other)
    source = f"job:{record.name}"
    return turn_id(await commands.send(agent, Prompt(record.prompt, source, record.key)))
