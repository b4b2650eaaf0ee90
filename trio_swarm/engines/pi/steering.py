"""The steers that headless pi has been offered.

Its queue has no ids. So a steer is known by the text that pi shows in its queue, after templates
and extensions have changed it, and is taken when a user's message with that text comes. One that is
left in the queue would wait there for the next prompt, so the queue is cleared when a run is over.
"""

import zlib

from msgspec import Struct

from trio_swarm.engines.base import Json, Report, as_object
from trio_swarm.engines.pi.messages import joined, refusal


class PiSteers(Struct, omit_defaults=True):
    unanswered: list[str] = []
    queued: dict[str, tuple[int, int]] = {}
    """By turn, the length and a checksum of the text that pi has for it."""
    newest: tuple[int, int] = (0, 0)
    """Those of the latest text to have come into pi's queue."""
    length: int = 0

    def hear_queue(self, texts: list[str]) -> None:
        if len(texts) > self.length:
            self.newest = len(texts[-1]), _checksum(texts[-1])
        self.length = len(texts)

    def hear_response(self, turn: str, response: Json, remarks: list[str], report: Report) -> None:
        self.unanswered.remove(turn)
        if as_object(response.get("data")).get("disposition") == "queued":
            self.queued[turn] = self.newest
        elif response.get("success"):  # An extension has taken it, and must not get it again.
            report.steer_refused(turn, refusal(remarks))
        else:
            report.steer_returned(turn)

    def hear_message(self, content: str | list[Json], report: Report) -> None:
        text = content if isinstance(content, str) else joined(content, "text")
        if turn := self._remove(text):
            report.steer_taken(turn)

    def hear_cleared(self, texts: list[str], report: Report, *, is_idle: bool) -> None:
        cleared = [*self.queued] if is_idle else [*filter(None, map(self._remove, texts))]
        for turn in cleared:
            self.queued.pop(turn, None)
            report.steer_returned(turn)

    def _remove(self, text: str) -> str | None:
        """pi adds a paragraph to the text for each image that it has scaled down."""
        matches = (
            turn
            for turn, (length, checksum) in self.queued.items()
            if _checksum(text[:length]) == checksum and text[length : length + 2] in ("", "\n\n")
        )
        turn = next(matches, None)
        self.queued.pop(turn or "", None)
        return turn


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())
