"""The step in which a second agent reviews the candidate.

The reviewer is a child of the author, and works in a plain copy of the candidate's files. It is not
told where the author's are, and whatever it asks to do is denied. Its spec names the step and
its prompts have keys, so a new daemon finds the same reviewer and sends nothing twice. Its reply
goes into the author's transcript, and the reviewer is then removed.
"""

import contextlib
import os
import shutil
import tempfile

import trio
from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, commands, launch_environment, naming, spawning
from trio_swarm.agents.core import states, steps
from trio_swarm.agents.core.change import Change
from trio_swarm.agents.core.goal import Candidate, Reviews, Setback
from trio_swarm.agents.core.queue import FOLLOW_UPS, Prompt
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.prompt_outcome import work_of
from trio_swarm.goals import results, stages, verdicts
from trio_swarm.goals.step import GoalStep
from trio_swarm.limits import caps, counted_removal
from trio_swarm.protocol import limits, methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Turn
from trio_swarm.worktrees import diffing, history
from trio_swarm.worktrees.snapshot import Snapshot
from trio_swarm.worktrees.worktree import AgentWorktree

_MOST_PROMPTS = 3
_ENDINGS = {"failed": "failed", "cancelled": "was cancelled"}
_TASKS = 5
_TASK_CHARACTERS = 20_000
# Through these, the author could give the reviewer's engine hooks, plug-ins and permissions.
_ENGINE_SETTINGS = (
    *(".claude", ".codex", ".gemini", ".opencode", ".pi", ".agents"),
    *(".mcp.json", "opencode.json", "opencode.jsonc", ".env"),
)


def like_a_reviewer(author: Spec, engine: str) -> Spec:
    """Return the author's spec, with what a reviewer is launched with in place of its own."""
    is_same = engine == author.engine  # Then it needs the same account and model.
    own = {} if is_same else dict.fromkeys(("model", "provider", "profile"))
    return replace(author, engine=engine, args=(), permissions="ask", terminal=False, **own)


async def take(step: GoalStep) -> None:
    author, goal = step.agent, step.goal
    assert goal.review is not None
    if author.ledger.own_call is None:
        async with author.change() as change:
            steps.begin(change, "review", f"Review by {goal.review}")
    try:
        reviewer = _find(step) or await _start(step, goal.review)
    finally:
        if _find(step) is None:  # Otherwise the copy goes when the reviewer does.
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(shutil.rmtree, _folder(step), True)
    await step.report(results.Delegated(reviewer.id))
    result, said = await _hear(step, reviewer)

    def record(change: Change) -> None:
        steps.end(change, said, ok=isinstance(result, results.Approved))
        _count(change, reviewer)

    await step.report(result, record)


async def remove_when_done(roster: Roster, reviewer: Agent) -> None:
    """Remove a reviewer once its author's goal has left the step that it was started for."""
    author, number = roster.agents.get(reviewer.spec.parent or ""), reviewer.spec.reviews_step
    assert number is not None
    with contextlib.suppress(SwarmError):  # The author has been removed.
        if author:
            await author.wait_until(lambda: not stages.is_at(author.ledger.goal, number))
            async with author.change() as change:
                _count(change, reviewer)

    async def delete_copy(id_: str) -> None:
        await trio.to_thread.run_sync(shutil.rmtree, reviewer.spec.cwd, True)

    if not reviewer.is_removed:
        await counted_removal.remove(roster, reviewer, force=True, release=delete_copy)


def _find(step: GoalStep) -> Agent | None:
    wanted = (step.agent.id, step.goal.step)
    others = step.roster.agents.values()
    return next((it for it in others if (it.spec.parent, it.spec.reviews_step) == wanted), None)


def _folder(step: GoalStep) -> str:
    return f"{step.agent.store.folder}/review-{step.goal.step}"


async def _start(step: GoalStep, engine: str) -> Agent:
    author, roster = step.agent, step.roster
    while (cap := caps.own_cap(author.spec, author.ledger, step.settings.limits)) is not None:
        await step.report(results.Obstructed(cap))
        with trio.move_on_after(5):  # The cap may be raised in the settings.
            await author.next_news().wait()
    await step.report(results.Obstructed(None))
    await launch_environment.renew(author, roster.context)
    folder = _folder(step)
    assert step.goal.candidate is not None
    await _copy(AgentWorktree.of(author), step.goal.candidate, folder)
    like = like_a_reviewer(author.spec, engine)
    dollars, tokens = caps.left_of_own(author.spec, author.ledger, step.settings.limits)
    asked = methods.Spawn(
        cwd=folder,
        engine=engine,
        name=naming.free_name(f"{author.spec.name[:50]}-review", roster.names.__contains__),
        env=author.store.env(),
        umask=like.umask,
        model=like.model,
        provider=like.provider,
        profile=like.profile,
        permissions="ask",
        sandbox=like.sandbox,
        max_usd=dollars,
        max_tokens=tokens,
        scope=like.scope,
    )
    own = {"parent": author.id, "depth": like.depth + 1, "reviews_step": step.goal.step}
    return await spawning.spawn(roster, asked, place=lambda spec: replace(spec, **own))


