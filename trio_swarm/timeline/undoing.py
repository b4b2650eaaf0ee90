"""Taking an agent back to a point: its files and its conversation together.

Nothing is destroyed. The point that is left is kept first, the log keeps the undone turns, and the
engine goes on in a copy of its history. One commit then makes the undo certain, and names the
snapshot that the worktree is owed. Until that is in place no turn starts, and a new daemon finishes
the work.
"""

import contextlib
import glob
import logging
import os
import shlex

import trio

from trio_swarm.agents import Agent, Roster, commands
from trio_swarm.agents.core import conversations, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.ledger import turn_id, turn_number
from trio_swarm.agents.core.points import Bookmark, Point, UndoRecord
from trio_swarm.goals import stages
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.system import clock, files
from trio_swarm.timeline import carrying, past, undo_remarks
from trio_swarm.timeline.past import PointInLog
from trio_swarm.worktrees import diffing, kept_snapshots, mirroring, restoring, sizes
from trio_swarm.worktrees.worktree import AgentWorktree, lock_for

logger = logging.getLogger(__name__)

_RESTORING = Reason(Code.AGENT_BUSY, "An undo is putting its files back.")


class UndoGate:
    def why_wait(self, agent: Agent, turn: int) -> Reason | None:
        return _RESTORING if agent.ledger.restoring else None


async def undo(roster: Roster, agent: Agent, asked: methods.UndoTurns) -> methods.Undone:
    async with lock_for("undoing", agent.store.folder):
        keys = [known.key for known in agent.ledger.undos]
        if asked.key and asked.key in keys:  # Its answer was lost.
            warnings = await _restore_files(roster, agent)
            return _describe(agent, keys.index(asked.key) + 1, warnings)
        await _restore_files(roster, agent)
        _check_resting(agent)
        before = agent.ledger.goal
        await _commit(roster, agent, asked)
        with trio.CancelScope(shield=True):
            warnings = await _restore_files(roster, agent)
        if before and (goal := agent.ledger.goal) and goal.stage != before.stage:
            cure = f"`swarm retry {agent.spec.name}` judges the work as it is now."
            warnings.append(
                f"Its goal is cancelled, since the verdict was about other files. {cure}"
            )
        return _describe(agent, len(agent.ledger.undos), warnings)


async def finish_all(roster: Roster) -> None:
    """At a daemon's start, put in place the files that an undo still owes."""

    async def finish(agent: Agent) -> None:
        try:
            async with lock_for("undoing", agent.store.folder):
                await _restore_files(roster, agent)
        except (SwarmError, OSError) as error:
            logger.warning("%s: its undo was not finished: %s", agent.id, error)

    async with trio.open_nursery() as nursery:
        for agent in roster.agents.values():
            if agent.ledger.restoring:
                nursery.start_soon(finish, agent)


def _check_resting(agent: Agent) -> None:
    ledger, name = agent.ledger, agent.spec.name
    if ledger.is_busy or ledger.seat.guest:
        doing: str = ledger.goal.stage if ledger.goal and ledger.is_judged else ledger.phase
        doing = f"running {ledger.seat.guest}" if ledger.seat.guest else doing
        cure = f"`swarm cancel {name}` ends its turn, and `swarm wait {name}` waits for it."
        raise SwarmError(Code.AGENT_BUSY, f"{name} is {doing}, so nothing was undone. {cure}")


