"""Kill the daemon again and again while several agents work, then audit every prompt.

CRASHES and CRASH_SEED set the length and the seed. The seed fixes the steps and the delays; how
they fall against the agents' work is up to the scheduler.
"""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import threading

import pytest

from tests.support import steered_puppet
from tests.support.machine import CHECKOUT
from tests.support.mortal_daemon import STEPS
from tests.support.waiting import until
from trio_swarm.client import BlockingClient, SwarmError

CRASHES = int(os.environ.get("CRASHES", 2 * len(STEPS)))
SEED = int(os.environ.get("CRASH_SEED", 1))
AGENTS, STEERED = ("a", "b", "c"), ("d", "e")
LINES = 4


def script(name, number):
    return (
        f"echo {number} >> ran-{name}; "
        f"for line in $(seq {LINES}); do echo {number}.$line; sleep 0.01; done; "
        f"exit {number % 3 // 2}"
    )


class Sender(threading.Thread):
    """Keeps an agent busy, and repeats a prompt under its key until that is accepted."""

    def __init__(self, machine, name, finished):
        super().__init__(name=name)
        self.accepted = 0
        self._home, self._finished = machine.state, finished

    def run(self):
        while not self._finished.is_set():
            number = self.accepted + 1
            turn = self._call("agent.send", prompt=script(self.name, number), key=f"k{number}")
            assert turn["id"] == f"t{number}"
            self.accepted = number
            if number % 4 == 0:  # So that falling asleep and waking are crashed into as well.
                self._call("turn.wait", turn=turn["id"])
                until(lambda: self._call("agent.get")["state"] == "asleep", seconds=300)

    def _call(self, method, **params):
        for _ in range(20000):
            try:
                with BlockingClient(self._home, start=False) as client:
                    return client.call(method, agent=self.name, **params)
            except SwarmError as error:
                if error.code == "TURN_STARTED":
                    return None  # The move came too late, or was made before a crash.
                assert error.code in ("DAEMON_NOT_RUNNING", "CONNECTION_LOST"), error
                threading.Event().wait(0.02)
        raise AssertionError("no daemon came back")


class Steerer(Sender):
    """Queues three prompts, moves the last to the front, and sends a steer."""

    def run(self):
        chance = random.Random(f"{SEED}{self.name}")
        while not self._finished.is_set():
            *_, moved = (self._send("last") for _ in range(3))
            self._call("turn.move", turn=moved, now=chance.random() < 0.3)
            threading.Event().wait(chance.uniform(0, 0.15))
            self._send("now")
            until(lambda: self._call("agent.get")["phase"] == "done", seconds=300)

    def _send(self, when):
        turn = f"t{self.accepted + 1}"
        assert self._call("agent.send", prompt=turn, key=turn, when=when)["id"] == turn
        self.accepted += 1
        return turn


def start_daemon(machine, step, count):
    command = (sys.executable, "-m", "tests.support.mortal_daemon", step, count)
    return machine.start(*command, cwd=CHECKOUT, stdout=None, stderr=subprocess.DEVNULL)


@pytest.mark.slow
@pytest.mark.timeout(120 + 10 * CRASHES)
def test_no_prompt_is_lost_or_run_twice_and_no_text_is_lost_or_repeated(machine):
    machine.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0.3")
    for name in AGENTS:
        machine.spawn(name=name)
    steered_puppet.install(machine)
    for name in STEERED:
        machine.spawn(name=name, engine="claude", env=machine.env | {"RAN": f"ran-{name}"})
    machine.kill_daemon()
    chance, finished = random.Random(SEED), threading.Event()
    senders = [Sender(machine, name, finished) for name in AGENTS]
    steerers = [Steerer(machine, name, finished) for name in STEERED]
    for sender in (*senders, *steerers):
        sender.start()
    try:
        steps = itertools.cycle(chance.sample(STEPS, len(STEPS)))
        for crash in range(CRASHES):
            if crash % 2:
                daemon = start_daemon(machine, "never", 0)
                with pytest.raises(subprocess.TimeoutExpired):
                    daemon.wait(chance.uniform(0.3, 1.2))
                daemon.kill()
            else:
                daemon = start_daemon(machine, next(steps), chance.randint(1, 4))
            assert daemon.wait(60) == -signal.SIGKILL
    finally:
        finished.set()
        machine.swarm("daemon", "start")
        for sender in (*senders, *steerers):
            sender.join()

    for sender in senders:
        name, numbers = sender.name, range(1, sender.accepted + 1)
        machine.wait(name=name)
        texts = ["".join(f"{n}.{line + 1}\n" for line in range(LINES)) for n in numbers]
        turns = machine.json("turns", name)["turns"]
        assert sender.accepted > CRASHES // 10
        assert (machine.work / f"ran-{name}").read_text().split() == list(map(str, numbers))
        assert [turn["status"] for turn in turns] == [
            ("done", "failed")[n % 3 // 2] for n in numbers
        ]
        assert [turn["result"] for turn in turns] == texts
        assert machine.text(name) == "".join(texts)  # It checks that seq has no gap, too.
        machine.reaches(name, state="asleep")
    for steerer in steerers:
        name = steerer.name
        started = machine.events(name, "turn.started")
        ran = (machine.work / f"ran-{name}").read_text().split()
        assert ran == [event["turn"] for event in started] != sorted(ran, key=lambda t: int(t[1:]))
        assert len(set(ran)) == len(ran) == steerer.accepted
        assert machine.statuses(name) == ["done"] * steerer.accepted
        assert machine.events(name, "turn.moved")
        machine.reaches(name, state="asleep")
    assert any(turn["joined"] for name in STEERED for turn in machine.turns(name))
    assert machine.agent_processes() == []
    assert machine.call("daemon.info")["problems"] == []
    print(f"{CRASHES} crashes, {sum(sender.accepted for sender in senders)} prompts")


@pytest.mark.slow
def test_an_idle_engine_is_kept_for_a_prompt_that_the_daemon_died_before_sending(machine):
    machine.configure("[lifecycle]\norphan_grace = 600")
    machine.spawn("true")
    machine.wait()
    machine.kill_daemon()
    machine.configure("[lifecycle]\norphan_grace = 0")
    daemon = start_daemon(machine, "after turn.started", 1)
    sender = Sender(machine, "a", None)
    until(lambda: sender._call("agent.get")["state"] == "live")
    with contextlib.suppress(SwarmError), BlockingClient(machine.state, start=False) as client:
        client.call("agent.send", agent="a", prompt="echo ran")
    assert daemon.wait(60) == -signal.SIGKILL
    assert machine.wait("t2")["result"] == "ran\n"
