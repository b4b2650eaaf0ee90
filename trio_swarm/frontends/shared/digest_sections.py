"""Sort a digest into the sections that a person reads, on the command line and on the page."""

from collections import Counter
from typing import Literal, NamedTuple

from trio_swarm.client.blocking import Json
from trio_swarm.client.route import aimed
from trio_swarm.frontends.shared import goals, standing, times, wording

Tone = Literal["good", "bad", "warn", "open", "faint"]

_GOAL_ENDS = {
    "landed": "Landed",
    "proposed": "Proposed",
    "failed": "Failed",
    "waiting": "Not started",
    "cancelled": "Cancelled",
}
_SECTIONS: dict[str, Tone] = {
    "Needs you": "warn",
    "Landed": "good",
    "Proposed": "good",
    "Goals met": "good",
    "Failed": "bad",
    "Not started": "warn",
    "Interrupted": "warn",
    "Cancelled": "faint",
    "Skipped": "warn",
    "Moved": "open",
    "Done": "good",
    "Conflicting": "warn",
    "Unmerged": "open",
    "Unfinished": "open",
}


class Item(NamedTuple):
    agent: str | None
    """Its id. A job's runs have none."""
    who: str
    facts: str
    about: str = ""
    command: str = ""
    """With which to go on from it."""
    short_command: str = ""
    """One that fits beside the facts."""


class DigestSummary(NamedTuple):
    sections: list[tuple[str, Tone, list[Item]]]
    totals: str
    remarks: list[str]


def summarise(found: Json) -> DigestSummary:
    sections, remarks = _sections(found), []
    if continued := sum(bool(turn["continued_by"]) for turn in found["turns"]):
        remarks += [
            f"A usage limit or a shutdown paused work {wording.counted(continued, 'time')}."
        ]
    if removed := found.get("removed"):
        turns = wording.counted(removed, "turn")
        remarks += [f"The totals include {turns} of reviewers or other agents that are gone."]
    filled = [(title, _SECTIONS[title], items) for title, items in sections.items() if items]
    return DigestSummary(filled, _totals(found, sections), remarks)


def _sections(found: Json) -> dict[str, list[Item]]:
    sections: dict[str, list[Item]] = {title: [] for title in _SECTIONS}
    told = _told_by_goal(found)
    for turn in found["turns"]:
        if not (turn["continued_by"] or turn["agent"] in told):
            sections[turn["status"].capitalize()].append(_turn_item(turn))
    alike: dict[tuple[str, str, str], list[Json]] = {}
    for run in found["runs"]:
        why = run["error"]["detail"] if run["error"] else "Its agent has since been removed."
        alike.setdefault((run["status"], run["job"], why.partition("\n")[0]), []).append(run)
    for (status, job, why), runs in alike.items():
        due, number = times.local(runs[-1]["due_at"]), sum(run["slots"] for run in runs)
        facts = due if number == 1 else f"{number} times, from {times.local(runs[0]['due_at'])}"
        sections[status.capitalize()].append(Item(None, f"job {job}", facts, why))
    for agent in found["agents"]:
        _add_agent(sections, agent, found["turns"])
    for work in found.get("unmerged", ()):
        size, diff = wording.change_size(work), aimed(f"swarm diff {work['name']}")
        section = "Conflicting" if work.get("conflicts") else "Unmerged"
        if work["agent"] not in told or work.get("conflicts"):
            sections[section].append(Item(work["agent"], work["name"], size, short_command=diff))
    for move in found.get("moves", ()):
        facts = wording.joined(times.local(move["time"]), f"from {move['left']} to {move['to']}")
        sections["Moved"].append(Item(move["agent"], move["name"], facts, move["limit"] or ""))
    return sections


def _told_by_goal(found: Json) -> set[str]:
    """The ids of the agents with a goal. Their turns being `done` says nothing of the task."""
    return {
        agent["id"] for agent in found["agents"] if agent.get("goal") or agent.get("is_reviewer")
    }


def _turn_item(turn: Json) -> Item:
    source, unanswered, error = turn["source"], turn["unanswered"], turn["error"]
    facts = wording.joined(
        "undone" if turn.get("undone") else None,
        times.local(turn["ended_at"]),
        wording.between(turn["started_at"], turn["ended_at"]),
        wording.cost(turn["usage"]),
        source.replace(":", " ") if source.startswith("job:") else turn["prompt"],
    )
    lines = [error["detail"] if error else turn["result"]]
    if unanswered:
        lines.append(_denied(unanswered))
    who = f"{turn['name']} {turn['turn']}"
    return Item(turn["agent"], who, facts, "\n".join(filter(None, lines)))


