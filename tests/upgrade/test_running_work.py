"""What release 0.1.0 began, today's code finishes: in the same processes, and once."""

import pytest

from tests.support.engines import NAMES
from tests.support.repository import Repository
from tests.support.waiting import until
from trio_swarm import __version__

pytestmark = pytest.mark.slow

UNTIL_GO = "until [ -e {go} ]; do sleep 0.05; done"


def upgrade(machine, installation):
    """As a person would: install the new version, and type the next command."""
    pids = {agent["name"]: agent["pid"] for agent in machine.call("agent.list")["agents"]}
    installation.upgrade()
    machine.swarm("ls")
    info = machine.call("daemon.info")
    assert (info["version"], info["problems"]) == (__version__, [])
    assert {name: machine.reaches(name, state="live")["pid"] for name in pids} == pids


@pytest.mark.parametrize("name", NAMES)
def test_a_turn_that_is_blocked_on_an_approval_goes_on(machine, model, installation, name):
    model.install(name)
    machine.spawn("RUN: echo ran >> ran && echo made-$((6 * 7))", engine=name)
    (request,) = machine.reaches(phase="blocked")["requests"]
    machine.send("and then this")
    upgrade(machine, installation)
    assert machine.agent()["requests"][0]["action"] is None
    machine.swarm("approve", "a", "--request", request["id"])
    machine.wait("t2")
    first, second = machine.turns()
    assert (first["status"], second["status"]) == ("done", "done")
    assert "made-42" in first["result"] and second["result"] == "ECHO: and then this"
    assert (machine.work / "ran").read_text() == "ran\n"
    assert first["conversation"] == second["conversation"]


def test_a_streaming_turn_and_an_engine_in_a_pane_go_on(machine, model, installation):
    model.install("claude").accept_dialogs(machine)
    prompt = f"GATE: {machine.root / 'gate'}"
    machine.spawn(prompt, engine="claude")
    machine.spawn(prompt, "pane", engine="claude", terminal=True)
    until(lambda: len(model.prompts()) == 2 and machine.text())
    pane = machine.reaches("pane", phase="working")["pane"]
    upgrade(machine, installation)
    (machine.root / "gate").touch()
    streamed, typed = machine.wait(), machine.wait(name="pane")
    assert (streamed["status"], typed["status"]) == ("done", "done")
    assert streamed["result"] == machine.text() == typed["result"]
    assert machine.ask("next", "pane")["result"] == "ECHO: next"
    assert (machine.agent("pane")["pane"], len(model.prompts())) == (pane, 3)


def test_a_script_a_terminal_a_worktree_and_a_job_go_on(machine, installation):
    repo, wait = Repository(machine), UNTIL_GO.format(go=machine.root / "go")
    machine.spawn(f"export KEPT=yes; seq 1 500; {wait}; seq 501 1000", "script")
    machine.spawn("KEPT=too", "terminal", terminal=True)
    repo.spawn(f"echo half > new.txt; {wait}; echo whole >> new.txt", "branch")
    machine.spawn(name="worker")
    job = {"cron": "@yearly", "prompt": f"{wait}; echo run >> runs"}
    machine.call("job.add", name="nightly", agent="worker", **job)
    machine.call("job.run", job="nightly")
    machine.wait(name="terminal")
    for name in ("script", "branch", "worker"):
        machine.reaches(name, phase="working")
    until(lambda: machine.text("script").endswith("500\n"))
    upgrade(machine, installation)

    (machine.root / "go").touch()
    machine.swarm("wait", "script", "branch", "worker")
    assert machine.text("script").split() == [str(number) for number in range(1, 1001)]
    assert machine.ask("echo $KEPT", "script")["result"] == "yes\n"
    machine.send("echo kept-$KEPT", "terminal")
    machine.shows("kept-too", "terminal")
    machine.swarm("merge", "branch")
    assert (repo.top / "new.txt").read_text() == "half\nwhole\n"

    def history():
        return [run["status"] for run in machine.call("job.history", job="nightly")["runs"]]

    until(lambda: history() == ["done"])
    assert (machine.work / "runs").read_text() == "run\n"


def test_the_release_refuses_what_today_stores_and_leaves_it_whole(machine, installation):
    machine.spawn("echo kept")
    machine.call("job.add", name="nightly", agent="a", cron="@yearly", prompt="true")
    machine.wait()
    upgrade(machine, installation)
    machine.call("job.update", job="nightly", prompt="echo changed")
    machine.swarm("daemon", "stop", "--agents")

    def stored():
        paths = [*machine.state.glob("agents/*/*.*"), *machine.state.glob("jobs/*")]
        return {path: path.read_bytes() for path in paths}

    before = stored()
    installation.downgrade()
    assert [problem["code"] for problem in machine.call("daemon.info")["problems"]] == [
        "NEWER_FORMAT"
    ] * 2
    machine.swarm("daemon", "stop")
    assert stored() == before
    installation.upgrade()
    assert machine.text() == "kept\n"
