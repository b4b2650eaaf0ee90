"""Pythons that were built without `os.pidfd_open`, as conda-forge's and uv's are."""

import os
import subprocess

import pytest
import trio
import trio.testing

from tests.support.machine import CHECKOUT
from tests.support.needs import lacks
from trio_swarm.system import processes

CONDA = CHECKOUT / ".conda" / "bin" / "python"
# What starts, finds and waits for processes: keepers, shell runners, panes and the daemon itself.
SUBSET = [
    "tests/keeper/test_keeper.py",
    "tests/engines/test_shell.py::test_folder_and_exported_variables_carry_over_even_through_stop",
    "tests/agents/running/test_panes.py::test_the_server_outlives_the_daemon_and_goes_with_the_last_pane",
    "tests/agents/running/test_panes.py::test_exit_leaves_a_shell_closing_a_pane_stops_and_a_killed_server_restores",
    "tests/end_to_end/test_daemon.py::test_an_idle_daemon_and_keeper_do_not_wake",
    "tests/upgrade/test_reinstall.py::test_what_the_daemon_imports_at_first_use_is_waited_for",
    "tests/system/test_other_pythons.py::test_an_exit_is_noticed_with_no_timer_and_no_pidfd_open",
]


async def test_an_exit_is_noticed_with_no_timer_and_no_pidfd_open(monkeypatch, mock_clock):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    child = await trio.lowlevel.open_process(["cat"], stdin=subprocess.PIPE)
    async with child.stdin, trio.open_nursery() as nursery:
        nursery.start_soon(processes.wait_for_exit, processes.identify(child.pid))
        await trio.testing.wait_all_tasks_blocked()
        assert len(nursery.child_tasks) == 1
        assert trio.lowlevel.current_statistics().seconds_to_next_deadline == float("inf")
        await child.stdin.aclose()
    await child.wait()


@pytest.mark.slow
def test_agents_and_terminals_work_on_conda_forges_python():
    if not CONDA.exists():
        lacks("conda-forge's Python (contrib/install-conda-python)")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [CONDA, "-m", "pytest", "--quiet", "--exitfirst", "-p", "no:cacheprovider", *SUBSET]
    ran = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
