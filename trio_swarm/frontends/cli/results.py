"""A turn's whole result, which its record holds only the end of when it is long."""

from trio_swarm.client.blocking import BlockingClient, Json


def with_whole_result(client: BlockingClient, turn: Json) -> Json:
    if not turn["result_truncated"]:
        return turn
    replying = turn
    if joined := turn.get("joined"):
        replying = client.call_until_answered("turn.get", agent=turn["agent"], turn=joined)
    text = "".join(_reply(client, replying))
    # An engine may give a result that it never streamed.
    is_whole = len(text) > len(turn["result"]) and text.endswith(turn["result"])
    return turn | {"result": text, "result_truncated": False} if is_whole else turn


def _reply(client: BlockingClient, turn: Json) -> list[str]:
    """The turn's text since its last tool call."""
    chunks: list[str] = []
    after, read = turn["first_seq"], client.call_until_answered
    while page := read("events.read", agent=turn["agent"], after=after)["events"]:
        for event in (event for event in page if event.get("turn") == turn["id"]):
            if event["type"] == "turn.ended":
                return chunks
            if event["type"] == "text":
                chunks.append(event["text"])
            elif event["type"] in ("tool.started", "tool.ended"):
                chunks = []
        after = page[-1]["seq"]
    return chunks
