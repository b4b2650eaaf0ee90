"""The stages of a goal, and everything that moves it between them. Pure.

    waiting ──> working ──> checking ──> reviewing ──> landing ──> landed or proposed
                   ^           │             │            │
                   └───────────┴─────────────┴────────────┘   a setback, while tries are left

A stage that was not asked for is skipped, and a goal with no landing ends as `passed`. Any stage
can end as `failed` or `cancelled`. A later prompt opens an ended goal again.

Two things drive it. `follow` sees each of the agent's commits before it is made, so the end of a
turn and the check that is then owed are one commit, and no turn can slip in between. And the tasks
that check, review and land give their results to `on`. They do whatever the stored stage says, so a
new daemon simply takes that step again. Feedback is queued in the commit that records its setback,
which is why it is sent once. While a `BranchMove` is stored the work may be landing, so nothing
but the outcome of that move changes the goal.
"""

from msgspec.structs import replace

from trio_swarm.agents.core import follow_ups, queue, states, turns
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import (
    Candidate,
    GoalStage,
    GoalState,
    MergeOrder,
    Prerequisites,
    Setback,
    Terms,
)
from trio_swarm.agents.core.ledger import turn_id, turn_number
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.goals import feedback, results
from trio_swarm.goals.stepping import (
    end,
    end_with_turns,
    goal_of,
    new_goal,
    obstruct,
    open_at,
    revise,
    revise_wait,
    settled,
    step_to,
)
from trio_swarm.protocol import events
from trio_swarm.protocol.errors import Code, SwarmError, listing
from trio_swarm.protocol.records import Reason
from trio_swarm.worktrees import completeness


def set_terms(change: Change, terms: Terms | None) -> None:
    """Give the agent this goal in place of any other. None takes its goal away."""
    before = settled(change)
    if before and before.order and before.is_open:
        change.warn(feedback.CALLED_OFF[before.order.land])
    if terms is None and not change.ledger.is_postponed:
        change.ledger.goal = None
    else:
        change.ledger.goal = replace(before or new_goal(change), terms=terms or Terms(), order=None)
        open_at(change, "working")


def postpone(change: Change, prerequisites: Prerequisites) -> None:
    """Have a task that has not started wait for these, in place of any others."""
    goal = goal_of(change)
    change.ledger.goal = replace(goal, prerequisites=prerequisites)
    states.on(change, states.Postponed())
    if goal.is_open:
        step_to(change, "waiting")


def order_merge(change: Change, order: MergeOrder, candidate: Candidate) -> None:
    change.ledger.goal = replace(settled(change) or new_goal(change), order=order, commit=None)
    change.notice(
        "Queued for merging." if order.land == "merge" else "A pull request was asked for."
    )
    open_at(change, "checking" if goal_of(change).conflict else "landing")
    revise(change, candidate=candidate)


def retry(change: Change) -> None:
    """Open a goal that did not succeed again, with all its tries."""
    goal, name = change.ledger.goal, change.spec.name
    if goal and goal.stage == "waiting" and goal.reason:
        if goal.reason.code == Code.DEPENDENCY_FAILED:
            raise SwarmError(goal.reason.code, f"{name} has not started. {goal.reason.detail}")
        return step_to(change, "waiting")
    if goal is None or goal.stage not in ("failed", "cancelled"):
        how = f"The goal of {name} is {goal.stage}" if goal else f"{name} has no goal"
        raise SwarmError(Code.INVALID_PARAMS, f"{how}, so there is nothing to retry.")
    states.check_takes_prompts(change.spec, change.ledger)
    unfinished = completeness.unfinished_work(change, change.ledger)
    if unfinished and not change.ledger.unfinished and not _takes_feedback(change):
        script = f"{name} did not finish {unfinished.turn}, and a script is never run twice."
        raise SwarmError(Code.WORK_INCOMPLETE, f"{script} Send it again.")
    if change.ledger.turns and not (
        change.ledger.started or change.ledger.unfinished or goal.order
    ):
        first = change.queued(1)  # With nothing done, a check that passes would mean nothing.
        open_at(change, "working")
        return _send(change, Prompt(first.prompt, first.source, images=first.images))
    has_work = not (unfinished or change.ledger.unfinished) and (change.ledger.turns or goal.order)
    open_at(change, "checking" if has_work else "working")
    if unfinished and not change.ledger.unfinished:
        _send(change, follow_ups.after_any_cut(change, unfinished))
    return None


def expire(change: Change) -> None:
    """End a goal whose time is up, and with it the agent's unfinished turns."""
    goal = change.ledger.goal
    if goal and goal.is_open and not goal.move and goal.deadline and goal.deadline <= change.now:
        late = f"The task took over its {goal.asked.timeout:g} s, and was ended while {goal.stage}."
        end_with_turns(change, "failed", Reason(Code.TIMEOUT, late))


def give_way(change: Change, winner: str) -> None:
    """Another attempt at the task has won. This one is cancelled, and never lands by itself."""
    goal = goal_of(change)
    if goal.is_open:
        kept = f"{winner} got there first. `swarm diff {change.spec.name}` shows this attempt."
        end_with_turns(change, "cancelled", Reason(Code.ANOTHER_ATTEMPT_WON, kept))
    revise(change, terms=replace(goal.asked, land=None))


