"""The macOS branch, run on Linux under the limits in `tests/support/macos/`.

The tests imported here run a second time, since this module's `machine` is such a Mac.
"""

# ruff: noqa: F401
import json
import os
import signal
import socket
import sys

import psutil
import pytest

from tests.agents.running import test_panes as panes
from tests.agents.test_spawning_and_stopping import (
    test_an_engine_that_dies_fails_its_turn_with_its_status_and_stderr,
    test_cancel_ends_only_the_running_turn_and_keeps_the_process,
    test_rm_refuses_a_working_agent_unless_forced_and_it_does_not_come_back,
    test_stopping_an_agent_spares_the_daemon_and_the_agents_that_it_started,
)
from tests.restore.test_headless import (
    test_a_copy_of_the_state_folder_leaves_the_originals_engines_alone,
    test_a_living_keeper_is_adopted_and_is_in_no_list,
    test_a_stale_pid_that_now_belongs_to_another_program_is_never_signalled,
    test_a_stop_that_was_recorded_is_finished_by_the_next_daemon,
    test_after_a_power_cut_the_turn_is_interrupted_the_queue_runs_and_the_idle_sleep,
    test_the_engine_of_a_damaged_record_can_still_be_ended,
    test_what_is_left_of_an_engine_whose_keeper_was_killed_is_ended,
)
from tests.support.macos import Mac
from tests.support.needs import need
from tests.support.repository import Repository
from tests.support.waiting import is_alive, pid_in, until
from tests.worktrees.test_setup_and_diff import (
    test_a_setup_is_ended_by_a_stop_a_timeout_or_the_next_daemon,
)

pytestmark = pytest.mark.slow
# Its parent ends at once, and its environment is hidden.
ABANDON = "(nohup sleep 778 >/dev/null 2>&1 & echo $! > {})"
NOT_LOGGED_IN = (
    "emit(type='assistant', error='authentication_failed', message={'content': []});"
    "done(is_error=True, result='Not logged in · Please run /login')"
)


@pytest.fixture
def machine(machine):
    machine.mac = Mac(machine)
    yield machine
    assert machine.mac.was_used()


def test_a_process_that_cannot_be_read_is_passed_over(machine):
    probe = f"import psutil; psutil.Process({os.getpid()}).environ()"
    assert "SystemError" in machine.start(sys.executable, "-c", probe).communicate()[1]
    machine.swarm("run", "-d", "-e", "shell", "-n", "a", "echo $$ > held; sleep 300")
    script = pid_in(machine.work / "held")
    assert machine.call("agent.memory", agents=["a"])["agents"][0]["bytes"]
    assert machine.swarm("stop", "a").stdout == "Stopped a.\n"
    assert not is_alive(script)
    machine.swarm("rm", "a")


@pytest.mark.parametrize("end", ["stop", "retirement with no daemon", "a killed keeper"])
def test_a_hidden_orphan_ends_with_its_engine_and_no_other_does(machine, end):
    machine.configure("lifecycle.orphan_grace = 0.2")
    machine.spawn(ABANDON.format("other"), name="b")
    machine.send("sleep 300", name="b")
    machine.run("sh", "-c", ABANDON.format("persons"), start_new_session=True)
    machine.spawn(ABANDON.format("orphan"))
    machine.wait()
    orphan, *others = (pid_in(machine.work / name) for name in ("orphan", "other", "persons"))
    keeper, engine = machine.keeper_pid(), machine.agent()["pid"]
    assert psutil.Process(orphan).ppid() != keeper
    if end == "stop":
        machine.swarm("stop", "a")
    else:
        machine.kill_daemon()
        if end == "a killed keeper":
            os.kill(keeper, signal.SIGKILL)
        until(lambda: not (is_alive(keeper) or is_alive(engine)))
        machine.reaches(state="asleep")
    assert not is_alive(orphan)
    assert all(map(is_alive, others))


