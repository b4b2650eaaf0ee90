"""What a chat's keys and commands ask of the daemon. Each returns words for the person, if any."""

import os

from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli.verbs.queue import queued_turns
from trio_swarm.frontends.shared import queueing, wording
from trio_swarm.frontends.shared.plain_text import one_line


def send(agent: str, params: Json, client: BlockingClient) -> None:
    """The transcript shows what becomes of it."""
    client.call_until_answered("agent.send", agent=agent, key=os.urandom(16).hex(), **params)


def answer(agent: str, request: str, given: Json, client: BlockingClient) -> None:
    client.call_until_answered("agent.answer", agent=agent, request=request, **given)


def cancel(agent: str, turn: str | None, client: BlockingClient) -> None:
    client.call("agent.cancel", agent=agent, turn=turn)


def cancel_started(agent: str, turn: str | None, client: BlockingClient) -> str | None:
    """While a check or background work runs, the agent's current turn is one that only waits."""
    if turn and client.call("turn.get", agent=agent, turn=turn)["status"] == "queued":
        return f"No turn is running. /withdraw {turn} takes back the next."
    cancel(agent, turn, client)
    return None


def list_queue(agent: str, client: BlockingClient) -> str:
    lines = (
        wording.joined(turn["id"], queueing.particulars(turn), one_line(turn["prompt"])[:60])
        for turn in queued_turns(client, agent)
    )
    return "\n".join(lines) or "Nothing is queued."


def put_first(agent: str, turn: str, client: BlockingClient) -> str:
    client.call("turn.move", agent=agent, turn=turn)
    return list_queue(agent, client)


def withdraw(agent: str, turn: str, client: BlockingClient) -> None:
    client.call("agent.cancel", agent=agent, turn=turn, if_queued=True)
