"""A revoked login, no credit or no quota holds Codex and Gemini CLI, and keeps their queues."""

import pytest

from tests.support.needs import need

LOGIN, LIMIT = "CREDENTIAL_REQUIRED", "USAGE_LIMIT"
CODES = {
    "codex": {"revoked": LOGIN, "402": LOGIN, "credit": LIMIT},
    "gemini": {"revoked": LOGIN, "credit": LOGIN, "quota": LIMIT},
}


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "terminal"])
@pytest.mark.parametrize("name", CODES)
def test_each_trouble_costs_one_prompt_and_holds_the_rest(machine, model, name, terminal):
    engine = model.install(name)
    if terminal:
        need("tmux")
        engine.accept_dialogs(machine)
    machine.configure("[restore]\nsettle = 0.5")
    machine.spawn(engine=name, terminal=terminal)
    codes = (
        dict(list(CODES[name].items())[1:]) if terminal else CODES[name]
    )  # A pane starts slowly.
    troubles = [machine.send(f"FAIL: {trouble}")["id"] for trouble in codes]
    machine.send("never reached")
    for count, (turn, code) in enumerate(zip(troubles, codes.values(), strict=True), 1):
        assert machine.wait(turn)["error"]["code"] == code
        assert machine.reaches(state="held")["reason"]["code"] == code
        statuses = machine.statuses()
        assert (statuses[:count], set(statuses[count:])) == (["failed"] * count, {"queued"})
        if turn != troubles[-1]:
            machine.call("agent.resume", agent="a")


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "pi"])
def test_a_prompt_that_a_gateway_flags_holds_nothing(machine, model, name):
    model.install(name)
    machine.spawn("FAIL: flagged", engine=name)
    machine.send("next")
    error = machine.wait("t1")["error"]
    assert (error["code"], "was flagged" in error["detail"]) == ("ENGINE_ERROR", True)
    assert machine.wait("t2")["status"] == "done"
