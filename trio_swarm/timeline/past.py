"""Finding a point in an agent's log, and the turns that led up to it."""

from typing import NamedTuple

from msgspec.structs import replace

from trio_swarm.agents import Agent
from trio_swarm.agents.core.ledger import turn_id, turn_number
from trio_swarm.agents.core.points import Bookmark, Point, TurnPoints
from trio_swarm.config import Settings
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock
from trio_swarm.timeline import taking
from trio_swarm.worktrees import kept_snapshots
from trio_swarm.worktrees.worktree import AgentWorktree


class PointInLog(NamedTuple):
    point: Point
    seq: int
    """The turns that ended before this seq came before it."""
    words: str


def ended_turns(agent: Agent) -> list[tuple[int, int]]:
    """The seq of each turn's end with its number, in the order in which they ended."""
    unfinished, seqs = set(agent.ledger.unfinished), agent.store.index.seqs
    numbers = (number for number in range(1, agent.ledger.turns + 1) if number not in unfinished)
    return sorted((seqs(number)[1], number) for number in numbers)


def leading_to(agent: Agent, seq: int, since: int = 0) -> list[int]:
    """The turns that had ended by then and were not undone then, oldest first."""
    earlier = [undo for undo in agent.ledger.undos if undo.seq < seq]
    undone = set(earlier[-1].undone if earlier else ())
    return [
        number for at, number in ended_turns(agent) if since < at < seq and number not in undone
    ]


def last_to_run(agent: Agent, seq: int) -> events.TurnEnded | None:
    """Of the turns that lead to that seq, the latest that the engine ran on its own."""
    ends = map(agent.store.ended, reversed(leading_to(agent, seq)))
    return next((ended for ended in ends if ended.started_at and not ended.joined), None)


def after_turn(agent: Agent, number: int) -> PointInLog:
    ended = _end_of(agent, number)
    if (found := _after(agent, ended)) is None:
        merged = f"The engine of {agent.spec.name} went on by itself at the end of {ended.turn}"
        raise SwarmError(Code.NO_SNAPSHOT, f"{merged}, so that has no snapshot. Name a later turn.")
    return _checked(agent, found)


def before_turn(agent: Agent, number: int) -> PointInLog:
    """If the engine ran an earlier turn straight into this one, it is the point before both."""
    ended = _end_of(agent, number)
    while True:
        before = _points_of(agent, ended)[0].before
        if before and (before.snapshot or not agent.spec.worktree):
            return PointInLog(before, ended.seq, f"the start of {ended.turn}")
        if (earlier := last_to_run(agent, ended.seq)) is None:
            none = f"{agent.spec.name} has no snapshot from before {ended.turn}."
            raise SwarmError(Code.NO_SNAPSHOT, none)
        if found := _after(agent, earlier):
            return _checked(agent, found)
        ended = earlier


def named(agent: Agent, word: str) -> PointInLog:
    """The end of a turn, such as `t3`, or where an undo was made from, such as `u1`."""
    for count, undo in enumerate(agent.ledger.undos, 1):
        if word == undo_id(count):
            return _checked(agent, PointInLog(undo.left, undo.seq, f"the state that {word} left"))
    return after_turn(agent, number_of(agent, word))


def undo_id(count: int) -> str:
    return f"u{count}"


def number_of(agent: Agent, turn: str) -> int:
    if not 1 <= turn_number(turn) <= agent.ledger.turns:
        known = (
            f"Its latest is {turn_id(agent.ledger.turns)}."
            if agent.ledger.turns
            else "It has had none."
        )
        raise SwarmError(Code.TURN_NOT_FOUND, f"{agent.spec.name} has no turn {turn!r}. {known}")
    return turn_number(turn)


async def latest(agent: Agent, settings: Settings) -> PointInLog:
    """Its work as it is now or, during a turn, as it was before that. Nothing is half done."""
    ledger = agent.ledger
    if ledger.final:
        return PointInLog(ledger.final, ledger.seq + 1, "its last state")
    if ledger.running and ledger.before:
        return _checked(
            agent, PointInLog(ledger.before, ledger.seq + 1, "the start of its running turn")
        )
    if ledger.running:
        if last := last_to_run(agent, ledger.seq + 1):
            return after_turn(agent, turn_number(last.turn))
        busy = f"{agent.spec.name} has not ended a turn yet."
        raise SwarmError(Code.AGENT_BUSY, f"{busy} `swarm wait {agent.spec.name}` waits for that.")
    bookmark = await present_bookmark(agent, settings)
    snapshot = await present_snapshot(agent) if agent.spec.worktree else None
    if agent.ledger.started != ledger.started:  # A turn has begun meanwhile.
        return await latest(agent, settings)
    return PointInLog(Point(clock.now(), snapshot, bookmark), ledger.seq + 1, "its latest state")


