"""A turn that ends while no daemon runs is reported with the time at which it ended."""

import time
from datetime import datetime

import pytest

from tests.support.engines import NAMES
from tests.support.needs import need
from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow

HOLD = "echo $$ > held; until [ -e go ]; do sleep 0.02; done"
DOWNTIME = 3


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def end_unwatched(machine, gate, has_ended):
    """Let the turn end with no daemon. Returns it, having checked its time."""
    machine.kill_daemon()
    opened = time.time()
    gate.touch()
    until(has_ended)
    seen = time.time()
    time.sleep(DOWNTIME)  # What is measured, not a wait for something.
    status = machine.swarm("wait", "a", status=None).returncode
    turn = machine.wait("t1")
    assert (status == 0) == (turn["status"] == "done")
    assert opened - 1 <= seconds(turn["ended_at"]) <= seen + DOWNTIME / 2
    return turn


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("(sleep 2.5; echo later) & true", "done"),
        ("kill -9 $PPID", "failed"),
    ],
)
def test_a_script_has_its_own_end_whatever_is_printed_later(machine, script, status):
    machine.spawn(f"{HOLD}; {script}")
    machine.send("true")
    shell = pid_in(machine.work / "held")
    turn = end_unwatched(machine, machine.work / "go", lambda: not is_alive(shell))
    assert turn["status"] == status
    assert seconds(machine.wait("t2")["started_at"]) >= seconds(turn["ended_at"]) + DOWNTIME / 2


@pytest.mark.parametrize("terminal", [False, True], ids=["headless", "pane"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.either_acp_engine
def test_a_real_engines_turn(machine, model, name, terminal):
    engine, gate = model.install(name), machine.root / "gate"
    if terminal:
        need("tmux")
        engine.accept_dialogs(machine)
    machine.spawn(f"GATE: {gate}", engine=name, terminal=terminal)
    until(lambda: f"GATE: {gate}" in model.prompts())
    agent, folder = machine.reaches(phase="working"), machine.folder()

    def has_ended():
        if not terminal:
            return b"after it" in (folder / "keeper" / "spool-0").read_bytes()
        capture = ("tmux", "-S", agent["tmux_socket"], "capturep", "-pt", agent["pane"])
        return "after it" in machine.run(*capture).stdout

    assert end_unwatched(machine, gate, has_ended)["status"] == "done"


def test_an_engine_with_no_signals_ends_its_turn_with_its_last_output(machine, model):
    need("tmux")
    model.install("claude").accept_dialogs(machine)
    gate = machine.root / "gate"
    machine.spawn(terminal=True)
    machine.reaches(state="live")
    machine.type("claude")
    machine.reaches(engine="claude")
    machine.send(f"GATE: {gate}")
    machine.send("next")
    until(model.prompts)
    agent = machine.reaches(phase="working")
    capture = ("tmux", "-S", agent["tmux_socket"], "capturep", "-pt", agent["pane"])
    turn = end_unwatched(machine, gate, lambda: "after it" in machine.run(*capture).stdout)
    assert seconds(machine.wait("t2")["started_at"]) >= seconds(turn["ended_at"]) + DOWNTIME / 2


def test_a_request_is_timed_from_when_somebody_could_see_it(machine, puppet):
    wait = "while not os.path.exists('go'): time.sleep(0.02)"
    puppet(f"say('up')\n{wait}\nsay('on'); ask('r', 'make'); open('asked', 'w')")
    until(machine.text)
    machine.kill_daemon()
    (machine.work / "go").touch()
    until((machine.work / "asked").exists)
    time.sleep(1.5)
    back = time.time()
    (opened,) = until(lambda: machine.events(type="request.opened"))
    assert seconds(machine.events(type="text")[-1]["time"]) < back <= seconds(opened["time"])
