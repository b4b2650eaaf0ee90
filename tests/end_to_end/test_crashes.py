"""Kill the daemon again and again while several agents work, then audit every prompt.

CRASHES and CRASH_SEED set the length and the seed. The seed fixes the steps and the delays; how
they fall against the agents' work is up to the scheduler.
"""

import itertools
import os
import random
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.machine import CHECKOUT
from tests.support.mortal_daemon import STEPS
from tests.support.waiting import until
from trio_swarm.client import BlockingClient, SwarmError

CRASHES = int(os.environ.get("CRASHES", 2 * len(STEPS)))
SEED = int(os.environ.get("CRASH_SEED", 1))
AGENTS = ("a", "b", "c", "d")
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
                assert error.code in ("DAEMON_NOT_RUNNING", "CONNECTION_LOST"), error
                threading.Event().wait(0.02)
        raise AssertionError("no daemon came back")


def start_daemon(machine, step, count):
    command = (sys.executable, "-m", "tests.support.mortal_daemon", step, count)
    return machine.start(*command, cwd=CHECKOUT, stdout=None, stderr=subprocess.DEVNULL)


@pytest.mark.slow
@pytest.mark.timeout(120 + 10 * CRASHES)
def test_no_prompt_is_lost_or_run_twice_and_no_text_is_lost_or_repeated(machine):
    machine.configure("[lifecycle]\nidle_linger = 0\norphan_grace = 0.3")
    for name in AGENTS:
        machine.spawn(name=name)
    machine.kill_daemon()
    chance, finished = random.Random(SEED), threading.Event()
    senders = [Sender(machine, name, finished) for name in AGENTS]
    for sender in senders:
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
        for sender in senders:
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
    assert machine.agent_processes() == []
    assert machine.call("daemon.info")["problems"] == []
    print(f"{CRASHES} crashes, {sum(sender.accepted for sender in senders)} prompts")
