"""Where an agent stands in a list, and the words for that.

The daemon decides who needs a person, and publishes that as `attention`. This only orders the
others around them, for the command line, the dashboard and the MCP tools.
"""

from enum import IntEnum

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import goals, wording

BUSY = ("queued", "working", "blocked")
"""The phases of an agent that has unfinished work."""


class Rank(IntEnum):
    ASKING = 0
    """It needs a person for a request, which is usually quick to answer."""
    NEEDS_PERSON = 1
    WORKING = 2
    WAITING = 3
    """For a limit to reset, or for a place to work in. It will go on by itself."""
    RESTING = 4
    STOPPED = 5


def attention(agent: Json) -> Json | None:
    """Why the agent needs a person, if it does."""
    return agent.get("attention")


def rank(agent: Json) -> Rank:
    if attention(agent):
        return Rank.ASKING if agent["requests"] else Rank.NEEDS_PERSON
    if agent["state"] == "stopped":
        return Rank.STOPPED
    is_waiting = agent["state"] == "held" or wording.why_queued(agent) or goals.waits_for(agent)
    if agent["phase"] != "working" and is_waiting:
        return Rank.WAITING
    return Rank.WORKING if agent["phase"] in BUSY else Rank.RESTING


def state(agent: Json) -> str:
    return "archived" if agent.get("archived") else str(agent["state"])


def status(agent: Json) -> str:
    """The state, the phase or the stage of its goal, whichever says most."""
    now, phase, goal = state(agent), agent["phase"], agent.get("goal")
    is_hindered = now in ("held", "detached") or phase == "blocked"
    if goal and goal["stage"] != "working" and not is_hindered:
        return str(goal["stage"])
    return str(phase if now in ("live", "asleep") or phase == "blocked" else now)


def progress(agent: Json) -> str:
    """As `status`, with the try that its goal is on."""
    now, goal = status(agent), agent.get("goal")
    return goals.stage(agent) if goal and goal["stage"] == now else now


def why_not_working(agent: Json) -> str | None:
    if reason := attention(agent) or agent["reason"] or (agent.get("goal") or {}).get("reason"):
        return str(reason["detail"])
    return goals.waits_for(agent) or wording.why_queued(agent)


def doing(agent: Json) -> str:
    """What it is doing now, or did last."""
    now = why_not_working(agent) or wording.next_wakeup(agent) or agent.get("doing")
    return str(now or agent["task"])
