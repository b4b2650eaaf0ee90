"""The daemon as a process: starting, stopping, its socket and its log."""

import contextlib
import errno
import os
import signal
import stat
import sys

import psutil
import pytest

from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.client import SwarmError
from trio_swarm.system import daemonize, scopes, sockets
from trio_swarm.system.places import Places

HOLD = "echo before; echo $$ > held; until [ -e go ]; do sleep 0.02; done; echo after"


@pytest.mark.slow
def test_twenty_clients_at_once_start_one_daemon(machine):
    clients = [machine.start("swarm", "daemon", "start") for _ in range(20)]
    said = {client.communicate() for client in clients}
    assert said == {(f"The daemon is running, pid {machine.daemon_pid()}.\n", "")}
    assert len(machine.processes()) == 1


def test_a_second_daemon_touches_nothing(machine):
    pid, path = machine.daemon_pid(), machine.swarm("socket").stdout.strip()
    before = os.stat(path).st_ino
    assert "already running" in machine.swarm("daemon", "run", status=1).stderr
    assert (machine.daemon_pid(), os.stat(path).st_ino) == (pid, before)


def test_status_and_stop_never_start_it(machine):
    assert "not running" in machine.swarm("daemon", "status", status=1).stderr
    assert "not running" in machine.swarm("daemon", "stop").stdout
    assert machine.processes() == []
    pid = machine.daemon_pid()
    assert f"pid {pid}" in machine.swarm("daemon", "status").stdout
    machine.swarm("daemon", "stop")
    until(lambda: not is_alive(pid))


@pytest.mark.parametrize("end", ["crash", "restart"])
@pytest.mark.slow
def test_followers_carry_on_through_a_crash_or_a_restart(machine, end):
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD)
    assert run.stdout.readline() == "before\n"
    wait, logs = machine.start("swarm", "wait", "a"), machine.start("swarm", "logs", "-f", "a")
    assert logs.stdout.readline().startswith("> echo")
    machine.kill_daemon() if end == "crash" else machine.swarm("daemon", "restart")
    (machine.work / "go").touch()
    assert (run.communicate()[0], run.returncode) == ("after\n", 0)
    assert (wait.communicate()[0], wait.returncode) == ("before\nafter\n", 0)
    assert [logs.stdout.readline() for _ in range(2)] == ["before\n", "after\n"]


@pytest.mark.parametrize("end", ["verb", "SIGTERM"])
def test_followers_do_not_undo_a_deliberate_stop(machine, end):
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD)
    assert run.stdout.readline() == "before\n"
    machine.swarm("daemon", "stop") if end == "verb" else machine.kill_daemon(signal.SIGTERM)
    assert "The daemon was stopped. `swarm wait a`" in run.communicate()[1]
    assert run.returncode == 1
    assert "not running" in machine.swarm("daemon", "status", status=1).stderr
    assert is_alive(pid_in(machine.work / "held"))


def test_a_closed_terminal_ends_neither_the_daemon_nor_the_turn(machine):
    run = machine.start("swarm", "run", "-e", "shell", "-n", "a", HOLD, start_new_session=True)
    run.stdout.readline()
    daemon = machine.daemon_pid()
    os.killpg(run.pid, signal.SIGHUP)
    run.wait()
    (machine.work / "go").touch()
    assert (machine.wait()["status"], machine.daemon_pid()) == ("done", daemon)


@pytest.mark.slow
def test_an_idle_daemon_and_keeper_do_not_wake(machine):
    machine.spawn("true")
    machine.wait()
    processes = machine.processes()

    def is_still_for_a_while():
        before = [process.num_ctx_switches() for process in processes]
        psutil.wait_procs(processes, timeout=1.5)
        return before == [process.num_ctx_switches() for process in processes]

    until(is_still_for_a_while, seconds=8)


def test_without_a_home_the_xdg_folders_are_used_and_engines_reach_the_same_daemon(machine):
    (machine.home / "conf" / "trio-swarm").mkdir(parents=True)
    (machine.home / "conf/trio-swarm/config.toml").write_text('[defaults]\nengine = "shell"')
    machine.env |= {"TRIO_SWARM_HOME": None, "XDG_CONFIG_HOME": str(machine.home / "conf")}
    ran = machine.swarm("run", "-n", "a", 'HOME=/nowhere swarm show --json "$TRIO_SWARM_AGENT"')
    assert '"name": "a"' in ran.stdout
    assert len(list((machine.home / ".local/state/trio-swarm/agents").iterdir())) == 1


