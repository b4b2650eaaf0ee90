"""What a new daemon makes of the agents that the last one left."""

import json
import os
import random
import shutil
import signal

import psutil
import pytest

from tests.support.damage import make_unreadable
from tests.support.machine import Machine
from tests.support.needs import lacks
from tests.support.waiting import is_alive, pid_in, until

pytestmark = pytest.mark.slow

HOLD = "echo before; echo x >> ran; echo $$ > held; until [ -e go ]; do sleep 0.02; done"


def restore_summary(machine):
    return until(lambda: (found := machine.call("daemon.info")["restore"])["done"] and found)


def start_without_restore(machine):
    daemon = machine.start("swarm", "daemon", "run", "--no-restore")
    assert "listening" in daemon.stderr.readline()
    return restore_summary(machine)


def test_a_living_keeper_is_adopted_and_is_in_no_list(machine):
    machine.spawn(HOLD)
    pid_in(machine.work / "held")
    pid = machine.agent()["pid"]
    machine.kill_daemon()
    assert restore_summary(machine) == {"done": True, "restored": [], "skipped": [], "failed": []}
    machine.reaches(state="live", phase="working", pid=pid)


def test_a_turn_that_failed_while_the_daemon_was_down_gets_its_real_outcome(machine):
    machine.spawn(f"{HOLD}; echo after; exit 9")
    script = pid_in(machine.work / "held")
    machine.kill_daemon()
    (machine.work / "go").touch()
    until(lambda: not is_alive(script))
    turn = machine.json("wait", "a", status=1)
    assert turn["error"]["detail"] == "The script exited with status 9."
    assert machine.text() == "before\nafter\n"


def test_wait_reports_a_turn_whose_end_is_recorded_by_the_daemon_that_it_starts(machine):
    machine.spawn("false")
    machine.wait()
    machine.send(HOLD)
    machine.send("true")
    pid_in(machine.work / "held")
    machine.cut_power()
    said = machine.swarm("wait", "a", status=4).stderr
    assert [line[:9] for line in said.splitlines() if line[0] == "a"] == ["a: t2 int", "a: t3 don"]


@pytest.mark.parametrize("words", [("rm", "--force", "a"), ("daemon", "stop", "--agents")])
def test_the_engine_of_a_damaged_record_can_still_be_ended(machine, words):
    machine.spawn(HOLD)
    pid_in(machine.work / "held")
    folder = machine.folder()
    machine.kill_daemon()
    make_unreadable(folder)
    machine.swarm(*words)
    assert (machine.agent_processes(), folder.exists()) == ([], words[0] != "rm")


def test_a_dead_keepers_spool_and_exit_record_are_read_first(machine):
    machine.configure("[lifecycle]\norphan_grace = 600")
    machine.spawn(f"{HOLD}; echo after")
    pid_in(machine.work / "held")
    spool = machine.folder() / "keeper" / "spool-0"
    machine.kill_daemon()
    (machine.work / "go").touch()
    until(lambda: b'"done"' in spool.read_bytes())
    machine.cut_power()
    assert machine.wait()["result"] == "before\nafter\n"
    machine.reaches(state="asleep", phase="done")


def test_after_a_power_cut_the_turn_is_interrupted_the_queue_runs_and_the_idle_sleep(machine):
    busy, idle = machine.spawn(HOLD), machine.spawn("true", name="idle")
    machine.send("echo queued")
    pid_in(machine.work / "held")
    machine.wait(name="idle")
    machine.cut_power()
    assert machine.wait()["result"] == "queued\n"
    assert machine.statuses() == ["interrupted", "done"]
    assert (machine.work / "ran").read_text() == "x\n"
    assert machine.agent("idle")["state"] == "asleep"
    assert sorted(restore_summary(machine)["restored"]) == [busy["id"], idle["id"]]


@pytest.mark.parametrize("seed", range(4))
def test_a_shutdown_in_any_order_restores_as_a_power_cut_does(machine, seed):
    machine.spawn(HOLD)
    machine.send("echo queued >> second")
    script = pid_in(machine.work / "held")
    order = [script, machine.agent()["pid"], machine.keeper_pid()]
    random.Random(seed).shuffle(order)
    order.insert(seed, machine.daemon_pid())
    for pid in filter(is_alive, order):
        os.kill(pid, signal.SIGTERM)
        until(lambda pid=pid: not is_alive(pid))
    until(lambda: machine.processes() == [])
    assert not (machine.work / "second").exists()
    machine.wait()
    assert machine.statuses() == ["interrupted", "done"]


