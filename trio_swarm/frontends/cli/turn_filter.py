"""Pick the events of some turns out of an agent's. No I/O."""

from trio_swarm.client.blocking import Json


class TurnFilter:
    """A steer and the turn that it joins have one reply, so each then includes the other."""

    def __init__(self, *turns: str) -> None:
        self.turns = set(turns)
        self._others: dict[str, Json] = {}
        """The `turn.queued` of each other turn that still waits."""

    def pick(self, event: Json) -> list[Json]:
        turn, kind = event.get("turn"), event["type"]
        if turn in self.turns:
            if joined := event.get("joined"):
                self.turns.add(joined)
            return [event]
        if kind == "turn.queued":
            self._others[event["turn"]] = event
        elif kind in ("turn.started", "turn.ended"):
            queued = self._others.pop(event["turn"], None)
            if kind == "turn.started" and event.get("joined") in self.turns:
                self.turns.add(event["turn"])
                return [queued, event] if queued else [event]
        return []
