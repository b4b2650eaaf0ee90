"""A cap ends a turn that would go on for ever, on the real engines, headless and in a pane."""

import json

import pytest

from tests.support.engines import pi
from tests.support.needs import need

ENDLESS = "LOOP: sleep 0.3"


def run_into_the_cap(machine, model, engine, params):
    """Returns the stopped turn, once it has checked that the queue was kept."""
    machine.spawn(ENDLESS, engine=engine, permissions="all", **params)
    machine.send("next")
    turn = machine.call("turn.wait", agent="a", turn="t1", timeout=60)
    assert (turn["status"], turn["error"]["code"]) == ("failed", "SPEND_CAP")
    assert machine.reaches(state="held", queued=1)["reason"]["code"] == "SPEND_CAP"
    assert model.prompts() == [ENDLESS]
    return turn


@pytest.mark.parametrize(("engine", "terminal"), [("codex", False), ("pi", False), ("pi", True)])
def test_a_dollar_cap_stops_an_engine_that_reports_no_cost(machine, model, engine, terminal):
    need("tmux")
    model.install(engine).accept_dialogs(machine)
    if engine == "pi":  # It knows no price for a model that the person has listed.
        listed = pi.folder(machine) / "models.json"
        listed.write_text(listed.read_text().replace(json.dumps("other-model"), '"gpt-5.5"'))
    chosen = "standin/gpt-5.5" if engine == "pi" else "gpt-5.5"
    # A call is 100 tokens in at $5 a million and 10 out at $30, so the third passes the cap.
    params = {"model": chosen, "max_usd": 0.002, "terminal": terminal}
    usage = run_into_the_cap(machine, model, engine, params)["usage"]
    calls = usage["output_tokens"] / 10
    assert calls >= 3
    assert usage["cost_usd"] == usage["estimated_usd"] == pytest.approx(calls * 0.0008)
    for verb in (["show", "a"], ["ls"], ["digest"]):
        assert "~$0.00" in machine.swarm(*verb).stdout
    machine.swarm("set", "a", "--max-usd", "1")
    assert machine.wait("t2")["result"] == "ECHO: next"


@pytest.mark.parametrize(
    ("engine", "terminal"),
    [("claude", False), ("claude", True), ("codex", True), ("gemini", False)],
)
def test_a_token_cap_stops_a_turn_and_nothing_queued_slips_past(machine, model, engine, terminal):
    need("tmux")
    model.install(engine).accept_dialogs(machine)
    turn = run_into_the_cap(machine, model, engine, {"max_tokens": 200, "terminal": terminal})
    assert turn["usage"]["input_tokens"] >= 200


def test_a_model_with_no_known_price_is_held_until_its_tokens_are_capped(machine, model):
    model.install("codex")
    turn = run_into_the_cap(machine, model, "codex", {"model": "homemade", "max_usd": 100})
    assert "no price is known for homemade" in turn["error"]["detail"]
    machine.swarm("set", "a", "--max-tokens", "100000")
    assert machine.wait("t2")["result"] == "ECHO: next"
