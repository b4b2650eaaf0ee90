"""The small parts of the screen, each as lines."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from textual.strip import Strip

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.shared import times, wording
from trio_swarm.frontends.shared.plain_text import one_line
from trio_swarm.frontends.shared.standing import Rank
from trio_swarm.frontends.top import keys, lines, table
from trio_swarm.frontends.top.lines import Span
from trio_swarm.frontends.top.records import Key, Records, Row, on_host
from trio_swarm.frontends.top.view_state import Note, ViewState

_SIDES = {"old_string": "red", "new_string": "green"}


def summary(view: ViewState, width: int) -> Strip:
    """Of every agent, so that a filter cannot hide that one is waiting."""
    rows = view.records.rows.values()
    ranks = Counter(row.rank for row in rows)
    needy = sum(row.needs_person for row in rows)
    spent = sum(row.agent["usage"]["cost_usd"] or 0 for row in rows)
    counts = (
        (needy, f"{needy} need{'s' * (needy == 1)} you", "bold yellow"),
        (ranks[Rank.WORKING], f"{ranks[Rank.WORKING]} working", "cyan"),
        (ranks[Rank.WAITING], f"{ranks[Rank.WAITING]} waiting", "dim"),
        (len(rows), wording.counted(len(rows), "agent"), "dim"),
        (spent, table.dollars(*(row.agent["usage"] for row in rows)), "dim"),
    )
    left = lines.line((" swarm", "bold"), *((f"   {text}", s) for n, text, s in counts if n))
    narrowed = wording.joined(
        view.scope and f"scope {lines.clip(view.scope, 20)}",
        view.filter and f"/{lines.clip(view.filter, 20)}",
    )
    right = lines.line((narrowed and f" {narrowed} · {len(view.rows)} shown ", "magenta"))
    return lines.fit(left, max(width - right.cell_length, 1)) + right


def banners(records: Records, width: int) -> list[Strip]:
    return [
        lines.line((strip.text.ljust(width), "reverse yellow"))
        for text in records.banners.values()
        for strip in lines.wrapped(one_line(text), width - 1, margin=(" ", ""))[:2]
    ]


def coming_jobs(records: Records, now: datetime) -> list[Strip]:
    spans: list[Span] = []
    for host, job in records.schedule()[:12]:
        if job["next_at"]:
            wait = table.span(now, datetime.fromisoformat(job["next_at"]))
            spans += [(on_host(host, job["name"]), ""), (f" in {wait}   ", "dim")]
    return [lines.line(("   Coming  ", "dim"), *spans)] if spans else []


def all_jobs(records: Records) -> list[Span]:
    page: list[Span] = []
    for host, job in records.schedule():
        row, run = records.rows.get(Key(host, job["agent"])), job["last_run"]
        when = f"next {times.local(job['next_at'])}" if job["next_at"] else "paused"
        agent = f"for {row.name}" if row else "its agent is gone"
        if spawn := job.get("spawn"):
            agent = f"for a new {spawn['engine']} agent"
        facts = wording.joined(when, job["cron"], agent, run and f"last run {run['status']}")
        page += [(on_host(host, job["name"]), "bold"), (f"  {facts}", "")]
        page += [(f"  {lines.clip(one_line(job['prompt']), 200)}", "dim")]
    return page or [("No jobs. `swarm job add --help` shows how to add one.", "")]


def heading(row: Row, memory: int | None, width: int, *, is_scrolled: bool) -> Strip:
    agent = row.agent
    folder = row.folder if row.key.host else wording.folder(row.folder)
    facts = wording.joined(
        *(agent["engine"], agent["model"], agent["state"]),
        folder if len(folder) <= 28 else "…" + folder[-27:],
        agent["branch"],
        table.dollars(agent["usage"]),
        agent["pid"] and table.size(memory),
    )
    end = lines.line((" more below: PgDn " * is_scrolled, "magenta"), ("─", "dim"))
    rule = lines.line(("─ ", "dim"), (row.name, "bold"), (f"  {facts} {'─' * width}", "dim"))
    return rule.crop(0, max(width - end.cell_length, 0)) + end


def request_text(request: Json) -> list[Span]:
    """Word for word, since a person approves on the strength of it."""
    text, style = [(wording.asking(request), "bold yellow")], ""
    for line in particulars.split("\n") if (particulars := wording.particulars(request)) else ():
        style = style if line.startswith(" ") else _SIDES.get(line.partition(":")[0], "")
        text.append((line, style))
    return text


def request(row: Row, width: int, height: int) -> tuple[list[Strip], bool]:
    """The oldest open request, and whether that is all of it."""
    if row.request is None:
        return [], True
    drawn: list[Strip] = []
    margin, height = (" ┃ ", "yellow"), max(height, 2)
    for text, style in request_text(row.request):
        drawn += lines.wrapped(text[: 2 * width * height], width - 1, style, margin)
        if len(drawn) > height:
            more = lines.line(margin, ("… there is more. e shows all of it.", "yellow"))
            return [*drawn[: height - 1], more], False
    return drawn, True


def welcome(view: ViewState) -> list[Strip]:
    if view.records.rows:
        return [lines.line(), lines.line(("   No agent matches. Esc shows them all.", ""))]
    if view.records.banners:
        return []
    return [
        lines.line(),
        lines.line(("   No agents yet.", "bold")),
        lines.line(),
        lines.line(("   Press ", ""), ("n", "bold cyan"), (" to start one, or in a project:", "")),
        lines.line(),
        lines.line(('     swarm run "Fix the failing test"', "cyan")),
        lines.line(),
        lines.line(("   It goes on working when you leave. Those who need you are on top.", "dim")),
    ]


def note(said: Note | None, width: int, height: int) -> list[Strip]:
    """A long one loses its middle: an error begins with its cause and ends with its cure."""
    drawn = lines.wrapped(said.text, width, said.style, (" ", "")) if said else []
    if len(drawn) > (height := max(height, 3)):
        drawn[height // 2 : -((height - 1) // 2)] = [lines.line((" …", "dim"))]
    return drawn


def hints(pairs: Iterable[tuple[str, str]]) -> Strip:
    return lines.line(
        *(span for key, name in pairs for span in ((f" {key}", "bold cyan"), (f" {name} ", "dim")))
    )


def bar(view: ViewState, width: int) -> Strip:
    if view.is_filtering:
        left = lines.line((" /", "bold cyan"), (view.filter, ""), (" ", "reverse"))
        right = hints([("enter", "keep"), ("esc", "clear")])
    else:
        left, right = lines.line(), hints([("?", "keys"), ("q", "quit")])
        for command in keys.offered(view.selected, is_anyone_next=view.next_in_need() is not None):
            longer = left + hints([(command.key, command.name)])
            if longer.cell_length + right.cell_length > width:
                break
            left = longer
    return lines.fit(left, max(width - right.cell_length, 1)) + right


def all_keys() -> list[Span]:
    pairs = (*keys.MOVES, *((command.key, command.meaning) for command in keys.COMMANDS[:-2]))
    return [(f"{key:<11}{meaning}", "") for key, meaning in pairs]
