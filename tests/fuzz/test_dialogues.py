"""Each headless dialogue, on transcripts that have gone wrong."""

import itertools

import pytest
from hypothesis import strategies as st

from tests.support.fuzz import fuzz
from tests.support.fuzz.book import Book
from tests.support.fuzz.dialogues import ACTS, ALLOW, CANCEL, PROMPT, TRANSCRIPTS, says_done
from tests.support.fuzz.mutation import line_of, mutants
from trio_swarm.agents.core import recorder, turns
from trio_swarm.agents.core.queue import Prompt
from trio_swarm.engines.base import Answer
from trio_swarm.engines.catalog import DIALOGUES
from trio_swarm.protocol import events

MUTANTS = {engine: mutants(steps, ACTS) for engine, steps in TRANSCRIPTS.items()}


def play(engine, steps, permissions="ask", *, in_batches=False):
    book = Book(engine, permissions)
    with book.change() as change:
        recorder.open_launch(change, DIALOGUES[engine], book.setup)
    for is_act, run in itertools.groupby(steps, lambda step: step in ACTS):
        for batch in [list(run)] if in_batches and not is_act else ([step] for step in run):
            with book.change() as change:
                if is_act:
                    act(change, *batch)
                else:
                    recorder.read(change, [line_of(step) for step in batch])
    book.check(DIALOGUES[engine])
    return book


def act(change, what):
    """Only when the daemon would."""
    ledger, launch = change.ledger, change.launch
    if launch.ending or not launch.ready:
        return
    if what == PROMPT:
        if not ledger.running:
            turns.queue(change, Prompt("Go on"))
            recorder.start_turn(change, change.ledger.queue[0])
    elif what == CANCEL:
        if ledger.is_active and not launch.cancelling:
            recorder.cancel(change)
    elif ledger.requests:
        always = change.spec.permissions == "all"
        recorder.answer(change, ledger.requests[0], Answer(what == ALLOW, "Yes", always))


@pytest.mark.parametrize("engine", DIALOGUES)
def test_the_transcript_is_understood_before_it_is_mutated(engine):
    book = play(engine, TRANSCRIPTS[engine])
    assert book.outcomes() == ["done", "failed"]
    assert book.of(events.TurnEnded)[0].result == "Hello"
    assert not [notice for notice in book.of(events.Notice) if "unknown" in notice.text]


@pytest.mark.slow
@pytest.mark.parametrize("engine", DIALOGUES)
@fuzz(60, data=st.data(), permissions=st.sampled_from(["ask", "edits", "all"]))
def test_whatever_an_engine_says_the_log_stays_readable_and_true(engine, data, permissions):
    steps = data.draw(MUTANTS[engine])
    book, batched = (play(engine, steps, permissions, in_batches=way) for way in (False, True))
    assert book.outcomes().count("done") <= sum(map(says_done, steps))
    assert not [notice for notice in book.of(events.Notice) if "trio-swarm failed" in notice.text]
    if permissions != "all":  # Which approves at the end of a batch, on purpose.
        assert book.story() == batched.story()


def before_first(engine, act):
    steps = TRANSCRIPTS[engine]
    return steps[: steps.index(act)]


@pytest.mark.parametrize("usage", [{"usage": 1}, {"usage": {"input_tokens": None}}, {"errors": 1}])
def test_claudes_result_ends_the_turn_whatever_else_it_holds(usage):
    result = {"type": "result", "subtype": "success", **usage}
    assert play("claude", [*before_first("claude", ALLOW), result]).outcomes() == ["done"]


@pytest.mark.parametrize("engine", ["claude", "pi", "acp"])
def test_a_request_whose_id_is_used_again_is_withdrawn(engine):
    steps = before_first(engine, ALLOW)
    book = play(engine, [*steps, *steps[steps.index(PROMPT) + 1 :]])
    assert [request.id for request in book.ledger.requests] == ["r2"]


@pytest.mark.parametrize(
    ("engine", "request_"),
    [
        ("claude", {"type": "control_request", "request_id": "odd", "request": {}}),
        ("pi", {"type": "extension_ui_request", "id": "odd", "method": "select", "options": 1}),
    ],
)
def test_a_request_that_cannot_be_read_is_refused_and_not_left_waiting(engine, request_):
    assert '"odd"' in play(engine, [*before_first(engine, ALLOW), request_]).frames[-1]


def test_a_turn_fails_if_its_request_turns_out_to_be_unanswerable():
    given = {"questions": [{"question": "Tea?"}, None]}
    asks = {"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": given}
    request = {"type": "control_request", "request_id": "q", "request": asks}
    steps = [*before_first("claude", PROMPT), PROMPT, request, ALLOW, {"type": "result"}]
    (ended,) = play("claude", steps).of(events.TurnEnded)
    assert ended.status == "failed" and "got no answer" in ended.error.detail


def test_a_value_that_could_not_be_read_back_is_not_remembered(monkeypatch):
    def read(self, message, report):
        self.streamed, self.is_ready = 1, True

    monkeypatch.setattr(DIALOGUES["claude"], "read", read)
    book = play("claude", [{}])
    kept = {name: value for name, value in book.ledger.launch.memory.items() if value != {}}
    assert kept == {"is_ready": True, "total_cost": 0.0}
    assert "streamed" in book.of(events.Notice)[0].text
