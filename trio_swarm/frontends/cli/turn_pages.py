"""Read an agent's turns, which the daemon gives a page at a time."""

from collections.abc import Iterator

from trio_swarm.client.blocking import BlockingClient, Json


def all_turns(
    client: BlockingClient, agent: str, unfinished_at: str | None = None, after: str | None = None
) -> Iterator[Json]:
    page: Json = {"more": True, "turns": [{"id": after}]}
    while page["more"]:
        after = page["turns"][-1]["id"]
        page = client.call_until_answered(
            "turn.list", agent=agent, after=after, unfinished_at=unfinished_at
        )
        yield from page["turns"]
