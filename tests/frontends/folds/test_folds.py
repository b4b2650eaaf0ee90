"""The folds in Python, JavaScript and Lua make the same transcript of the same events.

`events.jsonl` begins in the middle of a turn. `transcript.json` has a row for each entry that they
all show, and then one for each prompt that still waits.
"""

import io
import json
import subprocess
from pathlib import Path

import msgspec

from tests.support.machine import CHECKOUT, PINNED
from tests.support.needs import lacks
from trio_swarm.frontends.cli.screen import Screen
from trio_swarm.frontends.cli.transcript_printer import TranscriptPrinter
from trio_swarm.frontends.shared.transcript import Transcript
from trio_swarm.frontends.top.transcript_tail import TranscriptTail
from trio_swarm.protocol import events

HERE = Path(__file__).parent
LINES = (HERE / "events.jsonl").read_text()
EVENTS = [json.loads(line) for line in LINES.splitlines()]
EXPECTED = json.loads((HERE / "transcript.json").read_text())


def rows_of(entries, queued):
    """Put together the chunks and revisions that a fold hands over, as a screen would."""
    rows, tools = [], {}
    for entry in entries:
        kind, event, text = entry["kind"], entry["event"], entry["text"]
        if kind in ("text", "thought") and rows and rows[-1][0] == kind:
            rows[-1][1] += text
        elif kind == "tool":
            if event["seq"] not in tools:
                rows.append(tools.setdefault(event["seq"], []))
            tools[event["seq"]][:] = kind, text, entry["status"], entry.get("output", "")
        elif kind in ("answer", "outcome"):
            rows.append([kind, text if kind == "answer" else event["turn"], entry["status"]])
        elif kind not in ("queued", "request"):
            rows.append([kind, text])
    return rows + [["queued", turn] for turn in queued]


def output_of(program, *arguments, home):
    if not (PINNED / program).exists():
        lacks(f"the pinned {program} (contrib/install-engines and contrib/install-nvim)")
    argv, env = [PINNED / program, *arguments], {"HOME": str(home)}
    return json.loads(subprocess.check_output(argv, input=LINES.encode(), env=env, timeout=60))


def test_the_events_are_ones_that_the_daemon_could_send():
    known = [event for event in EVENTS if event["type"] != "something.new"]
    kinds = {type(event) for event in msgspec.convert(known, list[events.Event])}
    assert set(events.TYPES.values()) - kinds == {events.Updated, events.Conversation}


def test_the_python_fold():
    fold = Transcript()
    entries = [entry for event in EVENTS for entry in fold.take(event)]
    plain = [entry._asdict() | {"output": entry.output.end} for entry in entries]
    assert rows_of(plain, fold.queued) == EXPECTED


def test_the_neovim_fold(tmp_path):
    fold = CHECKOUT / "contrib/nvim/lua/swarm/fold.lua"
    script = HERE / "run_neovim_fold.lua"
    assert rows_of(**output_of("nvim", "--clean", "-l", script, fold, home=tmp_path)) == EXPECTED


def test_the_pages_fold(tmp_path):
    def row(entry):
        match entry["kind"]:
            case "tool":
                return [entry["title"], entry["status"], entry["output"]]
            case "answer":
                return [entry.get("asked", {}).get("title", entry["request"]), entry["outcome"]]
            case "outcome":
                return [entry["turn"], entry["status"]]
            case "prompt":  # The page words an empty one when it draws it.
                return [entry["text"].strip() or "(the engine went on by itself)"]
        return [entry["text"]]

    fold = CHECKOUT / "trio_swarm/frontends/web/page/fold.js"
    made = output_of("node", HERE / "run_page_fold.mjs", fold, home=tmp_path)
    rows = [[entry["kind"], *row(entry)] for entry in made["entries"]]
    assert rows + [["queued", turn] for turn in made["queued"]] == EXPECTED


def test_the_dashboard_keeps_a_piece_for_each_entry():
    tail = TranscriptTail(is_markdown=True)
    for event in EVENTS:
        tail.take(event)
    left_out, *pieces = tail.entries()
    assert "left out" in left_out.text
    for piece, (kind, text, *rest) in zip(pieces, EXPECTED, strict=True):
        assert piece.kind == ("remark" if kind == "queued" else kind)
        assert text in piece.text
        assert rest == [piece.status, piece.output.end][: len(rest)]


def test_the_command_line_prints_each_prompt_once_and_output_when_its_call_ends():
    printed = io.StringIO()
    printer = TranscriptPrinter(Screen(printed, printed))
    for event in EVENTS:
        printer.show(event)
    lines = printed.getvalue().splitlines()
    prompts = [f"> {row[1]}" for row in EXPECTED if row[0] == "prompt"]
    assert [line for line in lines if line.startswith(">")] == prompts
    assert "· t3 is queued: Then the docs" in lines
    assert "  r2 allowed\n  │ café\n  │ one\n  │ two\n● Bash: make again" in "\n".join(lines)
