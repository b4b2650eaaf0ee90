"""A task in words and as JSON."""

from dataclasses import asdict

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.pool import records
from trio_swarm.frontends.pool.client import Sighted
from trio_swarm.frontends.shared import wording


def machine(task: Sighted) -> str:
    return records.machine_name(task.progress.machine or "")


def result(task: Sighted) -> str:
    it = task.progress
    pushed = it.branch and it.commit and f"{it.branch} at {it.commit[:10]}"
    return wording.joined(it.url or pushed, it.detail)


def as_json(task: Sighted) -> Json:
    facts = {"name": task.name, "task": task.about.title, "repository": task.about.needs.repository}
    progress = asdict(task.progress) | {"machine": machine(task) or None}
    del progress["attempt"]
    return facts | progress | {"submitted_at": task.submitted_at.isoformat()}


def print_json(tasks: list[Sighted], **more: object) -> None:
    output.print_json({"tasks": [*map(as_json, tasks)], **more})


def standing(task: Sighted) -> str:
    return f"{task.name}: {wording.joined(task.progress.stage + _where(task), result(task))}"


def _where(task: Sighted) -> str:
    return machine(task) and f" on {machine(task)}"


def tell_news(task: Sighted, before: Sighted | None = None) -> None:
    now, was, line = task.progress, before and before.progress, standing(task)
    if now.outcome:
        output.say(line, output.COLOURS.get(now.outcome))
    elif now.needs_person and not (was and was.detail == now.detail):
        ways = (f"swarm pool {verb} {task.name}" for verb in ("logs", "approve", "deny", "answer"))
        output.aside("\n  ".join([line, *ways]) if now.stage == "blocked" else line, output.YELLOW)
    elif now.machine and not (was and was.machine == now.machine):
        output.aside(f"{task.name}: started{_where(task)}")
