"""What the editor sees of one agent: its history, its live events and its open requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import trio

from trio_swarm.client import SwarmError
from trio_swarm.frontends.acp import transcript
from trio_swarm.frontends.acp.dialogs import dialog_for
from trio_swarm.frontends.acp.following import follow
from trio_swarm.frontends.acp.markdown import remark
from trio_swarm.frontends.acp.wire import Json, Wire
from trio_swarm.frontends.shared import wording
from trio_swarm.frontends.shared.calling import NO_ANSWER, call_daemon
from trio_swarm.protocol import events, methods
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Agent, Request

# A turn that has a place begins within moments.
QUEUED_SECONDS = 2
# An editor that cancels also dismisses its dialogs, and may do that first.
_CANCEL_SECONDS = 0.3


@dataclass
class Editor:
    wire: Wire
    nursery: trio.Nursery
    """For what ends when the editor leaves."""
    has_forms: bool = False


class EditorView:
    def __init__(
        self, editor: Editor, session: str, agent: Agent, overhear: Callable[[events.Event], None]
    ) -> None:
        self.agent = agent
        self.transcript = transcript.EditorTranscript()
        self._editor, self._session, self._overhear = editor, session, overhear
        self._following = trio.CancelScope()
        self._dialogs: dict[str, trio.CancelScope] = {}
        self._in_line: trio.CancelScope | None = None
        self._cancelled: set[str] = set()

    def show(self, *updates: Json) -> None:
        for update in updates:
            params = {"sessionId": self._session, "update": update}
            self._editor.wire.notify("session/update", params)

    async def catch_up(self, *, replay: bool) -> None:
        """Read the log as far as `agent` knew it. Without `replay`, only to learn what is open."""
        agent, after = self.agent, 0
        if not replay:
            now = datetime.now(UTC)
            page = await call_daemon(methods.ListTurns(agent.id, limit=1, unfinished_at=now))
            after = min([agent.last_seq, *(turn.first_seq - 1 for turn in page.turns)])
        while after < agent.last_seq:
            read = await call_daemon(methods.ReadEvents(agent.id, after, agent.last_seq + 1))
            for event in read.events:
                updates = self.transcript.take(event)
                self.show(*(updates if replay else ()))
            after = read.events[-1].seq if read.more and read.events else agent.last_seq
            await self._editor.wire.keep_pace()
        if replay and (unfinished := self.transcript.unfinished()):
            self.show(remark(f"Not finished yet: {', '.join(unfinished)}."))

    def go_live(self, after: int, *, knows_cards: bool = True) -> None:
        self.transcript.is_live = True
        self._editor.nursery.start_soon(self._follow, after, knows_cards)

    def close(self) -> None:
        self._following.cancel()

    async def cancel(self, turn: str) -> None:
        self._cancelled.add(turn)
        try:
            await call_daemon(methods.Cancel(self.agent.id, turn))
        except SwarmError as error:
            self.show(remark(f"Turn {turn} is not cancelled yet.", error.message))

    async def _follow(self, after: int, knows_cards: bool) -> None:
        with self._following:
            async with trio.open_nursery() as nursery:

                async def take(event: events.Event) -> None:
                    self._take(event, nursery)
                    await self._editor.wire.keep_pace()

                if not knows_cards:
                    self.show(*self.transcript.cards.unfinished())
                if after:  # Otherwise all this is yet to come, as events.
                    self._mention_hold()
                    self._time_the_queue(nursery)
                    self._ask_only(self.agent.requests, nursery)
                await follow(self.agent.id, after, take, self._report)
                nursery.cancel_scope.cancel()

    def _report(self, trouble: SwarmError) -> None:
        if not self.transcript.unfinished():
            return
        if trouble.code in NO_ANSWER:
            headline = "There is no daemon. This carries on once it is back: `swarm daemon start`."
        else:
            headline = "The agent cannot be followed. This carries on once it can."
        self.show(remark(headline, trouble.message))

    def _take(self, event: events.Event, nursery: trio.Nursery) -> None:
        self._overhear(event)
        self.show(*self.transcript.take(event))
        if isinstance(event, events.TurnQueued) and event.turn in self.transcript.typed_here:
            self._mention_hold()
        elif isinstance(event, events.Updated):
            before = self.agent
            self.agent = msgspec.convert(msgspec.to_builtins(before) | event.changes, Agent)
            if (self.agent.state, self.agent.reason) != (before.state, before.reason):
                self._mention_hold()
            self._time_the_queue(nursery)
            # Not `request.opened`: that also comes for what the daemon allows in the same instant.
            if "requests" in event.changes:
                self._ask_only(self.agent.requests, nursery)

    def _mention_hold(self) -> None:
        if self.agent.state == "held":
            why = self.agent.reason.detail if self.agent.reason else None
            self.show(remark("The agent is held. Its prompts wait.", why))

    def _time_the_queue(self, nursery: trio.Nursery) -> None:
        agent = self.agent
        is_in_line = agent.phase == "queued" and agent.state in ("live", "asleep")
        if is_in_line and not (self._in_line or agent.terminal):
            self._in_line = trio.CancelScope()
            nursery.start_soon(self._mention_the_line, self._in_line)
        elif self._in_line and not is_in_line:
            self._in_line.cancel()
            self._in_line = None

    async def _mention_the_line(self, still_in_line: trio.CancelScope) -> None:
        with still_in_line:
            await trio.sleep(QUEUED_SECONDS)
            self.show(remark("Still queued. Only `limits.max_working` turns run at once."))

    def _ask_only(self, requests: Sequence[Request], nursery: trio.Nursery) -> None:
        for closed in self._dialogs.keys() - {request.id for request in requests}:
            self._dialogs.pop(closed).cancel()
        for request in requests:
            if request.id not in self._dialogs:
                self.show(*self.transcript.cards.open(request))
                self._dialogs[request.id] = trio.CancelScope()
                nursery.start_soon(self._ask, request, self._dialogs[request.id])

    async def _ask(self, request: Request, still_open: trio.CancelScope) -> None:
        how = wording.how_to_answer(msgspec.to_builtins(self.agent), msgspec.to_builtins(request))
        with still_open:
            await trio.lowlevel.checkpoint()
            if self.agent.terminal or not await self._is_settled_here(request, how):
                await trio.sleep(_CANCEL_SECONDS)
                if self.transcript.running not in self._cancelled:
                    self.show(remark("The agent waits for an answer.", f"{request.title}\n{how}"))

    async def _is_settled_here(self, request: Request, how: str) -> bool:
        cards, editor = self.transcript.cards, self._editor
        if not cards.is_open(request):
            return True
        dialog = dialog_for(request, cards, how, has_forms=editor.has_forms)
        reply = await editor.wire.ask(dialog.method, {"sessionId": self._session} | dialog.params)
        if (given := dialog.answer(reply)) is None:
            return False
        try:
            with trio.CancelScope(shield=True):  # The editor may leave right after the click.
                await call_daemon(methods.Answer(self.agent.id, request=request.id, **given))
        except SwarmError as error:
            if error.code != Code.REQUEST_NOT_FOUND:  # Its card says how that one was closed.
                self.show(remark("Your answer was not taken.", error.message))
                return False
        return True