def record_pull_request(change: Change, url: str, *, is_pushed: bool) -> None:
    """It exists now, whatever has become of the step that opened it."""
    if (goal := change.ledger.goal) and goal.url != url:
        change.notice(f"Its pull request is {url}")
    if goal:
        revise(change, url=url, has_won=True, is_opening=False, is_pushed=is_pushed)


def record_landing(change: Change, commit: str) -> None:
    """The agent's work is on its base branch now, whoever merged it and whatever the stage was."""
    if change.ledger.goal:
        revise(change, commit=commit, has_won=True)
        _conclude(change, "landed")


def forget_verdict(change: Change) -> None:
    """After an undo, what was found of the work is no longer true of the files."""
    if (goal := settled(change)) and goal.stage in ("passed", "proposed", "failed"):
        step_to(change, "cancelled")
    if goal:
        revise(change, check_result=None, protected=())


def is_at(goal: GoalState | None, step: int) -> bool:
    return goal is not None and goal.step == step


def follow(change: Change) -> None:
    """Add to one of the agent's commits whatever its turns mean for the goal."""
    if change.ledger.goal is None:
        return None
    for event in [*change.added]:
        if isinstance(event, events.TurnQueued):
            _hear_prompt(change, event)
        elif isinstance(event, events.TurnEnded):
            _hear_end(change, event)
    goal, ledger = change.ledger.goal, change.ledger
    if goal is None or not goal.is_open:
        return None
    if goal.move:
        return revise(change, is_called_off=True) if change.calls_off_goal else None
    if change.calls_off_goal or (goal.is_called_off and not ledger.unfinished):
        return end(change, "cancelled")
    if ledger.state == "held" and ledger.reason and ledger.reason.code == Code.NOT_A_REPOSITORY:
        return end(change, "failed", ledger.reason)
    # A prompt waits for a check or a review. It may be a correction, so a landing waits for it.
    is_overtaken = goal.reason or (goal.stage == "landing" and not goal.is_handing_back)
    if goal.is_judging and (ledger.running or (ledger.queue and is_overtaken)):
        _return_to_work(change)
    if ledger.goal and ledger.goal.stage in ("waiting", "working") and not ledger.unfinished:
        _judge_rest(change)
    return None


def _return_to_work(change: Change) -> None:
    goal = goal_of(change)
    step_to(change, "working")
    if goal.order and goal.stage == "landing":  # It was for the work as that stood.
        set_terms(change, goal.terms)


def on(change: Change, step: int, result: results.Result) -> None:
    """Act on the result of a step, unless the goal has moved on since that step began."""
    if not is_at(change.ledger.goal, step):
        return
    match result:
        case results.StillWaiting(after, why):
            revise_wait(change, after=after)
            obstruct(change, why)
        case results.Begun():
            revise_wait(change, are_met=True)
            open_at(change, "working")
            states.on(change, states.Woken())
        case results.CheckPassed():
            _after_check(change, result)
        case results.SetBack():
            _after_setback(change, result)
        case results.Approved():
            _go_on(change, "landing" if goal_of(change).land else "passed")
        case results.Obstructed(why):
            obstruct(change, why)
        case results.Delegated(reviewer):
            revise(change, reviewer=reviewer)
        case results.Retake():
            _go_on(change, goal_of(change).stage)
        case results.GaveUp(why) if change.ledger.is_postponed:  # It keeps its prompt for a retry.
            obstruct(change, why)
        case results.GaveUp(why):
            _conclude(change, "failed", why)
        case _:
            _on_landing(change, result)


def _on_landing(change: Change, result: results.OfLanding) -> None:
    match result:
        case results.Recheck():
            revise(change, setback=None)
            _go_on(change, "checking")
        case results.LandingRefused(setback):
            _after_refusal(change, setback)
        case results.Moving(move):
            revise(change, move=move)
        case results.Landed(commit):
            record_landing(change, commit)
        case results.Opening():
            revise(change, is_opening=True)
        case results.Proposed():
            _conclude(change, "proposed")
        case results.Outdated():
            step_to(change, "landing")
            revise(change, setback=None, is_handing_back=True)


def _hear_prompt(change: Change, queued: events.TurnQueued) -> None:
    if (goal := change.ledger.goal) is None:
        return
    was_futile = queued.if_done and not change.ledger.is_unfinished(turn_number(queued.turn))
    if queued.source in queue.FOLLOW_UPS or was_futile:
        return
    if goal.is_open:
        revise(change, attempt=1, setback=goal.setback if goal.is_handing_back else None)
        if queued.turn == turn_id(1) and not goal.order:  # Until now there was no task to time.
            revise(change, opened_at=change.now)
    elif goal.terms is None:
        change.ledger.goal = None
    else:
        revise(change, order=None)
        open_at(change, "working")