def test_what_is_left_of_an_engine_whose_keeper_was_killed_is_ended(machine):
    machine.spawn(f"setsid sleep 300 >/dev/null 2>&1 & echo $! > tool; {HOLD}")
    left = [pid_in(machine.work / name) for name in ("tool", "held")]
    keeper = machine.keeper_pid()
    machine.kill_daemon()
    os.kill(keeper, signal.SIGKILL)
    assert machine.wait()["status"] == "interrupted"
    assert not any(map(is_alive, left))


def test_a_stale_pid_that_now_belongs_to_another_program_is_never_signalled(machine):
    """Each PID namespace is a boot: pids start again from 1, and nothing survives it."""
    reboot = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "bash", "-c"]
    reboot[0] = shutil.which("unshare", path="/usr/bin:/bin") or lacks("unshare")
    if machine.run(*reboot, "true", status=None).returncode:
        lacks("PID namespaces")
    first = """
        swarm run -d -e shell -n a 'touch held; sleep 300' || exit
        until [ -e held ]; do sleep 0.02; done; swarm show --json a
    """
    stale = json.loads(machine.run(*reboot, first).stdout.splitlines()[-1])["pid"]
    second = f"""
        for _ in $(seq 200); do [ -e /proc/{stale} ] && break; sleep 300 >/dev/null 2>&1 & done
        swarm wait a; echo "exit $?"; swarm stop a; cat /proc/{stale}/comm
    """
    assert machine.run(*reboot, second).stdout == "exit 4\nStopped a.\nsleep\n"


def test_a_copy_of_the_state_folder_leaves_the_originals_engines_alone(machine):
    machine.spawn(HOLD)
    pid_in(machine.work / "held")
    (machine.root / "copy").mkdir()
    copy = Machine(machine.root / "copy", machine.enter)
    shutil.copytree(machine.state / "agents", copy.state / "agents")
    try:
        assert copy.wait()["status"] == "interrupted"
    finally:
        copy.close()
    (machine.work / "go").touch()
    assert machine.wait()["status"] == "done"


def test_an_old_clean_stop_does_not_hide_a_later_crash(machine):
    machine.spawn("true")
    machine.wait()
    machine.swarm("stop", "a")
    machine.swarm("daemon", "restart")
    machine.swarm("resume", "a")
    machine.send(HOLD)
    pid_in(machine.work / "held")
    machine.cut_power()
    machine.reaches(state="asleep", phase="interrupted")


def test_a_stop_that_was_recorded_is_finished_by_the_next_daemon(machine, puppet):
    puppet("signal.signal(15, lambda *_: open('asked', 'w').write('1')); say('x'); time.sleep(300)")
    until(machine.text)
    machine.start("swarm", "stop", "a")
    pid_in(machine.work / "asked")
    machine.kill_daemon()
    machine.reaches(state="stopped", phase="cancelled")
    assert machine.agent_processes() == []


def test_with_no_restore_survivors_are_adopted_and_the_rest_are_detached(machine):
    gone = machine.spawn(HOLD)
    machine.send("echo queued")
    machine.spawn("sleep 300", name="survivor")
    pid_in(machine.work / "held")
    keeper = machine.keeper_pid()
    pid = machine.reaches("survivor", phase="working")["pid"]
    machine.kill_daemon()
    os.kill(keeper, signal.SIGKILL)

    assert [entry["agent"] for entry in start_without_restore(machine)["skipped"]] == [gone["id"]]
    machine.reaches("survivor", state="live", pid=pid)
    detached = machine.reaches(state="detached")
    assert machine.call("agent.stop", agent="a") == detached
    assert machine.statuses() == ["interrupted", "queued"]
    machine.ask("echo woken")
    assert machine.statuses() == ["interrupted", "done", "done"]


def test_daemon_stop_with_agents_ends_them_and_the_next_start_restores_them(machine):
    machine.spawn(HOLD)
    machine.send("echo queued >> second")
    pid_in(machine.work / "held")
    machine.swarm("daemon", "stop")
    assert machine.agent_processes() != []
    machine.swarm("daemon", "stop", "--agents")
    assert machine.agent_processes() == []
    assert not (machine.work / "second").exists()
    machine.wait()
    assert machine.statuses() == ["interrupted", "done"]


