"""The edits to a stored goal that the moves in `stages.py` are made of. Pure."""

from msgspec.structs import replace

from trio_swarm.agents.core import recorder, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import (
    GoalStage,
    GoalState,
    Prerequisites,
)
from trio_swarm.goals import feedback
from trio_swarm.protocol.records import Reason


def end(change: Change, stage: GoalStage, why: Reason | None = None) -> None:
    step_to(change, stage)
    revise(change, reason=why and feedback.shortened(why))
    change.notice(feedback.ending(goal_of(change)))


def end_with_turns(change: Change, stage: GoalStage, why: Reason) -> None:
    end(change, stage, why)
    turns.end_queued(change, change.ledger.queue, "cancelled", why)
    if change.ledger.is_active and not change.launch.cancelling:
        recorder.cancel_work(change, why)


def open_at(change: Change, stage: GoalStage) -> None:
    step_to(change, "waiting" if change.ledger.is_postponed else stage)
    revise(change, attempt=1, opened_at=change.now, setback=None)


def step_to(change: Change, stage: GoalStage) -> None:
    change.ledger.active_at = change.now
    if stage in ("working", "checking"):
        revise(change, check_result=None)
    revise(
        change,
        stage=stage,
        step=goal_of(change).step + 1,
        stepped_at=change.now,
        reason=None,
        is_handing_back=False,
        move=None,
        is_called_off=False,
        reviewer=None,
        is_opening=False,
        is_pushed=False,
    )


def new_goal(change: Change) -> GoalState:
    # An earlier goal of this agent never counted further than its log has lines.
    step = change.ledger.seq
    return GoalState(terms=None, step=step, opened_at=change.now, stepped_at=change.now)


def settled(change: Change) -> GoalState | None:
    if goal := change.ledger.goal:
        goal.check_not_landing(change.spec.name)
    return goal


def goal_of(change: Change) -> GoalState:
    assert change.ledger.goal is not None
    return change.ledger.goal


def revise(change: Change, **fields: object) -> None:
    change.ledger.goal = replace(goal_of(change), **fields)


def revise_wait(change: Change, **fields: object) -> None:
    revise(
        change, prerequisites=replace(goal_of(change).prerequisites or Prerequisites(), **fields)
    )


def obstruct(change: Change, why: Reason | None) -> None:
    before = goal_of(change).reason
    if why and why.detail != (before and before.detail):
        change.notice(f"The goal is waiting. {why.detail}")
    revise(change, reason=why and feedback.shortened(why))