async def _commit(roster: Roster, agent: Agent, asked: methods.UndoTurns) -> None:
    settings, seen = roster.context.settings.current(), agent.ledger
    target, back = _target(agent, asked.to), past.undo_id(len(seen.undos) + 1)
    bookmark = await _copy_history(roster, agent, target, back, wants_brief=asked.brief)
    present = await past.present_bookmark(agent, settings)
    async with contextlib.AsyncExitStack() as held:
        snapshot = None
        if target.point.snapshot:
            await held.enter_async_context((worktree := AgentWorktree.of(agent)).locked())
            _check_in_place(agent, worktree)
            await kept_snapshots.read(worktree.repository, target.point.snapshot)
            snapshot = await kept_snapshots.take(worktree, back)
        async with agent.change() as change:
            _check_resting(agent)
            if change.ledger.turns != seen.turns:
                went_on = (
                    f"{agent.spec.name} has had another turn meanwhile, so nothing was undone."
                )
                raise SwarmError(Code.AGENT_BUSY, went_on)
            _record(change, agent, target, Point(clock.now(), snapshot, present), asked)
            if bookmark and not change.is_plain_terminal:
                conversations.start_over_from(change, bookmark)
            done = _describe_turns(seen.undone, change.ledger.undone)
            memory = carrying.memory_for(
                bookmark, agent.spec.engine, is_sandboxed=agent.spec.sandbox
            )
            how = carrying.WORDS[memory] if bookmark else ""
            cure = f"`swarm undo --to {back} {agent.spec.name}` comes back."
            change.notice(" ".join(filter(None, [f"Back to {target.words}.", done, how, cure])))


def _target(agent: Agent, to: str | None) -> PointInLog:
    if to is not None:
        return past.named(agent, to)
    if (last := past.last_to_run(agent, agent.ledger.seq + 1)) is None:
        raise SwarmError(Code.TURN_NOT_FOUND, f"{agent.spec.name} has no turn left to undo.")
    return past.before_turn(agent, turn_number(last.turn))


async def _copy_history(
    roster: Roster, agent: Agent, target: PointInLog, name: str, *, wants_brief: bool
) -> Bookmark | None:
    """Return what the next launch starts from. Raises if the engine could not be given that."""
    spec, bookmark = agent.spec, target.point.bookmark
    memory = carrying.memory_for(bookmark, spec.engine, is_sandboxed=spec.sandbox)
    if bookmark is None or memory == "none":
        return bookmark
    if memory == "brief" or wants_brief:
        if spec.terminal:
            cure = f"`swarm resume --headless {spec.name}` moves it out of there first."
            needs = f"{spec.name} would need a brief, which cannot be given in a terminal."
            raise SwarmError(Code.OPTION_UNSUPPORTED, f"{needs} {cure}")
        return carrying.as_copy(bookmark, None)
    settings = roster.context.settings.current()
    history = await carrying.load(agent, bookmark, agent.store.env(), settings)
    path = await trio.to_thread.run_sync(agent.store.inheritance.keep_history, name, history)
    return carrying.as_copy(bookmark, path)


def _check_in_place(agent: Agent, worktree: AgentWorktree) -> None:
    worktree.check_whole(name := agent.spec.name)
    if worktree.record.stage != "ready" or not worktree.exists:
        cure = f"`swarm resume {name}` makes it again."
        raise SwarmError(Code.NO_WORKTREE, f"The worktree of {name} is not there. {cure}")


def _record(
    change: Change, agent: Agent, target: PointInLog, left: Point, asked: methods.UndoTurns
) -> None:
    kept = set(past.leading_to(agent, target.seq))
    undone = tuple(sorted(number for _, number in past.ended_turns(agent) if number not in kept))
    last = past.last_to_run(agent, target.seq)
    made = UndoRecord(
        seq=change.ledger.seq + 1,
        left=left,
        snapshot=target.point.snapshot,
        undone=undone,
        last_turn=turn_number(last.turn) if last else 0,
        outcome=last.status if last else None,
        comes_back_from=asked.to if asked.to and not turn_number(asked.to) else None,
        key=asked.key,
    )
    change.ledger.apply_undos((*change.ledger.undos, made))
    change.ledger.restoring = target.point.snapshot
    if last:
        prompt = turns.task_of(change.prompt_of(turn_number(last.turn)))
        change.ledger.prompt = prompt or change.ledger.prompt
    stages.forget_verdict(change)


