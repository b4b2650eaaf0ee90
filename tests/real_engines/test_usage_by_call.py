"""Codex and Gemini CLI report each call of the model as it ends, once, with the model's name."""

import pytest

from tests.support.needs import need
from tests.support.waiting import until


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_a_turn_has_usage_while_it_runs(machine, model, name, terminal):
    engine = model.install(name)
    if terminal:
        need("tmux")
        engine.accept_dialogs(machine)
    command = "sh -c 'until test -e gate; do sleep 0.1; done'"
    if name == "codex":  # It gives up waiting for a command, so a hook keeps its turn open.
        engine.add_hook(machine, "Stop", command)
        command = "true"
    prompt = f"RUN: {command}"
    machine.spawn(prompt, engine=name, terminal=terminal, permissions="all", model="other-model")
    until(lambda: machine.events(type="usage"))
    assert machine.statuses() == ["working"]
    (machine.work / "gate").touch()
    turns = [machine.wait(), machine.ask("hello")]
    counts = [(turn["usage"]["input_tokens"], turn["usage"]["output_tokens"]) for turn in turns]
    assert counts == [(200, 20), (100, 10)]
    assert {event["model"] for event in machine.events(type="usage")} == {"other-model"}
