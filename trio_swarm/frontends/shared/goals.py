"""Short phrases for an agent's goal and the state of its change. An older host has neither."""

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import wording


def is_open(agent: Json) -> bool:
    goal = agent.get("goal")
    return goal is not None and goal["outcome"] is None


def stage(agent: Json) -> str:
    """Such as "checking, try 2/5"."""
    if (goal := agent.get("goal")) is None:
        return ""
    has_tries = goal["attempt"] > 1 or (is_open(agent) and goal["tries"] > 1)
    return f"{goal['stage']}, try {goal['attempt']}/{goal['tries']}" if has_tries else goal["stage"]


def change(agent: Json) -> str:
    """Such as "unmerged +20 -3"."""
    work = agent.get("work")
    if work is None or work["status"] == "unchanged":
        return ""
    return f"{work['status']} +{work['insertions']} -{work['deletions']}"


def terms(goal: Json) -> str:
    return wording.joined(
        goal["check"] and f"check `{goal['check']}`",
        goal["review"] and f"review by {goal['review']}",
        goal["land"] and f"land by {goal['land']}",
        goal["timeout"] and f"within {wording.duration(goal['timeout'])}",
    )


def outcome(agent: Json) -> str:
    """Say how the goal ended."""
    goal = agent["goal"]
    commit = goal["commit"] and f"as {goal['commit'][:10]}"
    line = wording.joined(f"goal {stage(agent)}", commit, change(agent).removeprefix("landed "))
    return f"{line}\n{wording.indented(goal['reason']['detail'])}" if goal["reason"] else line
