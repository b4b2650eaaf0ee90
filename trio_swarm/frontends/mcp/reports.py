"""Records as a model reads them: short, and with what to do next. Pure."""

from typing import Any

import msgspec

from trio_swarm.frontends.cli import wording
from trio_swarm.protocol.records import Agent, Turn

Json = dict[str, Any]

# Engines cut off a tool's result at about 10,000 tokens.
PAGE_CHARACTERS = 20_000


def of_agent(agent: Agent) -> Json:
    fields = ["name", "id", "engine", "permissions", "parent", "cwd", "branch"]
    fields += ["task", "state", "phase"]
    return _present({name: getattr(agent, name) for name in fields} | _needs(agent))


def of_turn(agent: Agent, turn: Turn, offset: int = 0) -> Json:
    report: Json = {"agent": agent.name, "turn": turn.id, "status": turn.status}
    if turn.ended_at is None:
        needs = _present(_needs(agent))
        who = "Only a person can unblock it: tell the user. " if needs else ""
        return report | needs | {"next": f"It has not finished. {who}`wait` waits for it."}
    end = offset + PAGE_CHARACTERS
    report |= {"error": turn.error and turn.error.detail, "result": (turn.result or "")[offset:end]}
    report |= {"start_of_result_is_missing": turn.result_truncated, "background": agent.background}
    if len(turn.result or "") > end:
        report["next"] = f"There is more: call `result` with turn {turn.id} and offset {end}."
    return _present(report)


def _needs(agent: Agent) -> Json:
    record = msgspec.to_builtins(agent)
    requests = [
        {"asks": wording.asking(request), "user_runs": wording.how_to_answer(record, request)}
        for request in record["requests"]
    ]
    return {"requests": requests, "reason": agent.reason and agent.reason.detail}


def _present(report: Json) -> Json:
    return {name: value for name, value in report.items() if value}
