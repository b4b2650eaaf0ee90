import pytest

from tests.support.repository import Repository


@pytest.fixture
def repo(machine):
    return Repository(machine)