async def _copy(worktree: AgentWorktree, candidate: Candidate, folder: str) -> None:
    git = worktree.repository
    await trio.to_thread.run_sync(shutil.rmtree, folder, True)
    os.mkdir(folder, 0o700)
    writer, git_dir = worktree.git_at(folder), worktree.own_git_dir() or worktree.spec.git_dir
    if private := worktree.private_repository():  # Writing the files runs filters on them.
        writer, git_dir = private.git(also_writing=[folder]).at(folder), private.path
    with tempfile.TemporaryDirectory(prefix="trio-swarm-", dir=writer.scratch) as scratch:
        # A link could lead to the author's files, so it becomes a file that names its target.
        into = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": folder}
        writer = writer.using(
            "core.symlinks=false",
            "core.sparseCheckout=false",
            "core.splitIndex=false",
            GIT_DIR=git_dir,
            **into,
        )
        await writer.run("read-tree", "--reset", "-u", candidate.tree)
    base = await history.fork_point(worktree, Snapshot(candidate.head, candidate.tree))
    patch = await diffing.patch(git, base, candidate.tree, 16 * limits.MIB)

    def finish() -> None:
        for name in {*_ENGINE_SETTINGS, verdicts.PATCH_FILE}.intersection(os.listdir(folder)):
            path = f"{folder}/{name}"
            shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)
        with open(f"{folder}/{verdicts.PATCH_FILE}", "x", encoding="utf-8") as file:
            file.write(patch)

    await trio.to_thread.run_sync(finish)


async def _hear(step: GoalStep, reviewer: Agent) -> tuple[results.Result, str]:
    """Ask until there is a verdict. Returns the result, and what to show of it."""
    patch = await trio.Path(reviewer.spec.cwd, verdicts.PATCH_FILE).read_text("utf-8")
    prompt = request = verdicts.request(_tasks_of(step.agent), patch)
    for count in range(_MOST_PROMPTS):
        number = await commands.send(reviewer, Prompt(prompt, f"agent:{step.agent.id}", str(count)))
        turn = await _outcome(step, reviewer, number)
        said = turn.error.detail if turn.error else turn.result or ""
        if turn.status == "done" and (verdict := verdicts.read(said)):
            return _result_of(step, verdict), said
        if turn.error and turn.error.code == Code.SPEND_CAP:
            return results.Retake(), said
        if turn.status in ("failed", "cancelled"):
            failed = f"The review by {reviewer.spec.engine} {_ENDINGS[turn.status]}. {said}"
            code = turn.error.code if turn.error else Code.REVIEW_REJECTED
            return results.GaveUp(Reason(code, failed.rstrip())), failed
        prompt = verdicts.reminder() if turn.status == "done" else verdicts.after_cut(request)
    silent = (
        f"{reviewer.spec.engine} gave no verdict, which is no approval. Its last reply:\n{said}"
    )
    return results.GaveUp(Reason(Code.REVIEW_REJECTED, silent)), said


async def _outcome(step: GoalStep, reviewer: Agent, number: int) -> Turn:
    """Wait for a turn and its continuations, and pass on whatever holds the reviewer meanwhile."""
    while True:
        news = reviewer.next_news()
        reviewer.check_exists()
        work = work_of(reviewer, number)
        if work.unfinished is None:
            return work.outcome or work.turns[-1]
        if reviewer.ledger.state == "detached":  # The person has resumed only its author.
            async with reviewer.change() as change:
                states.on(change, states.Woken())
        ledger = reviewer.ledger
        hold = ledger.reason if ledger.state == "held" else None
        if hold and hold.code == Code.SPEND_CAP and hold.resets_at is None:
            return replace(work.unfinished, error=hold)
        why = hold and replace(hold, detail=f"Its reviewer is held: {hold.detail}")
        if ledger.state != "starting":  # A hold lasts through each new try to launch it.
            await step.report(results.Obstructed(why))
        await news.wait()


def _result_of(step: GoalStep, verdict: verdicts.Verdict) -> results.Result:
    if verdict.is_approval:
        return results.Approved()
    assert step.goal.candidate is not None
    findings = verdict.findings or "It gave no reasons."
    why = Reason(Code.REVIEW_REJECTED, f"The review by {step.goal.review} rejected it.\n{findings}")
    return results.SetBack(Setback("review", why, step.goal.candidate.tree))


def _tasks_of(author: Agent) -> list[str]:
    """Return the first prompt and the latest, without the daemon's own or those that never ran."""
    tasks: list[str] = []
    for number in range(author.ledger.turns, 0, -1):
        if len(tasks) < _TASKS or number == 1:
            queued = author.store.queued(number)
            turn = None if queued.source in FOLLOW_UPS else author.turn(number)
            if turn and turn.started_at and not turn.undone:
                tasks.insert(0, queued.prompt[:_TASK_CHARACTERS])
    return [*(it.prompt for it in author.store.inheritance.exchanges()[:1]), *tasks]


def _count(change: Change, reviewer: Agent) -> None:
    if (reviews := change.ledger.reviews).counted != reviewer.id:
        change.ledger.reviews = Reviews(reviews.usage + reviewer.ledger.usage, reviewer.id)
