"""An agent's queue, in which prompts can be reordered, withdrawn or sent into the running turn."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import queueing, wording
from trio_swarm.frontends.shared.plain_text import one_line, plain
from trio_swarm.frontends.top import lines
from trio_swarm.frontends.top.dialogs import Dialog, hint_bar
from trio_swarm.frontends.top.records import Row
from trio_swarm.protocol.errors import SwarmError

_ROWS = 9
_LOOK_SECONDS = 0.2
_STEPS = {"down": 1, "j": 1, "up": -1, "k": -1}
_MOVES = {"J": 1, "shift+down": 1, "K": -1, "shift+up": -1}
_HINTS = (("K J", "move"), ("f", "first"), ("S", "send now"), ("x", "withdraw"), ("esc", "back"))


class QueueDialog(Dialog):
    """Each key acts on a turn by its name. If that leaves the queue, no other is selected."""

    def __init__(self, row: Callable[[], Row], call: Callable[..., Awaitable[Json]]) -> None:
        super().__init__()
        self._row, self._call = row, call
        self._list = Static(classes="said")
        self._turns: list[Json] | None = None
        self._chosen: str | None = None
        self._withdrawing: str | None = None
        self._remark = ""
        self._seen: Row | None = None
        self._one_at_a_time = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield Vertical(self._list, hint_bar(*_HINTS))

    def on_mount(self) -> None:
        self._look_for_news()
        self.set_interval(_LOOK_SECONDS, self._look_for_news)

    def _look_for_news(self) -> None:
        """The daemon is asked only when the agent's record has changed."""
        if self._row() is not self._seen and not self._one_at_a_time.locked():
            self._seen = self._row()
            self.run_worker(self._act(None, ""))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self.is_active:
            return
        key, ids = event.key, [turn["id"] for turn in self._turns or ()]
        confirmed, self._withdrawing, self._remark = self._withdrawing, None, ""
        if confirmed:
            if key == "y":
                self.run_worker(self._act(confirmed, "x"))
        elif key in ("escape", "q"):
            self.dismiss()
        elif key in _STEPS and ids:
            at = ids.index(self._chosen) + _STEPS[key] if self._chosen in ids else 0
            self._chosen = ids[max(min(at, len(ids) - 1), 0)]
        elif key == "x" and self._chosen in ids:
            self._withdrawing, self._remark = (
                self._chosen,
                f"Withdraw {self._chosen}? y goes ahead.",
            )
        elif key in (*_MOVES, "f", "S") and self._chosen in ids:
            self.run_worker(self._act(self._chosen, key))
        self._draw()

    async def _act(self, turn: str | None, key: str) -> None:
        async with self._one_at_a_time:
            try:
                try:
                    if turn:
                        self._remark = await self._change(turn, key)
                finally:
                    await self._read()
            except SwarmError as error:
                self._remark = error.message
        self._draw()

    async def _change(self, turn: str, key: str) -> str:
        if key == "x":
            await self._call("agent.cancel", turn=turn, if_queued=True)
            return f"Withdrew {turn}."
        place = next((it["position"] for it in self._turns or () if it["id"] == turn), 1)
        wanted = max(place + _MOVES[key], 1) if key in _MOVES else 1
        how: dict[str, Any] = {"now": True} if key == "S" else {"position": wanted}
        moved, row = await self._call("turn.move", turn=turn, **how), self._row()
        if key == "S":
            return wording.steering(moved, row.agent | {"name": row.name})
        return "" if moved["position"] == wanted else wording.placing(moved, row.name)

    async def _read(self) -> None:
        found: list[Json] = []
        page: Json = {"more": True}
        while page["more"]:
            after = found[-1]["id"] if found else None
            page = await self._call(
                "turn.list", repeat=True, after=after, unfinished_at=queueing.END_OF_TIME
            )
            found += page["turns"]
        is_first, self._turns = self._turns is None, queueing.in_order(found)
        if is_first and self._turns:
            self._chosen = self._turns[0]["id"]

    def _draw(self) -> None:
        turns, room = self._turns or [], self.size.width - 2
        at = next((at for at, turn in enumerate(turns) if turn["id"] == self._chosen), 0)
        first = max(min(at - _ROWS // 2, len(turns) - _ROWS), 0)
        count = "" if self._turns is None else f": {wording.counted(len(turns), 'prompt')}"
        shown = [Text(plain(f"The queue of {self._row().name}{count}"), "bold")]
        for place, turn in enumerate(turns[first : first + _ROWS], first + 1):
            words = wording.joined(queueing.particulars(turn), one_line(turn["prompt"]))
            line = lines.clip(plain(f"{place:>2}  {turn['id']}  {words}"), room)
            shown.append(Text(line, "reverse" if turn["id"] == self._chosen else ""))
        shown += [Text(plain(self._remark), "yellow")] if self._remark else []
        self._list.update(Text("\n").join(shown))