def test_a_state_folder_too_deep_for_a_socket_works(machine):
    machine.state = machine.root / ("deep " * 30)
    machine.env["TRIO_SWARM_HOME"] = str(machine.state)
    assert machine.swarm("run", "-e", "shell", "-n", "n" * 64, "echo hi").stdout == "hi\n"
    folder = os.path.dirname(machine.swarm("socket").stdout.strip())
    assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
    machine.swarm("daemon", "stop", "--agents")
    os.rmdir(folder)


def test_a_file_system_that_refuses_sockets_sends_everyone_to_tmp(root, monkeypatch):
    places, listen = Places.find(root), sockets.listen

    def refuse_here(path):
        if path.startswith(f"{root}/"):
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return listen(path)

    monkeypatch.setattr(sockets, "listen", refuse_here)
    with sockets.listen_for_clients(places):
        assert stat.S_ISSOCK(os.stat(Places.find(root).socket).st_mode)
    os.unlink(places.socket)
    os.rmdir(places.sockets)


def test_a_socket_folder_that_is_a_link_is_refused(machine):
    machine.state.mkdir()
    (machine.state / "run").symlink_to(machine.work)
    assert "not a folder of yours" in machine.swarm("ls", status=1).stderr


def test_a_state_folder_that_cannot_be_made_is_named(machine):
    (machine.work / "file").touch()
    refused = machine.swarm("ls", status=1, env={"TRIO_SWARM_HOME": f"{machine.work}/file/state"})
    assert f"{machine.work}/file/state" in refused.stderr


def test_the_log_is_bounded(machine):
    script = (
        "import logging; from trio_swarm.system import daemonize\n"
        "daemonize.open_log('log', to_stderr_too=False)\n"
        "for _ in range(500): logging.info('x' * 10000)"
    )
    machine.run(sys.executable, "-c", script)
    sizes = [path.stat().st_size for path in machine.work.iterdir()]
    assert len(sizes) == 2
    assert max(sizes) <= daemonize.LOG_BYTES


@pytest.mark.parametrize(
    ("cgroup", "status", "is_scoped"),
    [
        (f"/user.slice/user@{os.geteuid()}.service/app.slice/trio-swarm.service", 0, True),
        (f"/user.slice/user@{os.geteuid()}.service/app.slice/trio-swarm.service", 1, False),
        ("/user.slice/session-3.scope", 0, False),
    ],
)
def test_under_a_user_manager_programs_get_a_scope_of_their_own(
    machine, monkeypatch, cgroup, status, is_scoped
):
    machine.install("systemd-run", f"#!/bin/sh\nexit {status}\n")
    (machine.work / "cgroup").write_text(f"0::{cgroup}\n")
    monkeypatch.setenv("PATH", str(machine.bin))
    monkeypatch.setattr(scopes, "_CGROUP", machine.work / "cgroup")
    monkeypatch.setattr(scopes, "_LINGERING", machine.work)
    assert ("--scope" in scopes.own_scope.__wrapped__()) == is_scoped


@pytest.mark.slow
def test_with_few_descriptors_it_refuses_clearly_and_what_it_accepted_goes_on(machine):
    machine.configure("limits.max_working = 100")
    machine.run("sh", "-c", "ulimit -n 56; swarm daemon start")
    daemon, accepted = machine.daemon_pid(), []
    for name in map(str, range(56)):
        words = ("run", "-d", "-e", "shell", "-n", name, "until [ -e go ]; do sleep 0.2; done")
        if (ran := machine.swarm(*words, status=None)).returncode:
            break
        accepted.append(name)
    assert "too many open files" in ran.stderr
    with contextlib.ExitStack() as crowd, pytest.raises(SwarmError, match="ulimit -n"):
        for _ in range(56):
            crowd.enter_context(machine.client()).call("daemon.ping")
    (machine.work / "go").touch()
    machine.swarm("wait", *accepted[:3])
    machine.swarm("stop", *accepted[:3])
    machine.swarm("wait", *accepted[3:])
    assert machine.daemon_pid() == daemon


def test_the_daemon_loads_tls_only_once_trio_needs_it(machine):
    code = (
        "import sys, trio_swarm.daemon, trio, trio.testing\n"
        "print({'ssl', '_ssl', 'zoneinfo'} & sys.modules.keys())\n"
        "import ssl\n"
        "pipe, context = trio.testing.memory_stream_pair()[0], ssl.create_default_context()\n"
        "stream = trio.SSLStream(pipe, context, server_hostname='a')\n"
        "print(stream.context.protocol.name)"
    )
    assert machine.run(sys.executable, "-c", code).stdout.split() == [
        "set()",
        "PROTOCOL_TLS_CLIENT",
    ]
