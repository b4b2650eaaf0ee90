"""`done` needs evidence, on each real engine, headless and in its own interface.

A turn in which the model was never asked, or whose reply was cut, is not done, unless the prompt
was a local command that succeeded. Only the model is a stand-in.
"""

import pytest

from tests.support.engines import NAMES
from tests.support.needs import need


@pytest.fixture(params=[False, True], ids=["headless", "terminal"])
def terminal(request):
    return request.param


@pytest.fixture(params=NAMES)
def engine(request, machine, model, terminal):
    engine = model.install(request.param)
    if terminal:
        need("tmux")
        engine.accept_dialogs(machine)
    return engine


def outcome(turn):
    return turn["status"], turn["error"] and turn["error"]["code"]


def test_a_prompt_that_a_hook_refuses_fails_with_the_hooks_words(machine, model, engine, terminal):
    engine.refuse_prompts(machine, "password", "No secrets, please.")
    machine.spawn("my password is kiwi", engine=engine.name, terminal=terminal)
    turns = [machine.wait(), machine.ask("harmless"), machine.ask("another password")]
    refused = ("failed", "PROMPT_REFUSED")
    assert [outcome(turn) for turn in turns] == [refused, ("done", None), refused]
    assert all("No secrets, please." in turn["error"]["detail"] for turn in turns[::2])
    assert turns[1]["result"] == "ECHO: harmless"
    assert model.prompts() == ["harmless"]
    assert len(machine.turns()) == 3


def test_a_reply_that_is_cut_fails_and_the_next_turn_works(machine, engine, terminal):
    machine.spawn(engine=engine.name, terminal=terminal)
    spoiled = ["CUT: an early close", "LIMIT: too long", "UNSAFE: a safety stop", "EMPTY"]
    outcomes = {prompt: outcome(machine.ask(prompt)) for prompt in spoiled}
    assert outcomes == dict.fromkeys(spoiled, ("failed", "ENGINE_ERROR"))
    whole = machine.ask("whole")
    assert (whole["status"], whole["result"]) == ("done", "ECHO: whole")
    assert len(machine.turns()) == len(spoiled) + 1


@pytest.mark.parametrize("name", NAMES)
def test_a_local_command_that_succeeds_is_done_without_the_model(machine, model, name):
    """Those of the interfaces are in `test_tui_conformance.py`."""
    engine = model.install(name)
    command = getattr(engine, "LOCAL_COMMAND", None)
    machine.spawn(command or "/unheard-of", engine=name)
    if getattr(engine, "DROPS_UNKNOWN_COMMANDS", False):
        assert (outcome(machine.wait()), model.prompts()) == (("failed", "ENGINE_ERROR"), [])
        return
    assert outcome(machine.wait()) == ("done", None)
    assert model.prompts() == ([] if command else ["/unheard-of"])