def test_hidden_tools_in_sessions_of_their_own_are_ended_with_what_they_abandoned(machine):
    """The engine's end leaves such a tool with no parent."""
    tool = f"{ABANDON.format('orphan')}; echo $$ > tool; sleep 300"
    machine.spawn(f"setsid sh -c '{tool}' & sleep 300")
    left = [pid_in(machine.work / name) for name in ("orphan", "tool")]
    machine.swarm("stop", "a")
    assert not any(map(is_alive, left))


@pytest.mark.parametrize("end", ["stop", "closed by hand"])
def test_a_hidden_orphan_ends_with_its_pane(machine, end):
    need("tmux")
    machine.spawn(ABANDON.format("orphan") + "; sleep 0.3", terminal=True)
    machine.wait()
    orphan = pid_in(machine.work / "orphan")
    if end == "stop":
        machine.swarm("stop", "a")
    else:
        machine.tmux("kill-pane", "-t", machine.agent()["pane"])
    machine.reaches(state="stopped")
    assert not is_alive(orphan)


def test_panes_end_and_are_restored_as_on_linux(machine):
    need("tmux")
    machine.install("mine", panes.PROGRAM)
    machine.configure(panes.SETTINGS)
    panes.test_exit_leaves_a_shell_closing_a_pane_stops_and_a_killed_server_restores(machine)


def test_a_later_daemon_ends_what_a_pane_abandoned(machine):
    need("tmux")
    machine.spawn(ABANDON.format("orphan"), terminal=True)
    orphan, shell = pid_in(machine.work / "orphan"), machine.agent()["pid"]
    machine.kill_daemon()
    machine.reaches(state="live", pid=shell)
    machine.swarm("rm", "--force", "a")
    assert not is_alive(orphan)


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_stop_ends_what_a_real_engines_command_started(machine, model, engine):
    command = f"RUN: {ABANDON.format('orphan')}; sh -c 'echo $$ > tool; exec sleep 300'"
    machine.spawn(command, engine=model.install(engine).name, permissions="all")
    left = [pid_in(machine.work / name) for name in ("orphan", "tool")]
    machine.swarm("stop", "a")
    assert not any(map(is_alive, left))


def test_a_hidden_orphan_of_a_check_ends_with_it(machine, repo):
    repo.agent("echo new > a.txt")
    machine.swarm("merge", "a", "--check", ABANDON.format(machine.work / "orphan"))
    assert not is_alive(pid_in(machine.work / "orphan"))


def test_a_hidden_orphan_has_only_its_agents_rights(machine, puppet):
    need("nc")
    params = {"cwd": "/", "engine": "shell"}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "agent.spawn", "params": params})
    (machine.work / "request").write_text(request + "\n")
    path = machine.swarm("socket").stdout.strip()
    late = f"(until [ -e go ]; do sleep 0.05; done; nc -w 5 -U {path} < request > reply) &"
    puppet(f"os.system({late!r}); done()")
    machine.wait()
    (machine.work / "go").touch()
    reply = machine.work / "reply"
    assert "NOT_PERMITTED" in until(lambda: reply.exists() and reply.read_text())


def test_identities_are_those_of_0_1_0_and_do_not_move_with_the_boot_time(machine):
    machine.swarm("daemon", "start")
    script = """if True:
        import os, psutil, sys
        from trio_swarm.system import processes
        stored = processes.Identity("", os.getpid(), int(psutil.Process().create_time() * 100))
        print(processes.is_running(stored), flush=True)
        sys.stdin.read()
        print(int(psutil.Process().create_time() * 100) - stored.started > 90)
        print(processes.is_running(stored))
    """
    asking = machine.start(sys.executable, "-c", script, stdin=-1)
    assert asking.stdout.readline() == "True\n"
    machine.mac.move_boot_time(1)
    assert asking.communicate("") == ("True\nTrue\n", "")


def test_a_pane_is_not_taken_for_lost_when_the_boot_time_moves(machine):
    need("tmux")
    machine.spawn(terminal=True)
    pane = machine.reaches(state="live")["pane"]
    machine.spawn(name="b", terminal=True)  # It keeps the server running.
    machine.reaches("b", state="live")
    machine.mac.move_boot_time(-1)
    machine.tmux("kill-pane", "-t", pane)
    machine.reaches(state="stopped")  # With the server seemingly gone, it would be restored.


