"""Claude Code's usage is reported as each call of the model ends, and each call once."""

import pytest

from tests.standin.script import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support import claude_cases
from tests.support.claude_cases import tool
from tests.support.waiting import until

terminal, start = claude_cases.terminal, claude_cases.start


def tokens(record):
    return record["usage"]["input_tokens"], record["usage"]["output_tokens"]


def calls(count):
    return count * INPUT_TOKENS, count * OUTPUT_TOKENS


def test_calls_count_while_the_turn_runs_and_not_again_at_its_end(machine, model, start):
    job = {"description": "d", "run_in_background": False}
    waits = "RUN: until [ -e go ]; do sleep 0.05; done"
    start(tool("Agent", prompt=waits, **job), permissions="all")
    until(lambda: tokens(machine.agent())[0])
    assert machine.events(type="usage")[0]["model"] == model.requests()[0]["model"]
    assert machine.agent()["phase"] in ("working", "blocked")
    machine.kill_daemon()
    (machine.work / "go").touch()
    until(lambda: len(model.requests()) >= 4)
    machine.reaches(phase="done")
    assert tokens(machine.agent()) == calls(len(model.requests()))


def test_a_resumed_conversations_calls_are_not_counted_again(machine, start):
    start("one")
    assert tokens(machine.wait()) == calls(1)
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert tokens(machine.ask("two")) == calls(1)
    assert tokens(machine.agent()) == calls(2)


@pytest.mark.parametrize("terminal", [False], ids=["headless"])
def test_calls_that_never_show_are_added_with_the_price(machine, start):
    start("one")
    price = machine.wait()["usage"]["cost_usd"]
    judged = machine.ask("/goal VERDICT: met")
    assert tokens(judged) == calls(2)
    assert judged["usage"]["cost_usd"] == pytest.approx(2 * price)
