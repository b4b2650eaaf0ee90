import pytest

from tests.upgrade.release import Installation, build_wheel


@pytest.fixture(scope="session")
def released_wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("release"))


@pytest.fixture
def installation(machine, released_wheel):
    """The machine begins with release 0.1.0."""
    installed = Installation(machine, released_wheel)
    assert machine.call("daemon.info")["version"] == "0.1.0"
    return installed
