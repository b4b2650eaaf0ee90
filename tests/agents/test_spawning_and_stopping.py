"""Storing, queueing, stopping, resuming and removing agents, under a real daemon."""

import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.stored_text import files_holding
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.client import SwarmError

HOLD = "echo $$ > held; until [ -e go ]; do sleep 0.02; done"


def test_a_spawn_that_answered_is_on_disk(machine, puppet):
    machine.configure('[profiles.team]\n[defaults]\npermissions = "edits"')
    asked = {"model": "m", "provider": "vertex", "profile": "team", "scope": "s", "args": ["--x"]}
    agent = puppet("done()", **asked)
    machine.cut_power()
    assert (agent["state"], agent["permissions"]) == ("starting", "edits")
    meta = json.loads((machine.state / "agents" / agent["id"] / "meta.json").read_text())
    expected = {"id": agent["id"], "task": "done()", "cwd": str(machine.work), "engine": "claude"}
    assert meta | asked | expected | {"created_at": agent["created_at"]} == meta


@pytest.mark.parametrize(
    ("params", "code", "mention"),
    [
        ({"cwd": "/no/such/folder"}, "CWD_NOT_FOUND", "/no/such/folder"),
        ({"cwd": "relative"}, "INVALID_PARAMS", "absolute"),
        ({"engine": "shel"}, "ENGINE_NOT_FOUND", "Did you mean shell?"),
        ({"engine": "claude"}, "ENGINE_NOT_FOUND", "npm install"),
        ({"engine": None}, "ENGINE_NOT_FOUND", "-e shell"),
        ({"name": "../up"}, "INVALID_PARAMS", "cannot be a name"),
        ({"prompt": " \n"}, "INVALID_PARAMS", "empty"),
        ({"model": "big"}, "OPTION_UNSUPPORTED", "no model"),
        ({"profile": "team"}, "PROFILE_NOT_FOUND", "[profiles.team]"),
        ({"args": ["a\0b"]}, "INVALID_PARAMS", "NUL"),
        ({"env": {"A=B": "c"}}, "INVALID_PARAMS", "A=B"),
    ],
)
def test_a_refused_spawn_leaves_no_agent(machine, params, code, mention):
    good = {"cwd": str(machine.work), "engine": "shell", "env": machine.env}
    error = machine.refusal("agent.spawn", **good | params)
    assert (error.code, mention in error.message) == (code, True), error
    assert machine.call("agent.list")["agents"] == []
    assert list((machine.state / "agents").iterdir()) == []


@pytest.mark.slow
def test_the_submitting_shells_environment_outlives_a_crash_and_no_secret_is_stored(
    machine,
):
    machine.swarm("daemon", "start")
    (machine.work / "sub").mkdir()
    script = 'echo "${#SECRET} $PWD $(umask)"; printf %s "$ODD" | wc -c'
    env = {"SECRET": "hunter2-hunter2", "ODD": "caf\udce9"}
    machine.swarm("run", "-e", "shell", "-n", "a", "-C", "sub", script, env=env, umask=0o027)
    machine.cut_power()
    expected = f"15 {machine.work}/sub 0027\n4\n"
    assert machine.ask(script)["result"] == machine.turns()[0]["result"] == expected

    assert files_holding(machine.state, "hunter2") == []
    assert "hunter2" not in json.dumps([machine.agent(), machine.events(), machine.turns()])


def test_everything_stored_is_private(machine):
    machine.swarm("run", "-e", "shell", "export A=1", umask=0)
    for path in (machine.state, *machine.state.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


@pytest.mark.slow
def test_an_engine_is_found_on_the_submitting_shells_path_not_the_daemons(machine, puppet):
    machine.swarm("daemon", "start")
    (machine.home / "bin").mkdir()
    (machine.bin / "claude").rename(machine.home / "bin" / "claude")
    path = {"PATH": f"{machine.home}/bin:{machine.bin}"}
    machine.swarm("run", "-n", "a", "done()", env=path)
    machine.cut_power()
    assert machine.ask("say('again'); done()")["result"] == "again"


def test_refresh_env_replaces_the_stored_environment(machine):
    machine.swarm("run", "-e", "shell", "-n", "a", "true", env={"TOKEN": "old"})
    machine.swarm("stop", "a")
    machine.swarm("resume", "--refresh-env", "a", env={"TOKEN": "new"})
    assert machine.ask("echo $TOKEN")["result"] == "new\n"


@pytest.mark.slow
def test_resume_keeps_identity_and_place_and_never_repeats_the_task(machine, puppet):
    machine.configure("[profiles.team]")
    report = "say(' '.join(sys.argv)); open('ran', 'a').write('x'); done()"
    puppet(
        report, model="m", provider="vertex", profile="team", args=["--extra"], permissions="all"
    )
    machine.spawn(name="later")
    machine.wait()
    before = machine.agent()
    assert machine.refusal("agent.resume", agent="a").code == "ALREADY_RUNNING"
    machine.swarm("stop", "a")
    machine.kill_daemon()
    machine.swarm("resume", "a")
    after = machine.agent()
    same = ("id", "cwd", "model", "provider", "profile", "conversation", "turn")
    assert [after[field] for field in same] == [before[field] for field in same]
    assert [agent["name"] for agent in machine.call("agent.list")["agents"]] == ["a", "later"]
    argv = machine.ask(report)["result"]
    flags = ("--model=m", '_VERTEX": "1"', "--extra", "--permission-mode=acceptEdits")
    for word in (f"--resume={before['conversation']}", *flags):
        assert word in argv
    assert (machine.work / "ran").read_text() == "xx"


def test_two_resumes_at_once_start_one_engine(machine):
    machine.spawn()
    machine.swarm("stop", "a")

    def resume(_):
        try:
            return machine.call("agent.resume", agent="a")["state"]
        except SwarmError as error:
            return error.code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(resume, range(4))) == ["ALREADY_RUNNING"] * 3 + ["starting"]
    machine.reaches(state="live")
    assert len(machine.agent_processes()) == 2  # One keeper and one engine.