async def present_snapshot(agent: Agent) -> str:
    """A commit with its files as they are. No ref keeps it."""
    worktree = AgentWorktree.of(agent)
    if known := (agent.ledger.final and agent.ledger.final.snapshot) or agent.ledger.restoring:
        return known
    if not worktree.record.was_used:
        return worktree.spec.snapshot or worktree.spec.start
    worktree.check_whole(agent.spec.name)
    if not worktree.exists and (
        known := last_snapshot(agent, agent.ledger.seq + 1)
    ):  # It was deleted by hand.
        return known
    return await kept_snapshots.write(worktree.repository, (await kept_snapshots.look(worktree))[0])


def last_snapshot(agent: Agent, seq: int) -> str | None:
    """The files as the latest turn or undo before that seq left them."""
    last, undos = last_to_run(agent, seq), [undo for undo in agent.ledger.undos if undo.seq < seq]
    if undos and (last is None or undos[-1].seq > last.seq):
        return undos[-1].snapshot
    return last.snapshot if last else None


async def present_bookmark(agent: Agent, settings: Settings) -> Bookmark | None:
    """The last turn's own is preferred, since it shows if the record has been lost since."""
    ledger = agent.ledger
    fresh = await taking.bookmark_of(agent, agent.spec, ledger, settings)
    if fresh is None or ledger.handover.start_from or fresh.conversation is None:
        return fresh
    last = last_to_run(agent, ledger.seq + 1)
    commit = last and agent.store.log.commit_of(last.seq)
    known = commit.points[-1].after if commit and commit.points else None
    if known and (own := known.bookmark) and own.path and own.conversation == fresh.conversation:
        return own if fresh.path is None or (fresh.end or 0) <= (own.end or 0) else fresh
    if fresh.path is None and not ledger.has_history:
        return replace(fresh, is_blank=last is None)
    return fresh


def _end_of(agent: Agent, number: int) -> events.TurnEnded:
    """A turn that joined another began and ended with that."""
    name = agent.spec.name
    if agent.ledger.is_unfinished(number):
        raise SwarmError(Code.AGENT_BUSY, f"{turn_id(number)} of {name} has not ended yet.")
    if (ended := agent.store.ended(number)).started_at is None:
        raise SwarmError(
            Code.NO_SNAPSHOT, f"{ended.turn} of {name} never ran, so it has no snapshot."
        )
    return agent.store.ended(turn_number(ended.joined)) if ended.joined else ended


def _points_of(agent: Agent, ended: events.TurnEnded) -> tuple[TurnPoints, int]:
    """Also returns the last seq of its commit."""
    if commit := agent.store.log.commit_of(ended.seq):
        for points in commit.points:
            if turn_id(points.turn) == ended.turn:
                return points, commit.seq
    old = f"{ended.turn} of {agent.spec.name} is from before snapshots were taken, so it has none."
    raise SwarmError(Code.NO_SNAPSHOT, old)


def _after(agent: Agent, ended: events.TurnEnded) -> PointInLog | None:
    points, last_seq = _points_of(agent, ended)
    if points.after is None:
        return None
    # A daemon that read of this end late may have done so after the engine had gone on.
    later = (agent.store.ended(number) for at, number in ended_turns(agent) if at > last_seq)
    running = agent.ledger.running
    began = next((it.started_at for it in later if it.started_at), running and running.started_at)
    if began and began < points.after.time:
        return None
    return PointInLog(points.after, last_seq + 1, f"the end of {ended.turn}")


def _checked(agent: Agent, found: PointInLog) -> PointInLog:
    if agent.spec.worktree and found.point.snapshot is None:
        failed = f"No snapshot of {agent.spec.name} could be taken at {found.words}."
        raise SwarmError(Code.NO_SNAPSHOT, f"{failed} `swarm logs {agent.spec.name}` says why.")
    return found
