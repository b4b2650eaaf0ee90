"""Kill the daemon and cut the power while several goals land in one repository, then audit them.

CRASHES and CRASH_SEED set the length and the seed, as in `end_to_end/test_crashes.py`.
"""

import itertools
import os
import random
import signal
import subprocess
import threading

import pytest

from tests.end_to_end.test_crashes import start_daemon
from tests.support.mortal_daemon import GOAL_CALLS
from tests.support.waiting import until
from trio_swarm.client import BlockingClient, SwarmError

STEPS = [*GOAL_CALLS, "before turn.queued", "amid turn.queued", "after turn.queued", "committed"]
CRASHES = int(os.environ.get("CRASHES", len(STEPS) * 3 // 2 + 1))
SEED = int(os.environ.get("CRASH_SEED", 1))
# The kinds of goal that are kept under way: whether it has a review, and edits a shared file.
KINDS = [(False, False), (True, False), (False, True), (False, True)]
# It goes by the files alone, so it does the right thing after a turn that was cut at any point.
PLAN = """
case $NAME in *-review*)
    grep -q polished "${NAME%-review*}" && echo 'VERDICT: APPROVE' || echo 'VERDICT: REJECT'
    exit;;
esac
put() { cat > "$(git rev-parse --git-dir)/draft" && mv "$(git rev-parse --git-dir)/draft" "$1"; }
if grep -q '^<<<' shared; then grep -v '^[<=>]' shared | put shared
elif [ ! -e $NAME ]; then
    case $NAME in s*) grep -qx $NAME shared || { cat shared; echo $NAME; } | put shared;; esac
    echo wrong | put $NAME
elif grep -q wrong $NAME; then echo right | put $NAME
else { cat $NAME; echo polished; } | put $NAME
fi
"""
CHECK = """#!/bin/sh
! grep -qs -e wrong -e '^<<<' * || exit 1
case $PWD in *.check) git rev-parse HEAD^{tree} >> "$TEST_MACHINE/passed";; esac
"""


class Feeder(threading.Thread):
    """Starts one goal after another, and repeats each spawn under its key until it is accepted."""

    def __init__(self, repo, lane, finished):
        super().__init__()
        self.names = []
        self._repo, self._lane, self._finished = repo, lane, finished

    def run(self):
        is_reviewed, is_shared = KINDS[self._lane]
        goal = {"check": "check", "land": "merge", "review": "claude" if is_reviewed else None}
        place = {"cwd": str(self._repo.top), "env": self._repo.machine.env, "engine": "claude"}
        while not self._finished.is_set():
            name = f"{'s' if is_shared else 'g'}{self._lane}x{len(self.names)}"
            self._call("agent.spawn", name=name, key=name, prompt=name, tries=100, **goal, **place)
            self.names.append(name)
            self._call("goal.wait", agent=name, timeout=600)

    def _call(self, method, **params):
        for _ in range(20000):
            try:
                with BlockingClient(self._repo.machine.state, start=False) as client:
                    return client.call(method, **params)
            except SwarmError as error:
                assert error.code in ("DAEMON_NOT_RUNNING", "CONNECTION_LOST"), error
                threading.Event().wait(0.05)
        raise AssertionError("no daemon came back")


def crash(machine, chance, step):
    """Returns whether the power was cut too."""
    count = chance.randint(1, 40 if step in ("git-ran", "committed") else 1)
    daemon = start_daemon(machine, step or "never", count)
    try:
        daemon.wait(60 if step else chance.uniform(0.6, 2))
    except subprocess.TimeoutExpired:
        assert not step, f"no goal came to {step}"
        daemon.send_signal(signal.SIGSTOP)
    if is_reboot := chance.random() < 0.25:
        machine.reboot()
    daemon.kill()
    assert daemon.wait(60) == -signal.SIGKILL
    return is_reboot


@pytest.mark.slow
@pytest.mark.timeout(240 + 15 * CRASHES)
def test_nothing_is_sent_twice_or_lands_twice_or_unchecked_and_every_goal_ends(
    machine, repo, worker
):
    repo.commit({"shared": "first\n"})
    worker.follow(PLAN)
    machine.install("check", CHECK)
    chance, finished = random.Random(SEED), threading.Event()
    feeders = [Feeder(repo, lane, finished) for lane in range(len(KINDS))]
    for feeder in feeders:
        feeder.start()
    try:
        steps = itertools.cycle(chance.sample(STEPS, len(STEPS)))
        reboots = sum(crash(machine, chance, n % 3 and next(steps)) for n in range(CRASHES))
    finally:
        finished.set()
        machine.swarm("daemon", "start")
        for feeder in feeders:
            feeder.join()

    names = [name for feeder in feeders for name in feeder.names]
    for name in names:
        audit_turns(machine, worker, name)
    moves = repo.git("log", "-g", "--format=%H %T", "main").splitlines()[::-1][1:]
    commits, trees = zip(*map(str.split, moves), strict=True)
    assert set(trees[1:]) <= set((machine.root / "passed").read_text().split())
    added = [
        path
        for old, new in itertools.pairwise(commits)
        for path in repo.git("diff", "--name-only", old, new).split()
        if path != "shared"
    ]
    assert sorted(added) == sorted(names)
    sharing = sorted(name for name in names if name.startswith("s"))
    assert sorted((repo.top / "shared").read_text().split()) == ["first", *sharing]
    assert (repo.git("status", "-s"), repo.worktrees()) == ("", len(names))
    until(lambda: len(machine.call("agent.list")["agents"]) == len(names))  # No reviewer is left.
    machine.swarm("stop", *names)
    assert machine.agent_processes() == []
    assert machine.call("daemon.info")["problems"] == []
    print(f"{CRASHES} kills, {reboots} with a reboot, {len(names)} goals, {len(moves) - 1} moves")


def audit_turns(machine, worker, name):
    goal, turns = machine.agent(name)["goal"], machine.turns(name)
    assert goal["stage"] == "landed", f"{goal}\n{machine.swarm('logs', name).stdout}"
    assert len(turns) == goal["attempt"], name
    # Only a power cut can keep a prompt from the engine, and then its turn says so.
    given = worker.prompts(name)
    for turn in turns:
        if given[:1] == [turn["prompt"]] and len(given) > sum(
            later["status"] == "done" for later in turns[turns.index(turn) + 1 :]
        ):
            del given[0]
        else:
            assert turn["status"] == "interrupted", (name, turn)
    assert given == [], name
    assert sum(said.startswith("The goal has landed") for said in machine.notices(name)) == 1
