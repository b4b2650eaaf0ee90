"""Each real engine's own interface, in real tmux. Only the model is a stand-in.

An interface takes seconds to start, so each test follows one through several things.
"""

import pytest

from tests.support.engines import NAMES
from tests.support.needs import need
from tests.support.processes import all_arguments
from tests.support.stored_text import files_holding
from tests.support.waiting import until

GATEWAY_KEY = "dummy-gateway-key-7c1f0e"
SETTINGS = "[restore]\nsettle = 0.5"


@pytest.fixture(params=NAMES)
def engine(request, machine, model):
    need("tmux")
    engine = model.install(request.param)
    engine.accept_dialogs(machine)
    machine.configure(SETTINGS)
    return engine


def test_turns_are_typed_once_when_it_is_free_and_end_as_they_really_did(machine, model, engine):
    awkward = '-x \'it; #{pane_id} $(id) "q"\nsecond line'
    machine.spawn(awkward, engine=engine.name, terminal=True)
    machine.send("!touch ran")
    machine.send("FAIL: 400")
    machine.wait()
    first, second, third = machine.turns()
    assert (first["status"], first["result"]) == ("done", f"ECHO: {awkward}")
    assert first["conversation"] == machine.agent()["conversation"] is not None
    assert (second["result"], (machine.work / "ran").exists()) == ("ECHO: !touch ran", False)
    assert third["status"] == "failed"
    assert model.prompts()[:3] == [awkward, "!touch ran", "FAIL: 400"]

    machine.send("SLOW: 100")
    machine.shows("tick 1")
    machine.swarm("cancel", "a")
    assert machine.statuses()[3:] == ["cancelled"]

    machine.type("SLOW: 99")
    until(lambda: "SLOW: 99" in model.prompts())
    machine.reaches(phase="working")
    machine.press(*engine.ESCAPE)
    assert machine.wait()["status"] == "cancelled"
    assert [turn["source"] for turn in machine.turns()] == ["client"] * 4 + ["terminal"]

    machine.send(getattr(engine, "run_with_approval", "RUN: {}".format)("touch made"))
    machine.reaches(state="live", phase="blocked")
    machine.send("queued behind it")
    assert "swarm attach a" in machine.swarm("wait", "--or-blocked", "a", status=3).stderr
    assert "swarm attach a" in machine.swarm("approve", "a", status=1).stderr
    machine.swarm("wait", "--timeout", "2", "a", status=124)
    assert machine.statuses()[5:] == ["blocked", "queued"]
    action = machine.agent()["requests"][0]["action"]
    assert (action["kind"], action["command"]) == ("command", "touch made")
    assert not (machine.work / "made").exists()
    machine.press(*engine.APPROVE)
    assert machine.wait()["result"] == "ECHO: queued behind it"
    assert (machine.work / "made").exists()

    machine.type("half a thought", enter=False)
    machine.shows("half a thought")
    mine = machine.send("mine")["id"]
    assert "Unsent text" in machine.reaches(phase="blocked")["requests"][0]["title"]
    machine.press("Enter")
    assert machine.wait(mine)["result"] == "ECHO: mine"
    assert model.prompts()[-2:] == ["half a thought", "mine"]


def test_a_conversation_is_followed_through_hand_overs_a_dead_daemon_and_a_reboot_on_its_profile(
    machine, model, engine
):
    (machine.home / "key").write_text(GATEWAY_KEY)
    url = f"{model.url}/team{engine.GATEWAY_PATH}"
    machine.configure(f'{SETTINGS}\n[profiles.team]\nbase_url = "{url}"\nkey_file = "~/key"')
    machine.spawn("one", engine=engine.name, profile="team", model=engine.OTHER_MODEL[0])
    first = machine.wait()["conversation"]
    machine.swarm("resume", "-t", "a")
    assert machine.ask("two RECALL")["result"] == "RECALL: one"
    shown = machine.tmux("show-environment", "-g", ";", "show-environment")
    argvs = all_arguments(machine.processes())
    assert GATEWAY_KEY not in shown + argvs

    gate = machine.root / "gate"
    machine.send(f"GATE: {gate}")
    until(lambda: f"GATE: {gate}" in model.prompts())
    before = machine.reaches(phase="working")
    socket, pane = before["tmux_socket"], before["pane"]
    machine.kill_daemon()
    gate.touch()
    until(lambda: "after it" in machine.run("tmux", "-S", socket, "capturep", "-pt", pane).stdout)
    old = machine.wait()
    assert (old["status"], old["result"]) == ("done", "before the gate and after it")
    assert (machine.agent()["pid"], old["conversation"]) == (before["pid"], first)

    assert machine.ask(engine.NEW_CONVERSATION)["status"] == "done"
    new = machine.ask("remember kiwi")
    assert new["conversation"] not in (None, first)
    until(lambda: engine.has_stored(machine, "ECHO: remember kiwi"))
    machine.cut_power()
    recalled = machine.ask("RECALL")
    assert recalled["conversation"] == new["conversation"]
    assert ("remember kiwi" in recalled["result"], "GATE" in recalled["result"]) == (True, False)
    assert machine.notices() == []

    machine.swarm("resume", "--headless", "a")
    last = machine.ask("RECALL")
    assert last["result"] == f"{recalled['result']} | RECALL"
    assert last["conversation"] == new["conversation"]
    assert {tuple(request["keys"]) for request in model.requests()} == {(GATEWAY_KEY,)}
    machine.swarm("stop", "a")
    until(lambda: machine.agent_processes() == [])
    assert files_holding(machine.state, GATEWAY_KEY) == []


@pytest.mark.either_acp_engine
def test_typed_into_a_terminal_it_is_adopted_and_then_released(machine, model, engine):
    agent = machine.spawn(terminal=True)
    machine.reaches(state="live")
    machine.type(engine.name)
    assert machine.reaches(engine=engine.name)["id"] == agent["id"]
    assert machine.ask("SLOW: 2")["status"] == "done"
    assert model.prompts() == ["SLOW: 2"]
    machine.type(engine.EXIT)
    machine.reaches(engine="shell", conversation=None)
    assert f"{engine.name} left the terminal" in machine.notices()[-1]
    assert [each["id"] for each in machine.call("agent.list")["agents"]] == [agent["id"]]
