import pytest

from tests.frontends.cli.test_service import Manager
from tests.support.waiting import is_alive, until


@pytest.mark.slow
def test_a_service_keeps_a_worker_running_with_its_flags(pool):
    machine = pool.add_worker("one")
    manager, flags = Manager(machine, "systemctl"), ("--permissions", "all", "--name", "served")
    machine.swarm("service", "install", "--worker", "--repository", pool.url, *flags)
    (unit,) = machine.home.rglob("trio-swarm-pool*.service")
    assert "Restart=on-failure" in unit.read_text()
    assert "pushed on served" in pool.swarm("run", "-e", "shell", "touch new").stdout
    worker, daemon = int(manager.lines("pid")[0]), machine.daemon_pid()
    machine.swarm("service", "uninstall", "--worker")
    until(lambda: not is_alive(worker))
    assert (unit.exists(), machine.daemon_pid()) == (False, daemon)
