"""A backlog on three machines, while one thing after another is killed."""

import os
import signal

import pytest

from tests.support.model import Model
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HELD = [f"held-{number}" for number in range(3)]
NAMES = [*HELD, "claude", "left", "right", "last"]


def test_every_task_runs_once_and_lands_once_whatever_is_killed(pool):
    root = pool.machine.root
    runs, go = root / "runs", root / "go"

    def script(name, first="true"):
        return f"echo {name} >> {runs}; {first} && echo 1 >> {name}"

    def task(name, first, more=""):
        return f"[tasks.{name}]\nprompt = '{script(name, first)}'\n{more}\n"

    hold = f"until [ -e {go} ]; do sleep 0.1; done"
    (file := pool.repo.top / "night.toml").write_text(
        'engine = "shell"\nland = "merge"\ncheck = "test -e a.txt"\n'
        + "".join(task(name, hold) for name in HELD)
        + task("left", "test -e held-0", 'after = "held-0"')
        + task("right", "test -e held-0", 'after = "held-0"')
        + task(
            "last", "test -e left -a -e right -a -e claude", 'after = ["left", "right", "claude"]'
        )
        + "[tasks.claude]\nengine = 'claude'\npermissions = 'all'\nafter = 'held-1'\n"
        + f"prompt = 'RUN: {script('claude')}'\n"
    )
    assert "No worker fits (none is running)" in pool.swarm("apply", "-d", file).stderr
    pool.kill_server()  # Nothing that it has accepted is dropped.
    pool.start_server()

    one, two, three = workers = [pool.add_worker(name) for name in ("one", "two", "three")]
    its_model = Model(three)
    its_model.install("claude")
    for worker in workers:
        worker.start_working("--slots", "1", "--permissions", "all", waits=False)
    held = [pool.reaches(f"night/{name}", stage="working") for name in HELD]
    assert {it["machine"] for it in held} == {"one", "two", "three"}

    waiting = pool.machine.start("swarm", "pool", "wait", "--scope", "night")
    assert "started on" in waiting.stderr.readline()
    one.kill_worker()
    os.kill(two.daemon_pid(), signal.SIGKILL)
    pool.kill_server()
    go.touch()
    until(lambda: one.agents()[0]["goal"]["outcome"])
    pool.start_server()
    one.start_working("--slots", "1", "--permissions", "all")
    said, aside = waiting.communicate(timeout=150)
    assert waiting.returncode == 0, (said, aside)
    assert said.count(": landed on ") == len(NAMES)

    assert sorted(runs.read_text().split()) == sorted(NAMES)
    assert len(its_model.prompts()) == 1
    assert {pool.git("show", f"main:{name}") for name in NAMES} == {"1"}
    changes = pool.git("log", "--no-merges", "--format=", "--name-only", "main").split()
    assert [changes.count(name) for name in NAMES] == [1] * len(NAMES)
    assert pool.git("branch", "--format=%(refname:short)") == "main"

    tip = pool.git("rev-parse", "main")
    pool.repo.git("pull", "-q")
    assert "Submitted 0 tasks. 7 had been submitted before." in pool.swarm("apply", file).stderr
    assert pool.git("rev-parse", "main") == tip
    assert "echo claude" in pool.swarm("logs", "night/claude").stdout
