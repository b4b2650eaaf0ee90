"""What the person is looking at: the picture, the filter, the selection and the note. No I/O."""

import math
from dataclasses import dataclass, field

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.top.records import Key, Records, Row

# Nobody has read a request that has been on the screen for less than this. The page waits as long.
READING_SECONDS = 0.8
_NOTE_SECONDS = 8


@dataclass
class Note:
    text: str
    style: str = ""
    shown_at: float | None = None

    def has_faded(self, now: float) -> bool:
        """Warnings, results of several lines and work under way stay."""
        self.shown_at = now if self.shown_at is None else self.shown_at
        stays = self.style or "\n" in self.text or self.text.endswith("…")
        return not stays and now >= self.shown_at + _NOTE_SECONDS


@dataclass
class ViewState:
    records: Records = field(default_factory=Records)
    filter: str = ""
    is_filtering: bool = False
    scope: str | None = None
    is_zoomed: bool = False
    note: Note | None = None
    """The next key clears it."""
    rows: list[Row] = field(default_factory=list)
    index: int = 0
    chosen: Key | None = None
    """Until the person chooses, the selection is whoever is first."""
    _shifted_at: float = -math.inf
    is_after_answer: bool = False
    """Whether the latest key to have been acted on answered a request."""
    _seen: tuple[Key, Json | None] | None = None
    _seen_since: float = math.inf

    @property
    def selected(self) -> Row | None:
        return self.rows[self.index] if self.rows else None

    def arrange(self) -> None:
        """The selection stays with its agent or, if that has gone, in its place."""
        self.rows = self.records.listed(self.filter, self.scope)
        places = (at for at, row in enumerate(self.rows) if row.key == self.chosen)
        self.index = next(places, max(min(self.index, len(self.rows) - 1), 0))

    def rearrange(self, now: float) -> None:
        """After news, which may put another agent under a finger that is on its way."""
        before = self.selected
        self.arrange()
        if before and self.selected and self.selected.key not in (before.key, self.chosen):
            self._shifted_at = now

    def is_steady_at(self, moment: float) -> bool:
        """Whether a key pressed then was meant for the agent that is selected now."""
        return moment >= self._shifted_at + READING_SECONDS

    def note_refused_key(self, moment: float) -> None:
        """After an answer the wait starts again, so that a key that is held down never gets in."""
        if not self.is_after_answer:
            return
        if not self.is_steady_at(moment):
            self._shifted_at = max(self._shifted_at, moment)
        if not self.could_be_read_by(moment):
            self._seen_since = max(self._seen_since, moment)

    def move_on_from(self, answered: Key, now: float) -> None:
        """Select the agent that has waited longest for an answer, unless the person has moved."""
        asking = (at for at, row in enumerate(self.rows) if row.request and row.key != answered)
        if self.chosen == answered and (at := next(asking, None)) is not None:
            self.choose(at)
            self._shifted_at = now

    def choose(self, index: int) -> None:
        if self.rows:
            self.index = max(min(index, len(self.rows) - 1), 0)
            self.chosen = self.rows[self.index].key

    def next_in_need(self) -> int | None:
        """They are at the top, so it is the one below or else the first."""
        for at in (self.index + 1, 0):
            if at != self.index and at < len(self.rows) and self.rows[at].needs_person:
                return at
        return None

    def narrow(self, text: str, scope: str | None) -> None:
        self.filter, self.scope, self.index = text, scope, 0
        self.arrange()

    def was_drawn(self, now: float, *, is_covered: bool = False) -> None:
        row = self.selected
        seen = None if row is None or is_covered else (row.key, row.request)
        if seen != self._seen:
            self._seen, self._seen_since = seen, now

    def could_be_read_by(self, moment: float) -> bool:
        """Whether a key pressed then was meant for the request that is selected now."""
        row = self.selected
        is_drawn = row is not None and self._seen == (row.key, row.request)
        return is_drawn and moment >= self._seen_since + READING_SECONDS
