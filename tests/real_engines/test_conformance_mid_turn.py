"""The conformance of steers and images, on each real engine, by what the model received."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.support.engines import NAMES
from tests.support.pictures import png
from tests.support.waiting import until

steerable = pytest.mark.parametrize("name", ["claude", "codex", "pi", "opencode"])


def start_tool(machine, gate):
    """Returns the turn, once it is in a tool that lasts until the file `gate` is made."""
    turn = machine.send(f"RUN: touch at-{gate}; until test -e {gate}; do sleep 0.02; done")
    until((machine.work / f"at-{gate}").exists)
    return turn["id"]


def steer(machine, text, **params):
    """Returns the turn, once the engine has been given it."""
    turn = machine.send(text, when="now", **params)["id"]
    log = machine.folder() / "events.jsonl"
    until(lambda: any(text in it for it in log.read_text().split("\n") if '"frames":[[' in it))
    return turn


def times_heard(model, text):
    """How often that is in the conversation as the model last saw it."""
    said = (it["text"] for it in model.requests()[-1]["messages"] if it["role"] == "user")
    return sum(it.count(text) for it in said)


def first_request_with(model, text):
    return next(it for it in model.requests() if text in str(it["messages"]))


@steerable
def test_a_steer_joins_the_turn_once_through_a_crash_and_outlives_a_cancel(machine, model, name):
    model.install(name)
    machine.spawn(engine=name, permissions="all")
    host = start_tool(machine, "one")
    older = machine.send("an older prompt")["id"]
    said = machine.swarm("send", "--now", "a", "/tmp/notes says use kiwi").stdout
    assert said == "t3 goes into t1 of a at its next step, or else runs next.\n"
    machine.kill_daemon()
    assert machine.send("use lime", when="now", key="k")["position"] == 2
    machine.kill_daemon()
    assert steer(machine, "use lime", key="k") == "t4"
    assert machine.statuses() == ["working", "queued", "queued", "queued"]
    assert machine.refusal("agent.cancel", agent="a", turn="t3").code == "TURN_STARTED"
    time.sleep(0.3)  # No engine but Claude says that a steer has reached its queue.
    (machine.work / "one").touch()
    machine.wait(older)
    first, second, *steers = machine.turns()
    assert [turn["joined"] for turn in (first, second, *steers)] == [None, None, host, host]
    assert {(turn["status"], turn["result"]) for turn in steers} == {("done", first["result"])}
    assert "use lime" in first["result"]
    assert "older" not in str(first_request_with(model, "use lime")["messages"])
    assert "tool" in [it["role"] for it in first_request_with(model, "use kiwi")["messages"]]
    assert [times_heard(model, it) for it in ("use kiwi", "use lime", "older")] == [1, 1, 1]

    start_tool(machine, "never")
    late = steer(machine, "use plum")
    machine.swarm("cancel", "a")
    turn = machine.wait(late)
    assert (turn["status"], turn["joined"]) == ("done", None)
    assert turn["result"].endswith("use plum")
    assert times_heard(model, "use plum") == 1
    assert machine.statuses()[-2] == "cancelled"


@steerable
def test_a_steer_that_meets_the_end_of_its_turn_is_answered_once(machine, model, name):
    model.install(name)
    machine.spawn(engine=name, permissions="all")
    with machine.client() as client:
        # From well before the end, through the same instant, to just after it.
        for number, delay in enumerate((-0.3, 0, 0.01, 0.02, 0.03, 0.045, 0.07)):
            gate, text = machine.root / f"gate{number}", f"fruit-{number}."
            host = machine.send(f"GATE: {gate}")["id"]
            until(lambda: machine.text(turn=host))  # noqa: B023
            if delay >= 0:
                gate.touch()
                time.sleep(delay)
            turn = client.call("agent.send", agent="a", prompt=text, when="now")["id"]
            time.sleep(max(-delay, 0))
            gate.touch()
            ended = machine.wait(turn)
            assert (ended["status"], ended["joined"] in (None, host)) == ("done", True)
            assert f"ECHO: {text}" in ended["result"]
            assert model.prompts()[-2:] == [f"GATE: {gate}", text]
            assert times_heard(model, text) == 1
    assert machine.statuses() == ["done"] * 14


@steerable
def test_a_steer_outlives_the_failure_of_its_turn_and_the_death_of_its_engine(machine, model, name):
    model.install(name)
    machine.spawn(f"CUTGATE: {machine.root / 'gate'}", engine=name, permissions="all")
    until(machine.text)
    turn = steer(machine, "use kiwi")
    machine.call("agent.update", agent="a", deny=["git push *"])  # The next turn needs a restart.
    time.sleep(0.3)
    (machine.root / "gate").touch()
    assert machine.wait(turn)["status"] == "done"
    assert times_heard(model, "use kiwi") == 1

    machine.call("agent.update", agent="a", deny=[])
    start_tool(machine, "never")
    turn = steer(machine, "use lime")
    os.killpg(machine.agent()["pid"], signal.SIGKILL)
    ended = machine.wait(turn)
    assert (ended["status"], ended["joined"]) == ("done", None)
    assert times_heard(model, "use lime") == 1


@steerable
def test_a_steer_reaches_the_model_with_a_denial_and_before_its_engine_is_up(machine, model, name):
    model.install(name)
    machine.spawn("RUN: touch no", engine=name)
    turn = steer(machine, "use kiwi")
    # An engine may take it before its first call of the model, which then runs no tool.
    if machine.swarm("wait", "--or-blocked", "a", status=None).returncode == 3:
        machine.swarm("deny", "a")
    ended = machine.wait(turn)
    assert (ended["status"], ended["joined"]) == ("done", "t1")
    assert [times_heard(model, it) for it in ("RUN: touch no", "use kiwi")] == [1, 1]


def test_gemini_cannot_be_steered_so_its_turn_is_cancelled_and_that_is_said(machine, model):
    model.install("gemini")
    machine.spawn("SLOW: 100", engine="gemini")
    until(machine.text)
    machine.send("older")
    said = "The gemini engine cannot be steered, so t1 is cancelled and t3 goes first."
    assert machine.swarm("send", "--now", "a", "use kiwi").stdout.startswith(f"{said} t3 ")
    machine.wait("t2")
    assert machine.statuses() == ["cancelled", "done", "done"]
    assert model.prompts() == ["SLOW: 100", "use kiwi", "older"]
    assert machine.notices() == [said]


@pytest.fixture(params=NAMES)
def engine(request, model):
    return model.install(request.param)


def test_images_reach_the_model_and_stay_out_of_the_log(machine, model, engine):
    getattr(engine, "declare_images", lambda machine: None)(machine)
    for file, side in (("one.png", 16), ("two of them.jpg", 17), ("three", 18)):
        (machine.work / file).write_bytes(png(side, 2400 if file == "three" else side))
    # Engines scale the third down, and pi then changes the text that goes with it.
    shown = ("--image", "one.png", "--image", "two of them.jpg")
    turn = machine.json("run", "-n", "a", "-e", engine.name, "--permissions", "all", *shown, "look")
    assert [Path(path).read_bytes() for path in turn["images"]] == [png(16), png(17)]
    assert model.requests()[-1]["images"] == 2

    start_tool(machine, "gate")
    turn = steer(machine, "and this", image=[str(machine.work / "three")])
    time.sleep(0.3)
    (machine.work / "gate").touch()
    assert machine.wait(turn)["status"] == "done"
    assert (model.requests()[-1]["images"], times_heard(model, "and this")) == (3, 1)
    assert "iVBOR" not in (machine.folder() / "events.jsonl").read_text()
    assert [notice for notice in machine.notices() if "be steered" not in notice] == []


@pytest.mark.parametrize("name", ["pi", "opencode"])
def test_an_image_that_would_be_dropped_gets_a_notice_and_a_gateway_gets_it(machine, model, name):
    engine = model.install(name)
    (path := machine.work / "one.png").write_bytes(png())
    machine.spawn("look", engine=name, image=[str(path)])
    machine.wait()
    assert model.requests()[-1]["images"] == 0
    (notice,) = machine.notices()
    assert notice.startswith("The model was not shown the image")

    (machine.home / "key").write_text("dummy-gateway-key")
    url = f"{model.url}{engine.GATEWAY_PATH}"
    machine.configure(f'[profiles.team]\nbase_url = "{url}"\nkey_file = "~/key"')
    machine.spawn("look", "b", name, image=[str(path)], profile="team", model="other-model")
    machine.wait(name="b")
    assert (model.requests()[-1]["images"], machine.notices("b")) == (1, [])


@steerable
def test_a_steer_that_a_hook_refuses_is_not_called_done(machine, model, name):
    engine = model.install(name)
    engine.refuse_prompts(machine, "forbidden", "Not that.")
    machine.spawn(engine=name, permissions="all")
    host = start_tool(machine, "gate")
    turn = steer(machine, "something forbidden")
    time.sleep(0.3)
    (machine.work / "gate").touch()
    ended = machine.wait(turn)
    assert times_heard(model, "forbidden") == 0
    assert (ended["status"], ended["error"]["code"]) == ("failed", "PROMPT_REFUSED")
    # Codex ends its run there, and does not call the model with the tool's result.
    assert machine.wait(host)["status"] == ("failed" if name == "codex" else "done")
