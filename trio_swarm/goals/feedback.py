"""What a goal tells the agent after a setback, and the person at its end. Pure."""

from collections.abc import Sequence

from trio_swarm.agents.core.goal import GoalState, Setback
from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol.errors import Code, listing
from trio_swarm.protocol.records import Landing, Reason

# A reason is part of the Agent record, which every listing carries. The transcript has it whole.
_REASON_CHARACTERS = 2000
_AGAIN = "The check runs again when you finish. Do not change or weaken it."
_PUSHED = "Your fix is pushed for you, and checked again. Do not push it, or weaken a check."
CALLED_OFF = {
    "merge": "The queued merge was called off. `swarm merge` asks for it again.",
    "pr": "Its pull request is not being followed now. `swarm pr` pushes the new work.",
}


def prompt(setback: Setback) -> str:
    detail = setback.why.detail
    if setback.conflicts:
        how = (
            "Edit each so that it keeps what both sides meant, and has no conflict markers. "
            "You need not stage or commit anything, and must not abort the merge."
        )
        where = "The base branch has been merged into your worktree, and these files conflict:"
        return f"{where}{listing(setback.conflicts)}\n\n{how}"
    if setback.source == "review":
        return f"{detail}\n\nAddress these findings. The change is then reviewed again."
    if setback.source == "merge":
        merged = "The base branch has been merged into your worktree."
        return f"{detail}\n\n{merged} Find the cause and fix it. {_AGAIN}"
    return f"{detail}\n\nFind the cause and fix it. {_PUSHED if setback.is_remote else _AGAIN}"


def no_progress(setback: Setback) -> Reason:
    return Reason(Code.NO_PROGRESS, f"Its last try changed nothing. {setback.why.detail}")


def check_changed(spec: Spec, paths: Sequence[str], land: Landing | None) -> Reason:
    name, or_run = spec.name, ", or that would run outside its sandbox" if spec.sandbox else ""
    changed = f"{name} changed files that its check depends on{or_run}:{listing(paths)}"
    deed = "proposes it" if land == "pr" else "lands it"
    cure = f"\nIf `swarm diff {name}` looks right, `swarm {land} {name}` {deed}." if land else ""
    return Reason(Code.CHECK_CHANGED, changed + cure)


def shortened(why: Reason) -> Reason:
    """Keep the first line, which says what failed, and the end, where output says why."""
    if len(why.detail) <= _REASON_CHARACTERS:
        return why
    first = why.detail.partition("\n")[0][: _REASON_CHARACTERS // 2]
    return Reason(why.code, f"{first}\n…{why.detail[-_REASON_CHARACTERS // 2 :]}", why.resets_at)


def ending(goal: GoalState) -> str:
    if goal.stage == "cancelled":
        return f"The goal was cancelled. {goal.reason.detail if goal.reason else ''}".rstrip()
    attempt = f" on try {goal.attempt} of {goal.asked.tries}" if goal.attempt > 1 else ""
    if goal.reason:
        cause = goal.reason.detail.partition("\n")[0]
        return f"The goal failed{attempt}. {cause}".rstrip()
    if goal.stage == "proposed":
        return f"The goal is met{attempt}: no check of {goal.url} has failed or is still running."
    commit = f" as {goal.commit[:10]}" if goal.commit and goal.stage == "landed" else ""
    return f"The goal has {goal.stage}{commit}{attempt}."