def test_a_missing_folder_holds_the_agent_and_the_next_start_resumes_it(machine):
    project = machine.work / "project"
    project.mkdir()
    machine.spawn("export KEPT=yes", cwd=str(project))
    conversation = machine.wait()["conversation"]
    machine.cut_power()
    project.rename(machine.work / "away")
    machine.send("echo $KEPT")
    held = machine.reaches(state="held", conversation=conversation)
    assert held["reason"]["code"] == "CWD_NOT_FOUND"
    assert str(project) in machine.swarm("wait", "--or-blocked", "a", status=3).stderr
    machine.kill_daemon()
    (machine.work / "away").rename(project)
    assert machine.wait()["result"] == "yes\n"


@pytest.mark.parametrize("is_on", [False, True])
def test_a_setting_asks_an_interrupted_agent_to_continue_ahead_of_its_queue(machine, model, is_on):
    model.install("claude")
    machine.configure("[restore]\ncontinue_interrupted = true" if is_on else "")
    machine.spawn("SLOW: 100", engine="claude")
    machine.send("queued")
    until(machine.text)
    store = machine.home / ".claude" / "projects"
    until(lambda: any(b"SLOW" in path.read_bytes() for path in store.rglob("*.jsonl")))
    machine.cut_power()
    machine.wait("t2")
    sources = [turn["source"] for turn in machine.turns()]
    assert sources == ["client", "client"] + ["restore"] * is_on
    assert [prompt[:14] for prompt in model.prompts()] == [
        "SLOW: 100",
        *["Your last turn"] * is_on,
        "queued",
    ]


def test_damaged_and_newer_records_are_named_and_left_untouched_while_the_rest_load(machine):
    names = ("good", "garbled", "newer")
    for name in names:
        machine.spawn(f"echo {name}", name=name)
        machine.wait(name=name)
    folders = {name: machine.folder(name) for name in names}
    machine.swarm("daemon", "stop", "--agents")
    make_unreadable(folders["garbled"])
    (folders["newer"] / "meta.json").write_text('{"format": 3, "shape": "unknown"}')
    (machine.state / "agents" / "no-meta").mkdir()
    (machine.state / "agents" / "a-file").touch()

    def contents():
        paths = (path for name in names[1:] for path in folders[name].rglob("*"))
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before = contents()
    problems = {p["agent"]: p["code"] for p in machine.call("daemon.info")["problems"]}
    codes = {"garbled": "DAMAGED_RECORD", "newer": "NEWER_FORMAT"}
    assert problems == {folders[name].name: code for name, code in codes.items()}
    assert machine.text("good") == "good\n"
    listing = machine.swarm("ls")
    assert (listing.stdout.count("\n"), listing.stderr.count("warning")) == (2, 2)
    assert "meta.json is damaged" in machine.swarm("rm", "garbled", status=1).stderr
    machine.swarm("daemon", "stop")
    assert contents() == before


def test_loading_again_adds_nothing(machine):
    machine.spawn("echo hello")
    machine.wait()
    machine.swarm("stop", "a")
    before = machine.call("agent.list"), machine.events()
    for _ in range(2):
        machine.kill_daemon()
        assert (machine.call("agent.list"), machine.events()) == before


def test_a_keeper_that_does_not_answer_is_never_taken_for_gone(machine):
    machine.spawn(HOLD)
    pid_in(machine.work / "held")
    keeper = psutil.Process(machine.keeper_pid())
    machine.kill_daemon()
    keeper.suspend()
    assert machine.agent()["state"] == "starting"
    assert machine.statuses() == ["working"]
    keeper.resume()
    (machine.work / "go").touch()
    assert machine.wait()["status"] == "done"


def test_a_keeper_whose_socket_was_deleted_is_reported_and_can_be_stopped(machine):
    machine.spawn(HOLD)
    pid_in(machine.work / "held")
    machine.kill_daemon()
    shutil.rmtree(machine.state / "run")
    (problem,) = until(lambda: machine.call("daemon.info")["problems"])
    assert problem["code"] == "KEEPER_UNREACHABLE"
    machine.swarm("stop", "a")
    assert machine.agent_processes() == []


def test_an_idle_engine_is_retired_by_its_keeper_when_no_daemon_returns(machine):
    machine.configure("[lifecycle]\norphan_grace = 0.2")
    machine.spawn("export KEPT=yes")
    machine.spawn(HOLD, name="busy")
    machine.wait()
    pid_in(machine.work / "held")
    idle, busy = machine.keeper_pid(), machine.agent("busy")["pid"]
    machine.swarm("daemon", "stop")
    until(lambda: not is_alive(idle))
    assert is_alive(busy)
    machine.reaches(state="asleep", phase="done")
    assert machine.ask("echo $KEPT")["result"] == "yes\n"
    assert machine.notices() == []