def _add_agent(sections: dict[str, list[Item]], agent: Json, turns: list[Json]) -> None:
    name, status = agent["name"], standing.progress(agent)
    since = f"since {times.local(agent['active_at'])}"
    goal, work = agent.get("goal"), agent.get("work")
    if goal and goal["outcome"] and not agent["requests"]:
        return _add_ended_goal(sections, agent, turns)
    facts = wording.joined(status, since, agent["queued"] and f"{agent['queued']} queued")
    why = (standing.why_not_working(agent) or "").partition("\n")[0]
    if standing.attention(agent):
        # An error is told once, with its turn if that is listed.
        is_told = any(
            turn["agent"] == agent["id"] and turn["error"] and turn["error"]["detail"] == why
            for turn in turns
        )
        asks = [_how_to_answer(agent, request) for request in agent["requests"]]
        for about, command in asks or [("" if is_told else why, "")]:
            sections["Needs you"].append(Item(agent["id"], name, facts, about, command))
    elif agent.get("is_reviewer"):
        return None
    elif agent["phase"] in standing.BUSY or agent["state"] == "held":
        about = why or "\n".join(agent["background"])
        sections["Unfinished"].append(Item(agent["id"], name, facts, about))
    elif work and work["status"] == "landed":
        sections["Landed"].append(Item(agent["id"], name, wording.change_size(work), agent["task"]))
    return None


def _add_ended_goal(sections: dict[str, list[Item]], agent: Json, turns: list[Json]) -> None:
    goal = agent["goal"]
    facts = wording.joined(
        goals.stage(agent) if goal["attempt"] > 1 else None,
        times.local(agent["active_at"]),
        goals.size(agent) and wording.change_size(agent["work"]),
        goal["commit"] and f"as {goal['commit'][:10]}",
        wording.cost(agent["usage"]),
        goal["stage"] == "passed" and goals.terms(goal),
    )
    lines = [agent["task"], *_ends_of(goal["reason"]["detail"] if goal["reason"] else "")]
    if unanswered := sum(turn["unanswered"] for turn in turns if turn["agent"] == agent["id"]):
        lines.append(_denied(unanswered))
    command = aimed(goals.next_step(agent))
    section = _GOAL_ENDS.get(goal["stage"], "Goals met")
    sections[section].append(Item(agent["id"], agent["name"], facts, "\n".join(lines), command))


def _ends_of(detail: str) -> list[str]:
    """The first line says what failed, and the last ones say why or what to do."""
    lines = [line for line in detail.split("\n") if line.strip()]
    return [*lines[:1], *lines[1:][-2:]]


def _denied(count: int) -> str:
    return f"! {wording.counted(count, 'request')} denied because nobody answered"


def _how_to_answer(agent: Json, request: Json) -> tuple[str, str]:
    return wording.asking(request).replace("\n", " "), wording.how_to_answer(agent, request)


def _totals(found: Json, sections: dict[str, list[Item]]) -> str:
    counts: Counter[str] = Counter(found["counts"])
    told = _told_by_goal(found)  # Each of these counts once, by its goal.
    counts -= Counter(
        it["status"] for it in found["turns"] if it["agent"] in told and not it["continued_by"]
    )
    ends = (agent["goal"] for agent in found["agents"] if (agent.get("goal") or {}).get("outcome"))
    counts.update(_GOAL_ENDS.get(goal["stage"], "passed").lower() for goal in ends)
    for run in found["runs"]:
        counts[run["status"]] += run["slots"]
    counts["waiting for you"] = len({item.who for item in sections["Needs you"]})
    counts["unfinished"], counts["landed"] = len(sections["Unfinished"]), len(sections["Landed"])
    order = (
        "landed",
        "proposed",
        "passed",
        "done",
        "failed",
        "not started",
        "interrupted",
        "cancelled",
        "skipped",
        "waiting for you",
        "unfinished",
    )
    words = ", ".join(f"{counts[word]} {word}" for word in order if counts[word])
    unpriced = found["unpriced"]
    gap = f"no cost was reported for {wording.counted(unpriced, 'turn')}" if unpriced else ""
    return wording.joined(words or "nothing has happened", wording.spending(found["usage"]), gap)
