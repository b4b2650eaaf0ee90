"""Records as a model reads them: short, and with what to do next. Pure."""

from collections.abc import Sequence
from typing import Any

import msgspec

from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.records import Agent, Goal, Turn

Json = dict[str, Any]

# Engines cut off a tool's result at about 10,000 tokens.
PAGE_CHARACTERS = 20_000


def of_agent(agent: Agent) -> Json:
    fields = ["name", "id", "engine", "permissions", "parent", "cwd", "branch"]
    fields += ["task", "state", "phase"]
    known = {name: getattr(agent, name) for name in fields}
    return _present(known | {"goal": agent.goal and agent.goal.stage} | _needs(agent))


def of_turn(agent: Agent, turn: Turn, unfinished: Sequence[Turn] = (), offset: int = 0) -> Json:
    report: Json = {"agent": agent.name, "turn": turn.id, "status": turn.status}
    report["other_unfinished_turns"] = [other.id for other in unfinished if other.id != turn.id]
    if turn.ended_at is None:
        return _present(report | _needs(agent) | {"next": _while_unfinished(agent)})
    end, advice = offset + PAGE_CHARACTERS, []
    report |= {"error": turn.error and turn.error.detail, "result": (turn.result or "")[offset:end]}
    report |= {"start_of_result_is_missing": turn.result_truncated, "background": agent.background}
    report |= {"will_wake_itself": agent.wakeups}
    report |= {"continued_by": turn.continued_by, "requests_denied_unanswered": turn.unanswered}
    if then := turn.continued_by:
        advice.append(
            f"{then} picks it up by itself: do not send the task again, `wait` for {then}."
        )
    if len(turn.result or "") > end:
        advice.append(f"There is more: call `result` with turn {turn.id} and offset {end}.")
    return _present(report | {"next": " ".join(advice)})


def of_goal(agent: Agent, goal: Goal, latest: Turn, offset: int) -> Json:
    """An agent's latest turn, with the status of its goal in place of the turn's own."""
    stage = {"goal": goal.stage, "try": f"{goal.attempt} of {goal.tries}", "commit": goal.commit}
    stage |= {"url": goal.url}
    if goal.outcome is None:
        report = {"agent": agent.name, "turn": latest.id, "status": agent.phase}
        return _present(report | stage | _needs(agent) | {"next": _while_unfinished(agent)})
    ending = {"status": goal.outcome, "error": goal.reason and goal.reason.detail}
    return _present(of_turn(agent, latest, offset=offset) | stage | ending)


def of_interim(agent: Agent, turn: Turn) -> Json:
    """A turn that has ended while the background work that it began goes on."""
    report: Json = {"agent": agent.name, "turn": turn.id, "background": agent.background}
    report |= {"status": "blocked" if agent.requests else "working"}
    report |= {"interim_reply": (turn.result or "")[:PAGE_CHARACTERS]}
    return _present(report | _needs(agent) | {"next": _while_unfinished(agent)})


def _while_unfinished(agent: Agent) -> str:
    if agent.attention:
        return "It has not finished. Tell the user what it needs. `wait` waits for it."
    return "It has not finished, and goes on by itself. `wait` waits for it."


def _needs(agent: Agent) -> Json:
    record = msgspec.to_builtins(agent)
    requests = [
        {"asks": wording.asking(request), "user_runs": wording.how_to_answer(record, request)}
        for request in record["requests"]
    ]
    reason = agent.reason.detail if agent.reason else wording.why_queued(record)
    needs_user = agent.attention and agent.attention.detail
    return {"needs_user": needs_user, "requests": requests, "reason": reason}


def _present(report: Json) -> Json:
    return {name: value for name, value in report.items() if value}
