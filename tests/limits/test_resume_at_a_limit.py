"""`resume` overrides a usage limit, on a real daemon."""

import pytest

pytestmark = pytest.mark.slow

SLOW_TO_EXIT = """\
signal.signal(signal.SIGTERM, signal.SIG_IGN)
done(is_error=True, api_error_status=429, result="Out of quota")
time.sleep(1.5)
"""


def test_it_does_so_while_the_limited_engine_is_still_exiting(machine, puppet):
    puppet(SLOW_TO_EXIT)
    machine.reaches(state="held")
    machine.call("agent.cancel", agent="a")
    machine.send("done(result='on')")
    machine.call("agent.resume", agent="a")
    assert machine.wait()["result"] == "on"
