import contextlib
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
import pytest_trio
import trio
from hypothesis import settings

from tests.support import puppet as puppets
from tests.support import sampling
from tests.support.forker import Forker
from tests.support.machine import Machine
from tests.support.model import Model
from tests.support.namespaces import Namespace, system_program
from tests.support.repository import Repository
from tests.support.simulation import Simulation
from tests.support.small_disk import SmallDisk
from trio_swarm.system import clock

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's `&` and nohup have these ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if sampling.is_left_out(item)])
    items[:] = [item for item in items if not sampling.is_left_out(item)]
    for item in items:
        if "model" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def network():
    """The prefix that leaves a command only loopback. Without one, no real engine is run."""
    try:
        namespace = Namespace() if system_program("nsenter") else None
    except OSError:
        namespace = None
    yield namespace.enter if namespace else []
    if namespace:
        namespace.close()


@pytest.fixture(scope="session")
def forker(network):
    """It needs Linux, as the network does."""
    with contextlib.closing(Forker(network)) as forker:
        yield forker if network else None


@pytest.fixture
def root():
    """Shorter than `tmp_path`, so that sockets fit inside."""
    folder = Path(tempfile.mkdtemp(prefix="swarm-", dir="/tmp")).resolve()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def machine(root, network, forker):
    machine = Machine(root, network, forker)
    yield machine
    machine.close()
    machine.assert_clean_log()


@pytest.fixture
def repo(machine):
    return Repository(machine)


@pytest.fixture
def disk(root):
    machine = SmallDisk(root)
    yield machine
    machine.close()
    machine.namespace.close()


@pytest.fixture
def model(machine):
    return Model(machine)


@pytest.fixture
def puppet(machine):
    """Spawn an agent whose engine runs its prompts as Python."""
    puppets.install(machine)
    return lambda prompt=None, **params: machine.spawn(prompt, engine="claude", **params)


@pytest_trio.trio_fixture
async def sim(root, mock_clock, nursery, monkeypatch):
    assert trio.lowlevel.current_clock() is mock_clock, "the test must name mock_clock itself"

    async def without_a_thread(function, *args):  # MockClock cannot wait for one.
        await trio.lowlevel.checkpoint()
        return function(*args)

    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(root))  # Or secrets would go to the real one.
    simulation = Simulation(root, mock_clock, nursery)
    monkeypatch.setattr(clock, "now", simulation.now)
    return simulation
