"""Where each part goes, for a terminal of any size."""

from datetime import datetime

from textual.geometry import Region
from textual.strip import Strip

from trio_swarm.frontends.top import lines, panels
from trio_swarm.frontends.top.records import Row
from trio_swarm.frontends.top.table import Table
from trio_swarm.frontends.top.transcript_panel import TranscriptPanel
from trio_swarm.frontends.top.view_state import ViewState

SIDE_BY_SIDE_FROM = 170


class Layout:
    """It remembers what it last drew, for the keys and the mouse."""

    def __init__(self, view: ViewState) -> None:
        self.visible: list[Row] = []
        self.shows_whole_request = False
        self.list_region = Region()
        self._view = view
        self._table = Table([], 0)
        self._first = 0

    def row_at(self, x: int, y: int) -> int | None:
        if not self.list_region.contains(x, y):
            return None
        return self._table.places[self._first + y - self.list_region.y][0]

    def draw(
        self, transcript: TranscriptPanel, width: int, height: int, now: datetime
    ) -> list[Strip]:
        view = self._view
        top = [panels.summary(view, width), *panels.banners(view.records, width)[: height // 4]]
        bottom = [*panels.note(view.note, width, height // 2), panels.bar(view, width)]
        room = max(height - len(top) - len(bottom), 0)
        self.visible, self.list_region, self.shows_whole_request = [], Region(), False
        if (row := view.selected) is None:
            body = panels.coming_jobs(view.records, now) + panels.welcome(view)
        elif view.is_zoomed:
            self.visible = [row]
            body = self._detail(row, transcript, width, room)
        elif width >= SIDE_BY_SIDE_FROM:
            split = width * 11 // 20
            left = _filled(self._list(split, room, len(top), now), split, room)
            right = _filled(self._detail(row, transcript, width - split - 1, room), width, room)
            rule = lines.line(("│", "dim"))
            body = [one + rule + other for one, other in zip(left, right, strict=True)]
            body = [strip.crop(0, width) for strip in body]
        else:
            body = self._list(width, (height - 2) // 2, len(top), now)
            body += self._detail(row, transcript, width, room - len(body))
        return _filled([*top, *_filled(body, width, room), *bottom], width, height)

    def _list(self, width: int, most: int, y: int, now: datetime) -> list[Strip]:
        view = self._view
        if self._table.rows is not view.rows or self._table.width != width:
            self._table = Table(view.rows, width)
        table, jobs = self._table, panels.coming_jobs(view.records, now)
        room = most - 1 - len(jobs)
        room = max(room - (len(table.places) > room), 1)
        chosen = table.places.index((view.index, False))
        end = chosen + ((view.index, True) in table.places[chosen : chosen + 2])
        first = min(max(self._first, end - room + 1), chosen, len(table.places) - room)
        self._first = max(first, 0)
        places = range(self._first, min(self._first + room, len(table.places)))
        above, last = table.places[places[0]][0], table.places[places[-1]][0]
        self.visible = view.rows[above : last + 1]
        self.list_region = Region(0, y + 1, width, len(places))
        drawn = [table.line(place, view.index, view.records.memory, now) for place in places]
        if len(places) < len(table.places):
            hidden = {"↑": above, "↓": len(view.rows) - last - 1}
            more = "".join(f"   {way} {count} more" for way, count in hidden.items() if count)
            drawn.append(lines.line((more, "dim")))
        return [table.header(), *drawn, *jobs]

    def _detail(
        self, row: Row, transcript: TranscriptPanel, width: int, height: int
    ) -> list[Strip]:
        request, is_whole = panels.request(row, width, (height - 1) * 2 // 3)
        self.shows_whole_request = is_whole and len(request) < height
        room = max(height - 1 - len(request), 0)
        told = transcript.view(width - 2, room)
        if transcript.entries == ():
            how = "Enter goes to its terminal." if row.agent["terminal"] else "s sends it a prompt."
            told = [lines.line((f"Nothing yet. {how}", "dim"))]
        told = _filled([lines.line((" ", "")) + strip for strip in told], width, room)
        memory = self._view.records.memory.get(row.key)
        heading = panels.heading(row, memory, width, is_scrolled=transcript.bottom is not None)
        return [heading, *told, *request]


def _filled(strips: list[Strip], width: int, height: int) -> list[Strip]:
    padded = [*strips[:height], *[lines.line()] * (height - len(strips))]
    return [lines.fit(strip, width) for strip in padded]