def test_prompts_run_one_at_a_time_in_order_and_outlive_their_connections(machine):
    machine.spawn(HOLD)
    for number in range(20):
        params = {"agent": "a", "prompt": f"echo {number} >> order"}
        request = {"jsonrpc": "2.0", "id": 1, "method": "agent.send", "params": params}
        with machine.socket() as raw:  # It hangs up without waiting for the reply.
            raw.sendall(json.dumps(request).encode() + b"\n")
        machine.reaches(turn=f"t{number + 2}")
    assert not (machine.work / "order").exists()
    (machine.work / "go").touch()
    machine.wait()
    assert (machine.work / "order").read_text().split() == [str(number) for number in range(20)]


def test_a_key_makes_spawn_and_send_safe_to_repeat_across_restarts(machine):
    agent = machine.spawn("true", key="spawn-1")
    turn = machine.send("echo x >> once", key="send-1")
    machine.wait()
    machine.kill_daemon()
    assert machine.spawn("true", key="spawn-1")["id"] == agent["id"]
    machine.swarm("stop", "a")
    assert machine.send("echo x >> once", key="send-1")["id"] == turn["id"]
    assert machine.statuses() == ["done", "done"]
    assert (machine.work / "once").read_text() == "x\n"


def test_cancel_ends_only_the_running_turn_and_keeps_the_process(machine):
    machine.spawn(HOLD)
    machine.send("echo next")
    script, engine = pid_in(machine.work / "held"), machine.agent()["pid"]
    assert machine.swarm("cancel", "a").stdout == "Cancelled t1 of a.\n"
    assert machine.wait()["result"] == "next\n"
    assert (machine.statuses(), machine.agent()["pid"]) == (["cancelled", "done"], engine)
    assert not is_alive(script)
    assert machine.swarm("cancel", "a").stdout == "a has nothing to cancel.\n"


@pytest.mark.slow
def test_stop_ends_tools_that_left_their_session_cleared_their_marker_or_ignore_sigterm(machine):
    machine.spawn(
        """
        (setsid env -i /bin/sh -c 'echo $$ > hidden; exec /bin/sleep 300' >/dev/null 2>&1 &)
        setsid sh -c 'trap "" TERM; echo $$ > deaf; while :; do sleep 1; done' &
        setsid sh -c 'trap "echo > polite; exit" TERM; echo $$ > kind; sleep 300 & wait' &
        sleep 300
        """
    )
    machine.send("echo never")
    tools = [pid_in(machine.work / name) for name in ("hidden", "deaf", "kind")]
    stopped = machine.call("agent.stop", agent="a")
    assert (stopped["state"], stopped["pid"]) == ("stopped", None)
    assert not any(map(is_alive, tools))
    assert machine.agent_processes() == []
    assert (machine.work / "polite").exists()
    assert machine.statuses() == ["cancelled", "cancelled"]
    assert machine.refusal("agent.send", agent="a", prompt="true").code == "AGENT_STOPPED"


def test_stopping_an_agent_spares_the_daemon_and_the_agents_that_it_started(machine):
    machine.spawn(f"{HOLD}; swarm run -d -e shell -n child 'sleep 300'; echo $$ > done; sleep 300")
    pid_in(machine.work / "held")
    machine.kill_daemon()
    (machine.work / "go").touch()
    pid_in(machine.work / "done")
    daemon, child = machine.daemon_pid(), machine.reaches("child", phase="working")["pid"]
    assert "TRIO_SWARM_AGENT" not in psutil.Process(daemon).environ()
    assert psutil.Process(child).environ()["TRIO_SWARM_AGENT"] == machine.agent("child")["id"]
    machine.swarm("stop", "a")
    assert (machine.daemon_pid(), machine.agent("child")["pid"]) == (daemon, child)
    assert is_alive(child)