async def _restore_files(roster: Roster, agent: Agent) -> list[str]:
    """Put the owed snapshot in place, if any is. Returns what the person should be told."""
    if (wanted := agent.ledger.restoring) is None:
        return []
    back, name = past.undo_id(len(agent.ledger.undos)), agent.spec.name
    aside = os.path.join(roster.context.places.saved, agent.id, f"{back}-{os.urandom(2).hex()}")
    with trio.move_on_after(commands.STOP_SECONDS):  # It might still write, as it ends.
        await agent.wait_until(lambda: not (agent.ledger.launch and agent.ledger.launch.ending))
    size, failure = None, None
    try:
        async with (worktree := AgentWorktree.of(agent)).locked():
            said = await _put_back(worktree, agent, wanted, aside)
            size = await diffing.estimate(worktree)
            if size.left_out:
                inner = "Nothing is taken back in these repositories inside the worktree:"
                said.append(f"{inner}{listing(size.left_out)}")
    except (SwarmError, OSError) as error:
        cause = files.explain(error, agent.spec.cwd)
        cure = f"`swarm undo --to {back} {name}` brings back what was there."
        partly = f"The turns are undone, but the files of {name} may be only partly put back."
        failure = SwarmError(cause.code, f"{partly} {cause}\n{cure}")
        said = [failure.message]
    async with agent.change() as change:
        change.ledger.restoring = None
        if size:
            sizes.record(change, "unmerged", size)
        for remark in said:
            change.notice(remark)
    if failure:
        raise failure
    return said


async def _put_back(worktree: AgentWorktree, agent: Agent, wanted: str, aside: str) -> list[str]:
    git, said = worktree.repository, []
    left = await kept_snapshots.read(git, agent.ledger.undos[-1].left.snapshot or "")
    if (now := (await kept_snapshots.look(worktree))[0]).tree != left.tree:
        # The last daemon got part of the way, or somebody has written since.
        commit = await kept_snapshots.write(git, now)
        name = f"{past.undo_id(len(agent.ledger.undos))}-{commit[:10]}"
        await kept_snapshots.give_name(worktree, name, commit)
    state, earlier = await kept_snapshots.read(git, wanted), agent.ledger.undos[-1].comes_back_from
    back = glob.glob(f"{glob.escape(os.path.dirname(aside))}/{earlier}-*") if earlier else []
    if await restoring.restore(worktree, now.tree, state, aside, back):
        said.append(f"Files that no snapshot has were in the way. They are in {aside}.")
    os.makedirs(agent.spec.cwd, exist_ok=True)
    await mirroring.take_if_possible(worktree)
    return [*said, *await undo_remarks.remarks(worktree, agent, left, state)]


def _describe_turns(before: tuple[int, ...], after: tuple[int, ...]) -> str:
    changes = {"Undone": set(after) - set(before), "Restored": set(before) - set(after)}
    return " ".join(
        f"{word}: {', '.join(map(turn_id, sorted(numbers)))}."
        for word, numbers in changes.items()
        if numbers
    )


def _describe(agent: Agent, count: int, warnings: list[str]) -> methods.Undone:
    spec, ledger, back = agent.spec, agent.ledger, past.undo_id(count)
    made, before = ledger.undos[count - 1], ledger.undos[count - 2].undone if count > 1 else ()
    saved = None
    if made.left.snapshot:
        command = shlex.join(["swarm", "undo", "--to", back, spec.name])
        saved = methods.Saved(kept_snapshots.ref_of(AgentWorktree.of(agent), back), command)
    return methods.Undone(
        agent=agent.id,
        name=spec.name,
        undone=tuple(turn_id(it) for it in made.undone if it not in before),
        restored=tuple(turn_id(it) for it in before if it not in made.undone),
        memory=carrying.memory_of(agent),
        back=back,
        saved=saved,
        warnings=tuple(warnings),
    )
