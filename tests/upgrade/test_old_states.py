"""What a release has stored opens whole in every later one. `support/write_state.py` adds one."""

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import puppet
from tests.support.machine import CHECKOUT
from tests.support.write_state import as_clients_see_it
from trio_swarm.system import files

STATES = CHECKOUT / "tests" / "states"


def assert_covers(now, then, where=""):
    """Records may gain fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_covers(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for at, value in enumerate(then):
            assert_covers(now[at], value, f"{where}[{at}]")
    else:
        assert now == then, where


@pytest.fixture(params=sorted(STATES.iterdir()), ids=lambda path: path.name)
def kept(request):
    return request.param


@pytest.fixture
def root(root, kept):
    """Where the state was written, if its repository is kept. Tests take turns to use that."""
    if not (kept / "root.txt").exists():
        yield root
        return
    original = Path((kept / "root.txt").read_text().strip())
    with files.opened(str(original.parent), os.O_RDONLY) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(original, ignore_errors=True)
        original.mkdir(mode=0o700)
        yield original
        shutil.rmtree(original)


@pytest.fixture
def machine(machine, kept):
    shutil.copytree(kept / "state", machine.state)
    if (kept / "git.tar.gz").exists():
        subprocess.run(["tar", "-xzf", kept / "git.tar.gz", "-C", machine.root], check=True)
    return machine


def test_a_state_folder_of_an_earlier_release_opens_whole_and_works(machine, kept):
    then = json.loads((kept / "seen.json").read_text())
    machine.reaches("cut", state="asleep", phase="interrupted")
    now = as_clients_see_it(machine)
    assert machine.call("daemon.info")["problems"] == []
    assert (machine.text("cut"), now["turns"]["cut"][0]["status"]) == ("half", "interrupted")
    del then["agents"]["cut"], then["turns"]["cut"]
    for name, events in then["events"].items():  # A new daemon adds that it has surveyed them.
        del now["events"][name][len(events) :]
        then["agents"].get(name, {}).pop("last_seq", None)
    then["relays"] = [
        {key: it[key] for key in ("name", "kind", "url", "paused")} for it in then["relays"]
    ]
    assert_covers(now, then)

    assert machine.ask("echo $KEPT $TEAM", "script")["result"] == "yes 1\n"
    assert machine.spawn(key="k")["name"] == "script"
    assert (
        machine.wait(machine.call("job.run", job="nightly")["turn"], "script")["status"] == "done"
    )


@pytest.mark.parametrize("kept", [STATES / "0.1.0"], ids=["0.1.0"])
def test_a_turn_from_before_snapshots_cannot_be_undone(machine):
    refusal = machine.refusal("agent.undo", agent="script")
    assert (refusal.code, "of script is from before" in refusal.message) == ("NO_SNAPSHOT", True)


@pytest.mark.parametrize("kept", [STATES / "0.2.0"], ids=["0.2.0"])
def test_kept_goals_rules_snapshots_and_archives_go_on_working(machine):
    (machine.home / "mended").touch()
    machine.swarm("retry", "unchecked")
    machine.swarm("wait", "unchecked", "later")
    landed = [(machine.work / name).read_text() for name in ("landed", "unchecked", "later")]
    assert landed == ["1\n", "2\n", "2\n"]

    note = Path(machine.agent("undone")["cwd"], "note")
    assert note.read_text() == "second\n"
    machine.call("agent.undo", agent="undone")
    assert note.read_text() == machine.ask("cat note", "forked")["result"] == "first\n"

    puppet.install(machine)
    answer = "done(result=hear()['response']['response']['behavior'])"
    for command, behavior in (("pytest -q", "allow"), ("make x", "allow"), ("git push o", "deny")):
        assert machine.ask(f"ask('2', {command!r}); {answer}", "ruled")["result"] == behavior

    assert "shelved" in machine.swarm("logs", "archived").stdout
    saved = f"refs/swarm/saved/{machine.agent('archived')['id']}:shelf"
    assert machine.run("git", "show", saved).stdout == "shelved\n"
