"""An engine that was typed into a terminal, as the next daemon finds it."""

import pytest

from tests.fuzz.test_terminals import Pane, is_signal
from tests.support.fuzz.terminals import PROMPT, TEXT, TRANSCRIPTS, WAIT
from trio_swarm import config
from trio_swarm.agents.running.pane import screen_rules

SHOW_THEIR_PROMPTS = ("claude", "codex", "gemini")


def outcomes_across_a_new_daemon(engine, meanwhile=lambda step: step):
    """The daemon goes once the first turn is under way, and the next finds the engine idle."""
    pane = Pane(engine, is_guest=True)
    steps = [step for step in TRANSCRIPTS[engine] if not is_signal(step)]
    steps = steps[: steps.index(WAIT, steps.index(PROMPT))]
    while not pane.book.ledger.running or pane.book.ledger.launch.is_unconfirmed:
        pane.take(steps.pop(0))
    pane.pilot = screen_rules.ScreenRules(config.Restore(), pane.now, pane.read)
    for step in [*(step for step in steps if "file" in step), steps[-1]]:
        pane.take(meanwhile(step))
    pane.take(WAIT)
    return pane.book.outcomes()


def with_another_prompt(step):
    if "rows" in step:
        return step | {"rows": [row.replace(TEXT, "Something else") for row in step["rows"]]}
    return step | {"lines": [line | {"promptedAt": 2} for line in step["lines"]]}


@pytest.mark.parametrize("engine", TRANSCRIPTS)
def test_a_turn_that_ended_unwatched_is_done_only_if_it_shows_as_the_latest(engine):
    status = "done" if engine in SHOW_THEIR_PROMPTS else "interrupted"
    assert outcomes_across_a_new_daemon(engine) == [status]


@pytest.mark.parametrize("engine", SHOW_THEIR_PROMPTS)
def test_a_turn_never_gets_the_outcome_of_a_later_prompt(engine):
    assert outcomes_across_a_new_daemon(engine, with_another_prompt) == ["interrupted", "done"]