def test_an_engine_that_dies_fails_its_turn_with_its_status_and_stderr(machine, puppet):
    puppet("say('half'); print('out of cheese', file=sys.stderr); sys.exit(7)")
    turn = machine.wait()
    assert (turn["status"], turn["result"]) == ("failed", "half")
    assert turn["error"] == {
        "code": "ENGINE_EXITED",
        "detail": "The engine exited with status 7.\nout of cheese",
    }
    resumed = machine.ask("say(' '.join(sys.argv)); done()")
    assert f"--resume={turn['conversation']}" in resumed["result"].split()
    killed = machine.ask("os.kill(os.getpid(), signal.SIGKILL)")
    assert killed["error"]["detail"] == "The engine was killed by SIGKILL."


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_engine_ended_from_outside_leaves_its_turn_interrupted(machine, number):
    machine.spawn(HOLD)
    script = pid_in(machine.work / "held")
    os.kill(machine.agent()["pid"], number)
    machine.swarm("wait", "a", status=4)
    assert machine.statuses() == ["interrupted"]
    assert not is_alive(script)


def test_rm_refuses_a_working_agent_unless_forced_and_it_does_not_come_back(machine):
    machine.spawn(HOLD)
    machine.spawn("true", name="idle")
    script = pid_in(machine.work / "held")
    machine.wait(name="idle")
    assert "--force" in machine.swarm("rm", "a", status=1).stderr
    assert is_alive(script)
    machine.swarm("rm", "idle")
    machine.swarm("rm", "--force", "a")
    assert machine.agent_processes() == []
    assert list((machine.state / "agents").iterdir()) == []
    machine.kill_daemon()
    assert machine.call("agent.list")["agents"] == []


def test_a_scope_lists_its_own_agents_and_those_with_none_also_after_a_restart(machine):
    for name, scope in (("one", "left"), ("two", "right"), ("three", None)):
        machine.spawn(name=name, scope=scope)
    machine.kill_daemon()
    assert machine.swarm("ls", "-q", "--scope", "left").stdout.split() == ["one"]
    assert machine.swarm("ls", "-q").stdout.split() == ["one", "two", "three"]


def test_an_agent_is_named_by_name_id_or_unique_prefix(machine):
    first = machine.spawn("Please fix the login page", name=None)
    second = machine.spawn("Please fix the login page", name=None)
    assert (first["name"], second["name"]) == ("fix-login-page", "fix-login-page-2")
    assert machine.agent("fix-login-page")["id"] == first["id"]
    assert machine.agent(second["id"][:-1])["id"] == second["id"]
    assert machine.refusal("agent.get", agent="fix").code == "AMBIGUOUS_AGENT"
    assert machine.refusal("agent.get", agent="").code == "INVALID_PARAMS"  # A prefix of any.
    unknown = machine.refusal("agent.get", agent="fx-login-page")
    assert unknown.code == "AGENT_NOT_FOUND"
    assert "Did you mean fix-login-page?" in unknown.message
    taken = machine.refusal("agent.update", agent=second["id"], name=first["name"])
    assert taken.code == "NAME_TAKEN"
    machine.swarm("set", second["id"], "-n", "other")
    machine.kill_daemon()
    assert machine.agent("other")["id"] == second["id"]


def test_a_request_that_was_replaced_is_not_approved_in_its_place(machine, puppet):
    puppet(
        "ask('1', 'ls')\n"
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        "emit(type='control_cancel_request', request_id='1'); ask('2', 'rm -r .')"
    )
    (read,) = machine.reaches(phase="blocked")["requests"]
    (machine.work / "go").touch()
    until(lambda: [request["id"] for request in machine.agent()["requests"]] == ["r2"])
    refused = machine.swarm("approve", "a", "--request", read["id"], status=1)
    assert "It now asks:\n  r2  Bash: rm -r ." in refused.stderr
    assert machine.refusal("agent.answer", agent="a", request="r1", allow=True).code == (
        "REQUEST_NOT_FOUND"
    )
    assert machine.agent()["phase"] == "blocked"


def test_several_open_requests_need_an_id_and_all_allows_them_at_once(machine, puppet):
    puppet("ask('1', 'one'); ask('2', 'two'); ask('3', 'three'); hear(); hear(); hear(); done()")
    until(lambda: len(machine.agent()["requests"]) == 3)
    assert "--request" in machine.swarm("approve", "a", status=1).stderr
    assert (
        "swarm approve" in machine.swarm("answer", "a", "--request", "r1", "yes", status=1).stderr
    )
    machine.swarm("deny", "a", "--request", "r2")
    machine.swarm("set", "a", "--permissions", "all")
    assert machine.wait()["status"] == "done"
    closed = [(e["request"], e["outcome"]) for e in machine.events(type="request.closed")]
    assert closed == [("r2", "denied"), ("r1", "allowed"), ("r3", "allowed")]
    seen = machine.agent()["last_seq"]
    assert machine.ask("ask('4', 'four'); hear(); done()")["status"] == "done"
    later = machine.events()[seen:]
    assert "blocked" not in [event.get("changes", {}).get("phase") for event in later]
