"""Translate an agent's events into session updates. Pure, and the same for a replay as when live.

The editor builds the transcript from these updates, so this does not use the shared fold: it needs
each tool call and request as a card that is changed in place.
"""

import itertools

from trio_swarm.frontends.acp.cards import Cards
from trio_swarm.frontends.acp.markdown import chunk, remark
from trio_swarm.frontends.acp.wire import Json
from trio_swarm.frontends.shared.transcript import enqueue, move
from trio_swarm.protocol import events

_ENDINGS = {
    "done": "is done",
    "failed": "failed",
    "cancelled": "was cancelled",
    "interrupted": "was interrupted, and may be partly done",
}


def ending(event: events.TurnEnded) -> str:
    then = event.continued_by
    advice = f" Do not send it again: {then} picks it up." if then else ""
    return f"Turn {event.turn} {_ENDINGS[event.status]}.{advice}"


class EditorTranscript:
    def __init__(self) -> None:
        self.cards = Cards()
        self.running: str | None = None
        self.is_live = False
        self.typed_here: set[str | None] = set()
        """Turns whose prompt the editor has shown by itself, and whose end it is told of."""
        self._queued: dict[str | None, events.TurnQueued] = {}

    def unfinished(self) -> list[str]:
        return list(filter(None, (self.running, *self._queued)))

    def take(self, event: events.Event) -> list[Json]:
        match event:
            case events.Text():
                return [chunk("agent_message", event.text)]
            case events.Thought():
                return [chunk("agent_thought", event.text)]
            case events.TurnQueued():
                return self._queue(event)
            case events.TurnMoved():
                move(self._queued, event.turn, event.position)
            case events.TurnStarted():
                self.running = event.joined or event.turn
                return self._prompt(event.turn)
            case events.TurnEnded():
                return self._end(event)
            case events.Notice():
                return [remark("A notice.", event.text)]
            case events.Background() if event.tasks:
                return [remark("Work goes on in the background.", "\n".join(event.tasks))]
            case events.Removed():
                how = "archived" if event.archived else "removed"
                return [*self.cards.cut_short(), remark(f"The agent was {how}.")]
        return self._card(event)

    def _card(self, event: events.Event) -> list[Json]:
        match event:
            case events.ToolStarted():
                return self.cards.start(event)
            case events.ToolOutput():
                self.cards.add_output(event.call, event.output)
            case events.ToolEnded():
                return self.cards.end(event)
            case events.RequestOpened():
                return self.cards.open(event.request)
            case events.RequestClosed():
                return self.cards.close(event)
        return []

    def _queue(self, event: events.TurnQueued) -> list[Json]:
        enqueue(self._queued, event.turn, event, event.position)
        if event.turn not in self.typed_here:
            return []
        if ahead := list(itertools.takewhile(lambda turn: turn != event.turn, self.unfinished())):
            return [remark(f"Your prompt is {event.turn}. It waits for {', '.join(ahead)}.")]
        return []

    def _prompt(self, turn: str | None) -> list[Json]:
        """Shown when its turn comes, so that it stands above its own reply."""
        queued = self._queued.pop(turn, None)
        if queued is None or turn in self.typed_here:
            return []
        if queued.continues:
            return [remark(f"Turn {turn} is to pick up {queued.continues}.")]
        if not queued.prompt:
            return [remark(f"The engine began {turn} by itself.")]
        return [chunk("user_message", queued.prompt) | {"messageId": f"{queued.agent}/{turn}"}]

    def _end(self, event: events.TurnEnded) -> list[Json]:
        updates = []
        if event.turn == self.running:
            self.running = None
            updates += self.cards.cut_short() if event.status != "done" else []
        else:
            updates += self._prompt(event.turn)
        is_awaited = event.turn in self.typed_here
        self.typed_here.discard(event.turn)
        is_news = event.status != "done" or (self.is_live and not is_awaited)
        if is_news and not event.joined:
            updates.append(remark(ending(event), event.error.detail if event.error else None))
        return updates