def test_a_request_is_carried_out_though_its_client_hung_up_before_it_was_accepted(machine):
    machine.spawn()
    params = {"agent": "a", "prompt": "echo heard"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "agent.send", "params": params}
    info = machine.call("daemon.info")
    os.kill(info["pid"], signal.SIGSTOP)
    with socket.socket(socket.AF_UNIX) as raw:
        raw.connect(info["socket"])
        raw.sendall(json.dumps(request).encode() + b"\n")
    os.kill(info["pid"], signal.SIGCONT)
    until(machine.turns, seconds=10)
    assert machine.wait()["result"] == "heard\n"


def test_a_client_that_hung_up_after_it_was_accepted_is_still_known(machine, puppet):
    params = {"agent": "b", "prompt": "done()"}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "agent.send", "params": params})
    puppet(name="b")
    info = machine.call("daemon.info")
    agent = puppet(
        "import socket\n"
        f"link = socket.socket(socket.AF_UNIX); link.connect({info['socket']!r})\n"
        "link.send(b'garbage\\n'); link.recv(1000)\n"
        f"os.kill({info['pid']}, signal.SIGSTOP); link.send({request!r}.encode()); link.close()\n"
        f"os.kill({info['pid']}, signal.SIGCONT); done()"
    )
    assert machine.wait()["status"] == "done"  # Only a process that still runs can be known.
    (turn,) = until(lambda: machine.turns("b"), seconds=10)
    assert turn["source"] == f"agent:{agent['id']}"


def test_a_file_system_without_full_sync_works(machine):
    machine.mac.refuse_full_sync()
    assert machine.swarm("run", "-e", "shell", "echo hi").stdout == "hi\n"


def findings(machine, name, **options):
    checks = machine.json("doctor", status=None, **options)["checks"]
    return [check for check in checks if check["name"] == name]


def test_a_closed_documents_folder_is_named_by_a_spawn_the_hold_and_doctor(machine):
    (project := machine.home / "Documents" / "shop").mkdir(parents=True)
    machine.spawn("true", cwd=str(project))
    machine.wait()
    machine.swarm("daemon", "stop", "--agents")
    assert findings(machine, "folder") == []
    machine.mac.close_documents()
    refused = machine.swarm("run", "-e", "shell", "true", cwd=project, status=1).stderr
    machine.send("echo later")
    hold = machine.reaches(state="held")["reason"]["detail"]
    (finding,) = findings(machine, "folder")
    for text in (refused, hold, finding["detail"]):
        assert f"{project} cannot be used" in text
        assert "launchd or SSH" in text
        assert "Full Disk Access" in text
    assert finding["status"] == "broken"
    machine.mac.open_documents()
    machine.swarm("daemon", "restart")
    assert machine.wait()["result"] == "later\n"


@pytest.mark.parametrize(("session", "is_named"), [("Background", True), ("Aqua", False)])
def test_a_keychain_out_of_reach_is_named_by_the_turn_the_hold_and_doctor(
    machine, puppet, session, is_named
):
    machine.mac.log_in(session)
    puppet(f"while not os.path.exists('go'): time.sleep(0.02)\n{NOT_LOGGED_IN}")
    machine.send("done()")
    (machine.work / "go").touch()
    error, hold = machine.wait("t1")["error"], machine.reaches(state="held")["reason"]
    for reason in (error, hold):
        assert reason["code"] == "CREDENTIAL_REQUIRED"
        assert reason["detail"].count("keychain") == is_named
    assert len(findings(machine, "keychain")) == is_named


def test_a_suspended_engine_in_a_plain_terminal_is_not_in_the_foreground(machine):
    need("tmux")
    machine.spawn(terminal=True)
    machine.reaches(state="live")
    machine.type("bash -c 'exec -a claude cat'")
    machine.reaches(engine="claude")
    machine.press("C-z")
    machine.reaches(engine="shell")
