import psutil

from tests.support.waiting import until
from trio_swarm.system.census import Census


def test_a_process_is_found_though_its_pid_was_anothers_at_the_last_census(machine, monkeypatch):
    sleeper = machine.start("sleep", "60", env={"TRIO_SWARM_OWNER": str(machine.root)})
    until(lambda: sleeper.pid in Census().family(str(machine.root), ()))
    started = psutil.Process._get_ident
    monkeypatch.setattr(psutil.Process, "_get_ident", lambda it: (*started(it), "a later one"))
    assert sleeper.pid in Census().family(str(machine.root), ())
