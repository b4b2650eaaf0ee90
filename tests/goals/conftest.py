import pytest

from tests.support.worker import Worker


@pytest.fixture
def worker(machine):
    return Worker(machine)


@pytest.fixture
def ended(machine):
    """Wait for an agent's goal to end, and return that."""
    return lambda name="a": machine.call("goal.wait", agent=name, timeout=90)["goal"]
