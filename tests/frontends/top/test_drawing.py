"""The dashboard's pure parts: the records, the transcript, and what is drawn of them."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trio_swarm.frontends.top import lines, patches, transcript_tail
from trio_swarm.frontends.top.layout import Layout
from trio_swarm.frontends.top.session import DashboardSession
from trio_swarm.frontends.top.transcript_panel import TranscriptPanel
from trio_swarm.frontends.top.transcript_tail import TranscriptTail
from trio_swarm.frontends.top.view_state import READING_SECONDS, Note, ViewState
from trio_swarm.protocol.errors import SwarmError

NOW = datetime(2027, 1, 5, 9, tzinfo=UTC)
NASTY = "\x1b]0;t\x07\x9b[red]x[/] <b>y</b> &#x202e; \u202e"


def agent(name, minute=0, **fields):
    at = f"2027-01-05T08:{minute:02}:00Z"
    nulls = dict.fromkeys(("reason", "pid", "scope", "branch", "model"))
    usual = {"engine": "claude", "cwd": "/src/shop", "task": "Fix it", "state": "live"}
    usual |= {"phase": "done", "requests": [], "terminal": False, "usage": {"cost_usd": 0.5}}
    usual |= {"queued": 0}
    return nulls | usual | {"id": name, "name": name, "created_at": at, "active_at": at} | fields


def asking(title="Bash: make", id="r1", detail=""):
    request = {"id": id, "kind": "approval", "title": title, "detail": detail, "options": []}
    return {"phase": "blocked", "requests": [request]} | needing("NEEDS_APPROVAL", title)


def needing(code, detail="Why"):
    return {"attention": {"code": code, "detail": detail}}


def view_of(*agents):
    view = ViewState()
    view.records.start(None, {"agents": agents})
    view.arrange()
    return view


def change(view, name, **changes):
    view.records.take(None, {"type": "agent.updated", "agent": name, "changes": changes})
    view.arrange()


def transcript_of(*events, **how):
    told, transcript = (
        TranscriptTail(is_markdown=how.get("is_markdown", True)),
        TranscriptPanel(**how),
    )
    for seq, event in enumerate(events, 1):
        told.take({"seq": seq} | event)
    transcript.entries = told.entries()
    return transcript


def text(chunk):
    return {"type": "text", "text": chunk}


def screen(view, transcript, width=80, height=24):
    return [strip.text for strip in Layout(view).draw(transcript, width, height, NOW)]


def test_those_who_need_a_person_come_first_and_the_selection_stays_with_its_agent():
    view = view_of(
        agent("stopped", state="stopped"),
        agent("old", 1),
        agent("new", 2),
        agent("busy", phase="working"),
        agent("failed", 1, phase="failed", **needing("ENGINE_ERROR")),
        agent("held", 2, state="held", **needing("SPEND_CAP")),
        agent("asks-late", 9, **asking()),
        agent("asks-early", 3, **asking()),
    )
    order = ["asks-early", "asks-late", "held", "failed", "busy", "new", "old", "stopped"]
    assert [row.name for row in view.rows] == order
    view.choose(order.index("old"))
    change(view, "stopped", **asking())
    view.records.take(None, {"type": "something.new", "agent": "old"})
    change(view, "unknown", phase="done")
    assert (view.selected.name, view.index, len(view.rows)) == ("old", 7, 8)


def test_a_request_can_be_approved_only_once_it_has_been_on_the_screen_for_a_moment():
    view = view_of(agent("a", 1, **asking()), agent("b", 2, **asking()))
    assert not view.could_be_read_by(100)
    view.was_drawn(100)
    view.was_drawn(100.2)
    assert not view.could_be_read_by(100 + READING_SECONDS - 0.001)
    assert view.could_be_read_by(100 + READING_SECONDS)
    change(
        view, "a", requests=[], phase="done", attention=None
    )  # Now b is first, with the same words and id.
    assert not view.could_be_read_by(200)
    view.was_drawn(200)
    view.was_drawn(300, is_covered=True)
    view.was_drawn(400)
    assert not view.could_be_read_by(400.1)


def test_a_selection_that_moves_by_itself_takes_no_key_for_a_moment():
    view = view_of(agent("a", 2), agent("b", 1))
    view.rearrange(100)
    assert view.is_steady_at(100)
    view.records.take(None, {"type": "agent.updated", "agent": "b", "changes": asking()})
    view.rearrange(200)
    assert not view.is_steady_at(200 + READING_SECONDS - 0.001)
    assert view.is_steady_at(200 + READING_SECONDS)


def test_only_what_will_not_go_on_by_itself_needs_a_person():
    queued, cap = {"phase": "queued", "queued": 1}, {"code": "SPEND_CAP", "detail": "Capped"}
    view = view_of(
        agent("daily", 4, state="held", reason=cap | {"resets_at": "2027-01-06T00:00Z"}, **queued),
        agent("line", 3, state="asleep", **queued),
        agent("own", 2, state="held", reason=cap, attention=cap, **queued),
        agent("left", 1, state="detached", **needing("NOT_RESTORED"), **queued),
    )
    shown = screen(view, transcript_of(), width=140)
    assert shown[0].split()[:7] == ["swarm", "2", "need", "you", "2", "waiting", "4"]
    assert [line[1:8].strip() for line in shown[2:6]] == ["! own", "! left", "○ daily", "○ line"]
    assert "Capped" in shown[4]
    assert "waiting for a place" in shown[5]


@pytest.mark.parametrize(
    "reply",
    [
        "|a|\n|-|\n|`ls | Z`|",
        f"|a|b|\n|-|-|\n|{'x' * 100}Z|y|",
        '[a](http://b "Z")',
        ">" * 60 + " Z",
    ],
)
def test_markdown_hides_no_word(reply):
    assert "Z" in "".join(strip.text for strip in transcript_of(text(reply)).view(78, 50))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("CONNECTION_LOST", "The connection to box was lost. What was asked may have been done."),
        ("HOST_UNREACHABLE", "box is unreachable."),
        ("INTERNAL_ERROR", "The sandbox broke."),
    ],
)
def test_a_banner_names_its_host_once_and_takes_back_that_it_is_up_to_date(code, message):
    session = DashboardSession({"box": None}, view := ViewState())
    view.note = Note("box is back, and this is up to date.")
    session.disconnected("box", SwarmError(code, message))
    session.catch_up()
    shown = " ".join(screen(view, transcript_of()))
    assert len(re.findall(r"\bbox\b", shown)) == 1
    assert "asked" not in shown


def test_good_news_fades_and_a_warning_stays():
    good, bad = Note("Sent."), Note("Refused.", "red")
    assert [good.has_faded(now) for now in (0, 7.999, 8)] == [False, False, True]
    assert [bad.has_faded(now) for now in (0, 999)] == [False, False]


def test_80_by_24_has_the_whole_question_and_the_main_columns():
    question = "Bash: psql production -c 'drop table sessions' --single-transaction"
    view = view_of(agent("login", pid=1, **asking(question)), agent("b", branch="swarm/b"))
    view.records.memory[None, "login"] = 150 << 20
    shown = screen(view, transcript_of())
    assert shown[2].split()[:8] == "? login blocked claude shop 60m $0.50 150M".split()  # noqa: SIM905
    assert shown[3].strip() == f"└ {question}"
    assert shown[-1].startswith(" y approve  d deny")
    assert shown[-1].endswith("? keys  q quit ")


@pytest.mark.parametrize("how", [{}, {"is_markdown": False}, {"is_unfolded": True}])
def test_escapes_and_markup_are_shown_as_text_everywhere(how):
    fields = dict.fromkeys(("task", "cwd", "branch", "model", "engine"), NASTY)
    view = view_of(agent("a", **fields, **asking(NASTY, detail=f"{NASTY}\n{NASTY}")))
    view.note, view.scope, view.records.banners["far"] = Note(NASTY), NASTY, NASTY
    written = {"path": "f", "content": NASTY}
    transcript = transcript_of(
        text(f"Reply {NASTY} <http://a/%1b> [link](http://b)\n\n<!-- c -->\n\n```\n{NASTY}\n```"),
        {"type": "thought", "text": NASTY},
        {"type": "tool.started", "call": "c", "title": NASTY, "input": written},
        {"type": "tool.ended", "call": "c", "ok": False, "output": NASTY},
        {"type": "notice", "text": NASTY},
        **how,
    )
    strips = Layout(view).draw(transcript, 160, 50, NOW)
    shown = "".join(strip.text for strip in strips)
    assert shown.isprintable()
    assert r"Reply \x1b]0;t\x07\x9b[red]x[/] <b>y</b> &#x202e; \u202e" in shown
    assert "<!-- c -->" in shown
    assert "http://b" in shown
    assert not any(part.style and part.style.link for strip in strips for part in strip)


@settings(max_examples=40)
@given(
    st.integers(1, 220), st.integers(1, 60), st.integers(0, 29), st.text("a 漢\t\n#`", max_size=99)
)
def test_the_screen_fits_any_terminal(width, height, index, words):
    view = view_of(*(agent(f"a{n}", task=words, **asking(words * n)) for n in range(30)))
    view.choose(index)
    layout = Layout(view)
    strips = layout.draw(transcript_of(text(words)), width, height, NOW)
    assert [strip.cell_length for strip in strips] == [width] * height
    assert view.selected in layout.visible


@settings(max_examples=50)
@given(st.text("ab 漢\u0301", max_size=200), st.integers(4, 40))
def test_wrapping_loses_no_character(words, width):
    strips = lines.wrapped(words, width)
    assert "".join(strip.text for strip in strips) == words
    assert max(strip.cell_length for strip in strips) <= width


def test_a_long_reply_scrolls_line_by_line_and_its_code_stays_code():
    code = [f"# comment {n}" for n in range(700)]
    transcript = transcript_of(text("**Look**\n```\n"), *(text(f"{line}\n") for line in code))
    assert len(transcript.entries) > 2
    seen = [strip.text.strip() for strip in transcript.view(80, 10)]
    while seen[0] != "Look":
        transcript.scroll(-1)
        seen.insert(0, transcript.view(80, 10)[0].text.strip())
        assert len(seen) < 720
    assert list(filter(None, seen)) == ["Look", *code]
    transcript.scroll(10_000)
    assert transcript.bottom is None


def test_a_notice_does_not_cut_a_message_in_two():
    notice, tool = {"type": "notice", "text": "n"}, {"type": "tool.started", "call": "c"}
    events = text("**a"), notice, text("b**"), tool | {"title": "t"}, text("c")
    pieces = transcript_of(*events, text("d") | {"turn": "t2"}).entries
    assert [piece.text for piece in pieces] == ["**ab**", "! n", "t", "c", "d"]


def test_a_transcript_is_bounded_ignores_repeats_and_admits_to_a_gap():
    told = TranscriptTail(is_markdown=False)
    for seq in (1, 2, 2):
        told.take({"seq": seq} | text(str(seq)))
    assert [entry.text for entry in told.entries()] == ["12"]
    told.take({"seq": 9} | text("9"))
    assert [entry.text[:9] for entry in told.entries()] == ["· Earlier", "9"]
    for seq in range(10, 90):
        told.take({"seq": seq} | text("x" * 65536))
    assert len(told.entries()) == transcript_tail.MOST_PIECES + 1
    assert max(len(entry.text) for entry in told.entries()) == transcript_tail.PIECE_CHARACTERS


@pytest.mark.parametrize(
    "arguments",
    [
        {"old_string": "a", "new_string": "b"},
        {"oldString": "a", "newString": "b"},
        {"edits": [{"oldText": "a", "newText": "b"}]},
        {"changes": [{"path": "/f", "kind": {"type": "update"}, "diff": "-a\n+b\n"}]},
    ],
)
def test_each_engines_edit_is_a_diff(arguments):
    assert patches.of_call(arguments)[-2:] == ["-a", "+b"]
    assert patches.of_output("/f, from line 1\n-a\n+b") == ["-a", "+b"]
    assert patches.of_call({"command": "ls", "edits": 3}) == patches.of_output("-rw\n-rw") == []
