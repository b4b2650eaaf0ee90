import contextlib

import pytest

from tests.support.forker import Forker
from tests.support.namespaces import PlainUser
from tests.support.needs import lacks, need
from tests.support.repository import Repository
from tests.support.sandboxed import SandboxedMachine


@pytest.fixture(scope="session")
def plain_user(network):
    """The prefix that runs a command as that user, and the forker of their daemons."""
    need("bwrap")
    try:
        user = PlainUser(network) if network else lacks("a network namespace")
    except OSError:
        lacks("user namespaces")
    with contextlib.closing(user), contextlib.closing(Forker(user.enter)) as forker:
        yield user.enter, forker


@pytest.fixture
def machine(root, plain_user):
    machine = SandboxedMachine(root, *plain_user)
    yield machine
    machine.close()
    machine.assert_clean_log()


@pytest.fixture
def repository(machine):
    return Repository(machine)
