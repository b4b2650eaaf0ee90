"""A pane that only seems to be free, or to need a person."""

import pytest

from tests.fuzz.test_terminals import Pane, is_signal
from tests.support.fuzz.terminals import PROMPT, TRANSCRIPTS, WAIT
from trio_swarm.protocol import events


@pytest.fixture
def pane():
    """pi, at the moment when its input is empty again and no signal has yet said why."""
    pane, steps = Pane("pi", is_guest=False), TRANSCRIPTS["pi"]
    *start, idle = steps[: steps.index(PROMPT)]
    pane.hear([[step for step in start if is_signal(step)]])
    rows = list(idle["rows"])
    rows[idle["cursor"][1]] = "half a thought"
    for step in (idle, idle | {"rows": rows}, PROMPT, WAIT):
        pane.take(step)
    assert "Unsent text" in pane.book.ledger.requests[0].title
    pane.take(idle)
    return pane


def test_a_prompt_is_not_typed_over_a_draft_that_was_just_submitted(pane):
    pane.hear([[{"type": "input", "text": "half a thought"}]])
    assert pane.book.outcomes() == []
    assert [started.turn for started in pane.book.of(events.TurnStarted)] == ["t2"]


def test_a_prompt_is_typed_once_a_draft_has_been_erased(pane):
    pane.take(WAIT)
    assert [started.turn for started in pane.book.of(events.TurnStarted)] == ["t1"]


def test_a_screen_without_its_input_is_a_dialog_only_once_that_has_lasted():
    pane, steps = Pane("gemini", is_guest=False), TRANSCRIPTS["gemini"]
    *start, idle = steps[: steps.index(PROMPT)]
    pane.hear([[step for step in start if is_signal(step)]])
    half_drawn = idle | {"rows": [" > run it", "╭──────", "│ ⊶  Shell date", "╰──────"]}
    for step in (idle, WAIT, half_drawn, idle, WAIT):
        pane.take(step)
    assert pane.book.of(events.RequestOpened) == []
    for step in (half_drawn, WAIT):
        pane.take(step)
    assert [request.title for request in pane.book.ledger.requests] == ["A dialog is open"]
