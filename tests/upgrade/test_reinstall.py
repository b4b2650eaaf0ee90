"""A daemon whose installation is taken away under it, as an upgrade does for some seconds."""

import contextlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trio

from tests.support.machine import CHECKOUT
from tests.support.needs import need
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def reinstalling(machine):
    """Start a daemon from an environment of its own. Returns a context in which that is gone."""
    venv, aside = machine.root / "venv", machine.root / "aside"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    shutil.copytree(CHECKOUT / "trio_swarm", packages / "trio_swarm")
    (venv / "libraries").symlink_to(Path(trio.__file__).parents[1])
    (packages / "libraries.pth").write_text(str(venv / "libraries"))
    machine.run(venv / "bin" / "python", "-m", "trio_swarm", "daemon", "start")

    @contextlib.contextmanager
    def reinstalling():
        venv.rename(aside)
        # An installer makes a package's folder before its files.
        for name in ("croniter", "tomlkit"):
            (venv / "libraries" / name).mkdir(parents=True)
        yield
        shutil.rmtree(venv)
        aside.rename(venv)

    return reinstalling


def test_engines_and_panes_are_launched_with_the_installation_gone(machine, reinstalling):
    need("tmux")
    machine.spawn("until [ -e go ]; do sleep 0.02; done", threading="multi")
    for number in range(60):
        machine.send(f"echo {number} >> ran")
    until(lambda: machine.statuses()[0] == "working")
    with reinstalling():
        (machine.work / "go").touch()
        machine.wait("t61")
        machine.spawn("echo it-$((6 * 7))", name="pane", terminal=True)
        machine.shows("it-42", "pane")
    assert machine.statuses() == ["done"] * 61
    assert (machine.work / "ran").read_text().split() == [str(number) for number in range(60)]


def test_an_engine_gets_its_approval_gate_with_the_installation_gone(machine, model, reinstalling):
    model.install("pi")
    with reinstalling():
        machine.spawn("RUN: touch made", engine="pi")
        assert machine.reaches(phase="blocked")["requests"][0]["kind"] == "approval"
    assert not (machine.work / "made").exists()


def test_what_the_daemon_imports_at_first_use_is_waited_for(machine, reinstalling):
    log = machine.state / "daemon.log"
    machine.spawn()
    with ThreadPoolExecutor() as pool:
        with reinstalling():
            job = {"name": "j", "agent": "a", "cron": "@daily", "prompt": "true"}
            added = [
                pool.submit(machine.call, "job.add", **job),
                pool.submit(machine.call, "relay.add", name="r", url="http://127.0.0.1:1/"),
            ]
            until(lambda: log.read_text().count("waiting for") == 2 or added[0].done())
        assert [future.result()["name"] for future in added] == ["j", "r"]


def test_a_destination_that_is_first_used_during_an_upgrade_works_after_it(machine, reinstalling):
    log = machine.state / "daemon.log"
    machine.install("tell", "#!/bin/sh\ncat >> ~/told\n")
    (machine.state / "relays.toml").write_text(
        f'[relays.r]\nurl = "{machine.bin}/tell"\nkind = "command"\npaused = true\n'
    )
    machine.call("relay.update", relay="r", paused=True)
    with reinstalling():
        machine.call("relay.update", relay="r", paused=False)
        until(lambda: "transport" in log.read_text())
    machine.spawn("false")
    told = machine.home / "told"
    until(lambda: told.exists() and "failed" in told.read_text())
