"""Each terminal interface, on signals, screens and files that have gone wrong."""

import itertools
import json

import pytest
from hypothesis import strategies as st

from tests.support.fuzz import fuzz
from tests.support.fuzz.book import Book
from tests.support.fuzz.mutation import line_of, mutants
from tests.support.fuzz.terminals import ACTS, CANCEL, PID, PROMPT, TEXT, TRANSCRIPTS, says_done
from trio_swarm import config
from trio_swarm.agents.core import recorder, turns
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.agents.running.pane import hooks, screen_rules
from trio_swarm.engines.catalog import TUIS
from trio_swarm.engines.tui_base import View
from trio_swarm.protocol import events

MUTANTS = {engine: mutants(steps, ACTS) for engine, steps in TRANSCRIPTS.items()}


class Pane:
    def __init__(self, engine, is_guest):
        self.book, self.files, self.now = Book(engine), {}, 0.0
        self.pilot = screen_rules.ScreenRules(config.Restore(), self.now, self.read)
        self.view = self.view_of({})
        with self.book.change() as change:
            hooks.open_launch(change, TUIS[engine], self.book.setup, "token")
            hooks.become(change, TUIS[engine](is_guest=is_guest))

    def read(self, path, *, from_end=False):
        return self.files.get(path)

    def view_of(self, step):
        """tmux gives text and two numbers, whatever the engine draws."""
        text = "\n".join(map(str, as_list(step.get("rows")))).encode(errors="replace").decode()
        cursor = step["cursor"] if isinstance(step.get("cursor"), tuple) else (0, 0)
        title, env = str(step.get("title")), {"HOME": "/h"}
        return View(title, text, cursor, PID, [], env, self.read, list, self.read)

    def hear(self, batches):
        for batch in batches:
            with self.book.change() as change:
                hooks.hear(change, [line_of(step) for step in batch], self.read)
        with self.book.change() as change:
            hooks.catch_up(change, self.read)

    def take(self, step):
        with self.book.change() as change:
            if step == PROMPT:
                turns.queue(change, Prompt(TEXT))
            elif step == CANCEL:
                recorder.cancel(change)
            elif isinstance(step, dict) and "file" in step:
                lines = (x if type(x) is str else json.dumps(x) for x in as_list(step.get("lines")))
                self.files[str(step["file"])] = "\n".join(lines)
            else:
                self.view = self.view_of(step) if isinstance(step, dict) else self.view
                self.now += 0.5 if isinstance(step, dict) else screen_rules.STEADY_SECONDS
                self.pilot.look(change, self.view, self.now, None, may_type=True)


def as_list(value):
    return value if isinstance(value, list) else [value]


def is_signal(step):
    return not (step in ACTS or (isinstance(step, dict) and step.keys() & {"rows", "file"}))


def play(engine, steps, *, is_guest=False, in_batches=False):
    pane = Pane(engine, is_guest)
    for are_signals, run in itertools.groupby(steps, is_signal):
        if not are_signals:
            for step in run:
                pane.take(step)
        elif not is_guest:
            pane.hear([list(run)] if in_batches else [[step] for step in run])
    pane.book.check(TUIS[engine])
    return pane.book


@pytest.mark.parametrize("engine", TRANSCRIPTS)
def test_the_transcript_is_understood_before_it_is_mutated(engine):
    book = play(engine, TRANSCRIPTS[engine])
    assert book.outcomes() == ["done", "failed"]
    assert (book.of(events.TurnEnded)[0].result, book.of(events.Notice)) == ("Hello", [])
    assert play(engine, TRANSCRIPTS[engine], is_guest=True).outcomes()[0] == "done"


@pytest.mark.slow
@pytest.mark.parametrize("engine", TRANSCRIPTS)
@fuzz(30, data=st.data())
def test_whatever_a_pane_signals_or_shows_the_log_stays_readable_and_true(engine, data):
    steps = data.draw(MUTANTS[engine])
    book = play(engine, steps)
    assert book.outcomes().count("done") <= sum(map(says_done, steps))
    assert not [notice for notice in book.of(events.Notice) if "trio-swarm failed" in notice.text]
    assert book.story() == play(engine, steps, in_batches=True).story()
    play(engine, steps, is_guest=True)
