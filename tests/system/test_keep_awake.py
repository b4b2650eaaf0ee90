"""Holding off idle sleep: its timers on a mock clock, and its programs against a real logind."""

import os

import psutil
import pytest
import trio

from tests.support.macos import Mac
from tests.support.namespaces import system_program
from tests.support.needs import lacks, need
from tests.support.repository import Repository
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.frontends.cli import upgrading
from trio_swarm.system import keep_awake
from trio_swarm.system.keep_awake import DELAY_SECONDS, LINGER_SECONDS, RETRY_SECONDS, KeepAwake

WAIT = "until [ -e {} ]; do sleep 0.05; done"
_LOGIND = "/lib/systemd/systemd-logind"
_BUS = """<busconfig><type>system</type><listen>{address}</listen><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""


class Inhibitor:
    """In place of the system's program."""

    def __init__(self):
        self.starts, self.is_running, self.refuses = 0, False, False

    async def __call__(self, command, *, for_ever):
        self.starts += 1
        if self.refuses:
            raise keep_awake.RefusedError("Access denied.")
        self.is_running = True
        try:
            await trio.sleep_forever()
        finally:
            self.is_running = False


@pytest.fixture
def inhibitor(monkeypatch):
    monkeypatch.setattr(keep_awake, "_installed", lambda: [["inhibitor"]])
    monkeypatch.setattr(keep_awake, "inhibit", inhibitor := Inhibitor())
    return inhibitor


async def has_no_timer():
    await trio.testing.wait_all_tasks_blocked()
    return trio.lowlevel.current_statistics().seconds_to_next_deadline == float("inf")


async def test_one_hold_spans_work_that_overlaps_or_follows_closely(
    inhibitor, autojump_clock, nursery
):
    nursery.start_soon((awake := KeepAwake()).run)
    assert await has_no_timer()
    with awake.held():
        awake.set_hold("turn", True)
        await trio.sleep(DELAY_SECONDS + 0.1)
        assert inhibitor.is_running
    await trio.sleep(3600)
    awake.set_hold("turn", False)
    await trio.sleep(LINGER_SECONDS - 0.1)
    with awake.held():
        await trio.sleep(3600)
        assert inhibitor.is_running
        assert await has_no_timer()
    await trio.sleep(LINGER_SECONDS + 0.1)
    assert (inhibitor.starts, inhibitor.is_running) == (1, False)
    assert await has_no_timer()


@pytest.mark.parametrize(("seconds", "is_enabled"), [(DELAY_SECONDS / 2, True), (3600, False)])
async def test_brief_work_or_the_setting_starts_no_program(
    inhibitor, autojump_clock, nursery, seconds, is_enabled
):
    nursery.start_soon((awake := KeepAwake(lambda: is_enabled)).run)
    with awake.held():
        await trio.sleep(seconds)
    await trio.sleep(DELAY_SECONDS)
    assert inhibitor.starts == 0
    assert await has_no_timer()


async def test_a_refusal_is_logged_once_and_tried_again_only_during_work(
    inhibitor, autojump_clock, nursery, caplog
):
    caplog.set_level("INFO")
    inhibitor.refuses = True
    nursery.start_soon((awake := KeepAwake()).run)
    with awake.held():
        await trio.sleep(2.5 * RETRY_SECONDS)
    await trio.sleep(LINGER_SECONDS + 0.1)
    assert (inhibitor.starts, len(caplog.records)) == (3, 1)
    assert await has_no_timer()


@pytest.fixture
def with_systemd_inhibit(machine):
    """The real program, on a bus of this machine's own where as yet nothing listens."""
    need("systemd-inhibit")
    (machine.bin / "systemd-inhibit").symlink_to(system_program("systemd-inhibit"))
    machine.env["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={machine.root}/bus"


@pytest.fixture
def locks(machine, with_systemd_inhibit):
    """Run a real logind, apart from the system's. Returns a function that lists its locks."""
    need("dbus-daemon")
    if not os.path.exists(_LOGIND):
        lacks("systemd-logind")
    (settings := machine.root / "bus.conf").write_text(
        _BUS.format(address=machine.env["DBUS_SYSTEM_BUS_ADDRESS"])
    )
    bus = machine.start(system_program("dbus-daemon"), "--config-file", settings, "--print-address")
    bus.stdout.readline()
    hide = (
        f"for it in /run /var/lib/systemd; do {system_program('mount')} -t tmpfs none $it || exit"
    )
    script = f"{hide}; done; mkdir /run/systemd; exec {_LOGIND}"
    logind = machine.start(system_program("unshare"), "--mount", "sh", "-c", script)

    def listing():
        return machine.run("systemd-inhibit", "--list", "--no-legend", status=None)

    until(lambda: logind.poll() is not None or listing().returncode == 0)
    if logind.poll() is not None:
        lacks(f"a mount namespace in which logind runs: {logind.stderr.read()}")
    return lambda: [line.split() for line in listing().stdout.splitlines() if "trio-swarm" in line]


def holders(machine):
    return psutil.Process(machine.daemon_pid()).children(recursive=True)


@pytest.mark.slow
def test_logind_has_a_lock_while_a_turn_runs_but_not_while_it_waits_for_a_person(
    machine, locks, puppet
):
    wait = "while not os.path.exists({!r}): time.sleep(0.05)\n"
    puppet(wait.format("ask") + "ask('r', 'ls'); hear()\n" + wait.format("end") + "done()")
    (lock,) = until(locks)
    assert "idle Agents are working block" in " ".join(lock)
    upgrading._wait_for_children(psutil.Process(machine.daemon_pid()))  # It delays no upgrade.
    first = holders(machine)
    (machine.work / "ask").touch()
    until(lambda: not locks())
    assert machine.agent()["phase"] == "blocked"
    until(lambda: not any(is_alive(process.pid) for process in first))
    machine.swarm("approve", "a")
    until(locks)

    second = holders(machine)
    machine.kill_daemon()
    until(lambda: not locks() and not any(is_alive(process.pid) for process in second))
    machine.swarm("daemon", "start")
    until(locks)  # The next daemon takes it up again for the turn that it adopts.
    assert machine.call("daemon.check")["keep_awake"] is None


@pytest.mark.slow
def test_with_no_logind_work_goes_on_and_doctor_says_why(machine, with_systemd_inhibit):
    machine.spawn(WAIT.format("go"))
    until(lambda: "idle sleep is not held off" in (machine.state / "daemon.log").read_text())
    assert holders(machine) == []
    (machine.work / "go").touch()
    assert machine.wait()["status"] == "done"
    (finding,) = (it for it in machine.json("doctor")["checks"] if it["name"] == "sleep")
    assert (finding["status"], finding["cure"][:34]) == (
        "absent",
        "systemd-inhibit: Failed to connect",
    )


@pytest.mark.slow
def test_on_macos_caffeinate_runs_for_the_length_of_a_check(machine):
    Mac(machine)
    held = machine.work / "held"
    machine.install(
        "caffeinate", f'#!/bin/sh\n[ "$1" = -i ] && shift && echo $$ > {held}; exec "$@"'
    )
    repo = Repository(machine)
    repo.agent("echo new > a.txt")
    until(lambda: not holders(machine))
    held.unlink(missing_ok=True)
    merge = machine.start("swarm", "merge", "a", "--check", WAIT.format(machine.work / "go"))
    caffeinate = pid_in(held)
    assert is_alive(caffeinate)
    (machine.work / "go").touch()
    assert merge.wait() == 0
    until(lambda: not is_alive(caffeinate))
