import os

import psutil
import pytest

from tests.support.needs import lacks


def traits(daemon):
    return {
        "environment": daemon.environ(),
        "folder": daemon.cwd(),
        "network": os.readlink(f"/proc/{daemon.pid}/ns/net"),
        "stdio": [os.readlink(f"/proc/{daemon.pid}/fd/{number}") for number in range(3)],
        "descriptors": daemon.num_fds(),
        "open files": daemon.rlimit(psutil.RLIMIT_NOFILE),
    }


@pytest.mark.slow
def test_a_forked_daemon_is_like_one_that_swarm_starts(machine):
    if not machine.forker:
        lacks("a network namespace (unshare, nsenter and ip)")
    with machine.client() as client:
        forked = psutil.Process(client.call("daemon.info")["pid"])
        assert forked.cmdline()[-1].endswith("forker.py")
        of_forked = traits(forked)
    machine.swarm("daemon", "restart")
    with machine.client() as client:
        started = psutil.Process(client.call("daemon.info")["pid"])
        assert "trio_swarm.daemon" in started.cmdline()
        assert traits(started) == of_forked
