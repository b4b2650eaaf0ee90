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
from trio_swarm.frontends.calling import call_daemon
from trio_swarm.frontends.cli import wording
from trio_swarm.protocol import events, methods
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Agent, Request


@dataclass
class Editor:
    wire: Wire
    nursery: trio.Nursery
    """For what ends when the editor leaves."""
    has_forms: bool = False


class View:
    def __init__(
        self, editor: Editor, session: str, agent: Agent, overhear: Callable[[events.Event], None]
    ) -> None:
        self.agent = agent
        self.transcript = transcript.Transcript()
        self._editor, self._session, self._overhear = editor, session, overhear
        self._following = trio.CancelScope()
        self._dialogs: dict[str, trio.CancelScope] = {}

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

    async def _follow(self, after: int, knows_cards: bool) -> None:
        with self._following:
            async with trio.open_nursery() as dialogs:

                async def take(event: events.Event) -> None:
                    self._take(event, dialogs)
                    await self._editor.wire.keep_pace()

                if not knows_cards:
                    self.show(*self.transcript.cards.unfinished())
                if after:  # Otherwise all this is yet to come, as events.
                    if self.agent.state == "held":
                        self.show(transcript.hold(self.agent.reason))
                    self._ask_only(self.agent.requests, dialogs)
                await follow(self.agent.id, after, take, self._report)
                dialogs.cancel_scope.cancel()

    def _report(self, trouble: SwarmError) -> None:
        if self.transcript.unfinished():
            cure = "This carries on once it is back: `swarm daemon start`."
            self.show(remark(f"There is no daemon. {cure}", trouble.message))

    def _take(self, event: events.Event, dialogs: trio.Nursery) -> None:
        self._overhear(event)
        self.show(*self.transcript.take(event))
        if isinstance(event, events.Updated):
            self.agent = msgspec.convert(msgspec.to_builtins(self.agent) | event.changes, Agent)
            # Not `request.opened`: that also comes for what the daemon allows in the same instant.
            if "requests" in event.changes:
                self._ask_only(self.agent.requests, dialogs)

    def _ask_only(self, requests: Sequence[Request], dialogs: trio.Nursery) -> None:
        for closed in self._dialogs.keys() - {request.id for request in requests}:
            self._dialogs.pop(closed).cancel()
        for request in requests:
            if request.id not in self._dialogs:
                self.show(*self.transcript.cards.open(request))
                self._dialogs[request.id] = trio.CancelScope()
                dialogs.start_soon(self._ask, request, self._dialogs[request.id])

    async def _ask(self, request: Request, still_open: trio.CancelScope) -> None:
        how = wording.how_to_answer(msgspec.to_builtins(self.agent), msgspec.to_builtins(request))
        with still_open:
            await trio.lowlevel.checkpoint()
            if self.agent.terminal or not await self._is_settled_here(request, how):
                await trio.lowlevel.checkpoint_if_cancelled()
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
