"""The work of ending a queue grows in step with its length."""

import sys

from tests.agents.storage.test_log import Writer
from trio_swarm.agents.core import states, turns
from trio_swarm.agents.core.queue import Prompt


def steps_of(function):
    """How many lines of Python it runs, which unlike a time is the same on every machine."""
    count = 0

    def trace(frame, event, arg):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(None)
    return count


def cost_of_stopping(folder, length):
    folder.mkdir()
    writer = Writer(folder)
    writer.commit(lambda change: [turns.queue(change, Prompt("true")) for _ in range(length)])
    writer.store.checkpoint(writer.spec, writer.ledger)
    stopping = steps_of(lambda: writer.commit(lambda change: states.on(change, states.Stopped())))
    assert writer.ledger.queue == ()
    return stopping, steps_of(writer.load)


def test_stopping_a_long_queue_and_replaying_that_are_linear(tmp_path):
    short, long = cost_of_stopping(tmp_path / "a", 200), cost_of_stopping(tmp_path / "b", 800)
    assert long[0] < 4.5 * short[0] and long[1] < 4.5 * short[1]