def _hear_end(change: Change, ended: events.TurnEnded) -> None:
    if (goal := change.ledger.goal) is None or not goal.is_open or ended.status != "interrupted":
        return
    if ended.joined:
        return
    if ended.continued_by:  # By the settings, which would ask for it with no goal too.
        revise(change, attempt=min(goal.attempt + 1, goal.asked.tries))
    elif goal.stage == "checking":  # The background work that it waited for was cut short.
        step_to(change, "working")


def _judge_rest(change: Change) -> None:
    """Decide what follows when the agent has no turn left."""
    ledger, goal = change.ledger, goal_of(change)
    if ledger.state == "failed":
        return end(change, "failed", ledger.reason)
    if ledger.outcome == "cancelled":
        return end(change, "cancelled")
    if not ledger.turns:
        return None
    if (ended := completeness.unfinished_work(change, ledger)) is None:
        return step_to(change, "checking")
    if ended.status == "cancelled":
        return end(change, "cancelled")
    if ended.status == "interrupted" and _has_try(change):
        revise(change, attempt=goal.attempt + 1)
        return _send(change, follow_ups.after_any_cut(change, ended))
    unknown = Reason(Code.INTERRUPTED, f"{ended.turn} did not finish.")
    return end(change, "failed", ended.error or unknown)


def _after_check(change: Change, passed: results.CheckPassed) -> None:
    goal, name = goal_of(change), change.spec.name
    revise(change, check_result="passed", protected=passed.protected)
    is_empty = passed.is_empty and not (goal.land == "pr" and goal.url)  # It may have been merged.
    if goal.land or goal.review:  # Only then has the step looked for conflicts.
        revise(change, conflict=None)
    if is_empty and goal.land and goal.commit:  # A later prompt was only a question, say.
        return _conclude(change, "landed")
    if is_empty and (goal.land or goal.review):
        return _conclude(change, "failed", Reason(Code.NO_CHANGES, f"{name} changed no file."))
    # A check that failed may now pass for a cause outside the files, such as a package.
    setback = goal.setback
    if passed.is_unchanged and setback and (setback.source != "check" or setback.is_remote):
        return _conclude(change, "failed", feedback.no_progress(setback))
    if passed.protected:
        why = feedback.check_changed(change.spec, passed.protected, goal.land)
        if goal.land:
            return _conclude(change, "failed", why)
        change.notice(why.detail)
    revise(change, candidate=passed.candidate, setback=None)
    return _go_on(change, "reviewing" if goal.review else "landing" if goal.land else "passed")


def _after_refusal(change: Change, setback: Setback) -> None:
    change.notice(setback.why.detail.partition("\n")[0] + listing(setback.conflicts))
    if change.ledger.work and setback.why.code == Code.MERGE_CONFLICT:
        change.ledger.work = replace(change.ledger.work, status="conflicting")
    if _has_try(change):
        step_to(change, "landing")
        revise(change, setback=setback, is_handing_back=True)
    else:
        _conclude(change, "failed", _with_cure(change, setback.why))


def _with_cure(change: Change, why: Reason) -> Reason:
    """Say why the agent was not asked to mend it, if that is because it is stopped."""
    if change.ledger.state != "stopped":
        return why
    cure = f"It is stopped, so `swarm resume {change.spec.name}` comes first."
    return Reason(why.code, f"{why.detail}\n{cure}")


def _after_setback(change: Change, result: results.SetBack) -> None:
    goal, setback = goal_of(change), result.setback
    if setback.why.code == Code.CHECK_FAILED and not setback.is_remote:
        revise(change, check_result="failed")
    if setback.conflicts:
        revise(change, conflict=setback)
    if result.is_unchanged:
        return _conclude(change, "failed", feedback.no_progress(setback))
    if not _has_try(change):
        return _conclude(change, "failed", setback.why)
    step_to(change, "working")
    revise(change, attempt=goal.attempt + 1, setback=setback, commit=None)
    first = turn_id(change.ledger.work_began) if change.ledger.work_began else None
    return _send(change, Prompt(feedback.prompt(setback), setback.source, continues=first))


def _has_try(change: Change) -> bool:
    goal = goal_of(change)
    return goal.attempt < goal.asked.tries and _takes_feedback(change)


def _takes_feedback(change: Change) -> bool:
    """A shell would run the feedback as a script, and a stopped agent is not started for it."""
    ledger = change.ledger
    is_shell = ledger.present_engine(change.spec) == "shell"
    return states.takes_prompts(ledger) and not is_shell and not change.seat.has_lost_engine


def _send(change: Change, prompt: Prompt) -> None:
    states.on(change, states.Woken())
    turns.queue(change, prompt)


def _go_on(change: Change, stage: GoalStage) -> None:
    if stage == "passed":
        _conclude(change, stage)
    else:
        step_to(change, "working" if change.ledger.queue else stage)


def _conclude(change: Change, stage: GoalStage, why: Reason | None = None) -> None:
    """End the goal, unless a person has given the agent more work meanwhile."""
    if change.ledger.unfinished:
        step_to(change, "working")
        if goal_of(change).order:
            if stage in ("landed", "proposed"):
                revise(change, order=None)
            set_terms(change, goal_of(change).terms)
    else:
        end(change, stage, why)
