"""Short phrases for an agent's goal and the state of its change. An older host has neither."""

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import times, wording


def is_open(agent: Json) -> bool:
    goal = agent.get("goal")
    return goal is not None and goal["outcome"] is None


def stage(agent: Json) -> str:
    """Such as "checking, try 2/5"."""
    if (goal := agent.get("goal")) is None:
        return ""
    is_judged = goal["check"] or goal["review"] or goal["land"]
    can_retry = is_open(agent) and is_judged and goal["stage"] != "waiting"
    has_tries = goal["attempt"] > 1 or (can_retry and goal["tries"] > 1)
    return f"{goal['stage']}, try {goal['attempt']}/{goal['tries']}" if has_tries else goal["stage"]


def cannot_start(agent: Json) -> bool:
    """Whether it keeps its prompt queued, and counts as failed meanwhile."""
    goal = agent.get("goal")
    return goal is not None and goal["stage"] == "waiting" and goal["outcome"] is not None


def waits_for(agent: Json) -> str:
    """Such as "waiting for api and schema, and until 22:00"."""
    if (goal := agent.get("goal")) is None or goal["stage"] != "waiting":
        return ""
    others = goal["after"] and f"for {', '.join(goal['after'])}"
    until = goal["at"] and f"until {times.local(goal['at'])}"
    return f"waiting {' and '.join(filter(None, (others, until)))}".rstrip()


def size(agent: Json) -> str:
    return change(agent).partition(" ")[2]


def next_step(agent: Json) -> str:
    """The commands with which a person goes on from the end of its goal."""
    goal, name = agent["goal"], agent["name"]
    code = goal["reason"] and goal["reason"]["code"]
    if goal["stage"] == "proposed":
        return f"gh pr view --web {goal['url']}"
    if goal["stage"] == "landed":
        return goal["url"] or f"git show {goal['commit'][:10]}"
    if agent.get("archived"):
        return f"swarm logs {name}"
    if goal["stage"] == "passed" or code == "CHECK_CHANGED":
        land = f"swarm diff {name}; swarm {goal['land'] or 'merge'} {name}"
        return land if size(agent) else f"swarm logs {name}"
    if code in ("DEPENDENCY_FAILED", "ANOTHER_ATTEMPT_WON"):
        return ""  # The reason has it.
    resume = f"swarm resume {name}; " if agent["state"] in ("stopped", "failed") else ""
    return f"swarm logs {name}; {resume}swarm retry {name}"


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
        goal.get("after") and f"after {', '.join(goal['after'])}",
        goal.get("at") and f"not before {times.local(goal['at'])}",
    )


def outcome(agent: Json) -> str:
    """Say how the goal ended."""
    goal = agent["goal"]
    state = "cannot start" if cannot_start(agent) else stage(agent)
    commit = goal["commit"] and f"as {goal['commit'][:10]}"
    line = wording.joined(
        f"goal {state}", commit, goal.get("url"), change(agent).removeprefix("landed ")
    )
    return f"{line}\n{wording.indented(goal['reason']['detail'])}" if goal["reason"] else line
