import pytest

from tests.support.pool import Pool


@pytest.fixture
def unserved(machine):
    pool = Pool(machine, "silent_after = 4")
    yield pool
    pool.close()


@pytest.fixture
def pool(unserved):
    unserved.start_server()
    return unserved
