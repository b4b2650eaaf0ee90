"""The list of agents, in as many columns as fit."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.cells import cell_len
from textual.strip import Strip

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.cli.table import clip_name
from trio_swarm.frontends.shared import goals, standing, wording
from trio_swarm.frontends.shared.plain_text import one_line
from trio_swarm.frontends.shared.standing import Rank
from trio_swarm.frontends.top import lines
from trio_swarm.frontends.top.records import Key, Row

_MARGIN, _GAP, _LEAST_FOR_DOING = 3, 2, 16
_NUMBERS = ("TIME", "COST", "MEM")
# The first to go when there is no room. The transcript's heading has them for the selected agent.
_EXPENDABLE = ("BRANCH", "MEM", "ENGINE", "COST", "PROJECT", "TIME", "TRY", "CHANGE")
_MARKS = {"blocked": "?", "held": "!", "interrupted": "!", "failed": "✗", "done": "✓"}
_MARKS |= {"working": "●", "starting": "○", "queued": "○"}


class Table:
    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.rows, self.width = rows, width
        texts = {
            "NAME": ({row.name for row in rows}, max(width // 5, 16)),
            "STATE": ({"starting", *(row.status for row in rows)}, 11),
            "TRY": ({_try(row) for row in rows}, 7),
            "CHANGE": ({goals.change(row.agent) for row in rows}, 24),
            "ENGINE": ({_engine(row) for row in rows}, 12),
            "PROJECT": ({row.project for row in rows}, max(width // 8, 8)),
            "BRANCH": ({row.agent["branch"] or "" for row in rows}, max(width // 7, 12)),
        }
        self._widths = {
            name: min(max(len(name), *map(cell_len, cells)), most)
            for name, (cells, most) in texts.items()
            if any(cells)
        }
        if names := texts["NAME"][0]:
            self._widths["NAME"] = _room_to_differ(names, self._widths["NAME"], width // 2)
        has_cost = any(row.agent["usage"]["cost_usd"] is not None for row in rows)
        self._widths |= {"TIME": 4} | ({"COST": 6} if has_cost else {}) | {"MEM": 4}
        for name in _EXPENDABLE:
            if self._room() < _LEAST_FOR_DOING:
                self._widths.pop(name, None)
        self.places: list[tuple[int, bool]] = []
        """For each line its row, and whether it is the second: a question gets one if need be."""
        for at, row in enumerate(rows):
            self.places += [(at, False), (at, True)] if self._overflows(row) else [(at, False)]

    def header(self) -> Strip:
        cells = "".join(self._pad(name, name) for name in self._widths)
        return lines.line((f"{' ' * _MARGIN}{cells}DOING", "dim"))

    def line(self, place: int, selected: int, memory: Mapping[Key, int], now: datetime) -> Strip:
        at, is_second = self.places[place]
        row = self.rows[at]
        mark, colour = _look(row)
        quiet = "dim" * (row.rank >= Rank.RESTING)
        if is_second:
            return lines.line((" " * _MARGIN + "└ ", "dim"), (_doing(row), colour))
        cells = {
            "NAME": (row.name, "bold" if row.needs_person else ""),
            "STATE": (row.status, colour),
            "TRY": (_try(row), "dim"),
            "CHANGE": (goals.change(row.agent), _change_style(row)),
            "ENGINE": (_engine(row), "dim"),
            "PROJECT": (row.project, quiet),
            "BRANCH": (row.agent["branch"] or "", "dim"),
            "TIME": (span(datetime.fromisoformat(row.agent["active_at"]), now), "dim"),
            "COST": (dollars(row.agent["usage"]), "dim"),
            "MEM": (size(memory.get(row.key)) if row.agent["pid"] else "", "dim"),
        }
        spans = [(f" {mark} ", colour)]
        spans += [(self._pad(name, cells[name][0]), cells[name][1]) for name in self._widths]
        if row.needs_person and not self._overflows(row):
            spans.append((_doing(row), colour))
        elif row.rank is Rank.WAITING:
            spans.append((lines.clip(_doing(row), self._room()), colour))
        else:
            spans.append((lines.clip(_doing(row), self._room()), quiet))
        if at != selected:
            return lines.line(*spans)
        text = "".join(text for text, _ in spans)
        return lines.line((text + " " * (self.width - cell_len(text)), "reverse"))

    def _room(self) -> int:
        return self.width - _MARGIN - 1 - sum(width + _GAP for width in self._widths.values())

    def _overflows(self, row: Row) -> bool:
        return row.needs_person and cell_len(_doing(row)) > self._room()

    def _pad(self, column: str, text: str) -> str:
        clip = clip_name if column == "NAME" else lines.clip
        text = clip(one_line(text), self._widths[column])
        space = " " * (self._widths[column] - cell_len(text))
        return (space + text if column in _NUMBERS else text + space) + " " * _GAP


def _room_to_differ(names: set[str], least: int, most: int) -> int:
    """The narrowest column, within those bounds, in which no two names look the same."""
    widths = range(least, most)
    fitting = (it for it in widths if len({clip_name(name, it) for name in names}) == len(names))
    return next(fitting, max(least, most))


def _look(row: Row) -> tuple[str, str]:
    """Its mark and its colour, which must not call for a person who is not needed."""
    if row.rank is Rank.WAITING:
        return "○", "dim"
    like, goal = row.status, row.agent.get("goal")
    if goal and goal["stage"] == like:
        like = row.agent["phase"]
    if like not in ("blocked", "failed", "interrupted"):
        like = "held" if row.needs_person else "working" if like == "held" else like
    return _MARKS.get(like, "·"), lines.STYLES.get(like, "dim")


def _engine(row: Row) -> str:
    return str(row.agent["engine"] + " -t" * row.agent["terminal"])


def _doing(row: Row) -> str:
    if request := row.request:
        count = len(row.agent["requests"])
        return f"({count}) " * (count > 1) + one_line(request["title"])
    return one_line(standing.doing(row.agent))


def _try(row: Row) -> str:
    goal = row.agent.get("goal")
    return f"{goal['attempt']}/{goal['tries']}" if goal else ""


def _change_style(row: Row) -> str:
    status = (row.agent.get("work") or {}).get("status", "")
    return {"landed": "green", "conflicting": "red"}.get(status, "")


def span(start: datetime, end: datetime) -> str:
    seconds = max((end - start).total_seconds(), 0)
    return f"{int(seconds)}s" if seconds < 10 else wording.duration(seconds)


def dollars(*usages: Json) -> str:
    """Their cost together, in six cells if it is below $10,000."""
    if not (known := [usage for usage in usages if usage["cost_usd"] is not None]):
        return ""
    amount, mark = sum(usage["cost_usd"] for usage in known), max(map(wording.estimate_mark, known))
    if 0 < amount < 0.005:
        return f"{mark}$0.00" if mark else "<$0.01"
    return f"{mark}${amount:.{2 if amount < (9.995 if mark else 99.995) else 0}f}"


def size(bytes_: int | None) -> str:
    if not bytes_:
        return ""
    megabytes, gigabytes = max(bytes_ / 2**20, 1), bytes_ / 2**30
    return f"{megabytes:.0f}M" if megabytes < 999 else f"{gigabytes:.{int(gigabytes < 9.9)}f}G"
