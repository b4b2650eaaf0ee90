"""The seam between Linux and macOS, and the rules that find a process without its marker."""

import errno
import os
import re
import resource
import time

import pytest

from tests.support.examples import examples
from tests.support.machine import CHECKOUT
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.system import open_files, processes
from trio_swarm.system.platforms import macos


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (
            r"sys\.platform|platform\.system\(",
            "system/platforms/__init__.py",
        ),
        (r"\.(environ|cmdline)\(\)", "system/inspection.py"),
    ],
)
def test_what_differs_between_systems_is_asked_in_one_file(pattern, home):
    package = CHECKOUT / "trio_swarm"
    asking = [path for path in package.rglob("*.py") if re.search(pattern, path.read_text())]
    assert asking == [package / home]


def test_the_examples_give_nc_only_options_that_apples_and_openbsds_agree_on():
    pages = ["README.md", "protocol.md", *(CHECKOUT / "docs").glob("*.md")]
    scripts = "".join(example for page in pages for example in examples(page, "sh"))
    commands = re.findall(r"\bnc (.*)", scripts)
    assert {option for it in commands for option in re.findall(r"-\w+", it)} == {"-U", "-w"}


def test_a_full_sync_that_fails_is_not_covered_up_by_a_plain_one(monkeypatch, tmp_path):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr("fcntl.fcntl", fail)
    with (tmp_path / "file").open("w") as file, pytest.raises(OSError, match="Input/output"):
        macos.sync(file.fileno())


def test_the_limit_on_open_files_rises_though_the_system_refuses_the_first_choice(monkeypatch):
    granted = []

    def set_limit(kind, limits):
        if limits[0] > 10240:
            raise ValueError("current limit exceeds maximum limit")
        granted.append(limits[0])

    monkeypatch.setattr(resource, "setrlimit", set_limit)
    monkeypatch.setattr(open_files, "_MOST", resource.RLIM_INFINITY)
    monkeypatch.setattr(open_files, "INHERITED_OPEN_FILES", 256)
    open_files.raise_open_files()
    assert granted == [10240]


def test_an_identity_that_0_1_0_stored_on_linux_is_recognised():
    with open("/proc/sys/kernel/random/boot_id") as boot, open("/proc/self/stat") as stat:
        stored = boot.read().strip(), os.getpid(), int(stat.read().rpartition(")")[2].split()[19])
    assert processes.is_running(processes.Identity(*stored))


@pytest.mark.parametrize(
    ("began", "alive", "leader_stays", "is_ours"),
    [
        pytest.param(0, 0, False, True, id="ours"),
        pytest.param(-60, -30, False, False, id="begun after ours had ended"),
        pytest.param(30, 60, False, False, id="older than ours, as in another PID namespace"),
        pytest.param(-60, 0, True, False, id="led by another process"),
    ],
)
async def test_a_session_is_swept_only_if_its_id_cannot_have_been_reused(
    machine, began, alive, leader_stays, is_ours
):
    now, script = time.time(), "sleep 300 & echo $! > member" + "; wait" * leader_stays
    leader = machine.start("sh", "-c", script, start_new_session=True)
    member = pid_in(machine.work / "member")
    if not leader_stays:
        until(lambda: leader.poll() is not None)
    session = processes.Session(leader.pid, now + began, time.time() + alive)
    assert await processes.sweep(str(machine.root), sessions=[session]) == []
    assert is_alive(member) != is_ours


def test_a_session_of_another_boot_is_none_of_ours():
    assert processes.session_led_by(processes.Identity("earlier", os.getpid(), 1), 0) is None


async def test_a_marked_process_does_not_make_the_session_that_it_is_in_an_agents(machine):
    script = 'TRIO_SWARM_OWNER="$0" sleep 300 & echo $! > marked; sleep 300 & echo $! > own; wait'
    terminal = machine.start("sh", "-c", script, machine.root, start_new_session=True)
    marked, own = pid_in(machine.work / "marked"), pid_in(machine.work / "own")
    until(lambda: processes.owner_of(marked) == str(machine.root))
    await processes.sweep(str(machine.root))
    assert [is_alive(pid) for pid in (marked, own, terminal.pid)] == [False, True, True]
