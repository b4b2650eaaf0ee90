"""The same meaning for every verb, on each real engine. Only the model is a stand-in."""

import os
import signal

import pytest

from tests.support.engines import NAMES
from tests.support.model import KEY
from tests.support.processes import all_arguments
from tests.support.stored_text import files_holding
from tests.support.waiting import is_alive, until
from trio_swarm.engines.actions import WHOLE_FILE

LONG_TOOL = "RUN: sh -c 'echo $$ > tool.pid; exec sleep 300'"
GATEWAY_KEY = "dummy-gateway-key-7c1f0e"


@pytest.fixture(params=NAMES)
def engine(request, model):
    return model.install(request.param)


@pytest.fixture
def spawn(machine, engine):
    return lambda prompt=None, **params: machine.spawn(prompt, engine=engine.name, **params)


def test_a_turn_streams_its_text_once_and_reports_its_usage(machine, model, spawn):
    spawn("--version is a prompt, not a flag: žluťoučký 🐎")
    turn = machine.wait()
    assert turn["status"] == "done"
    assert turn["result"] == machine.text() == f"ECHO: {turn['prompt']}"
    assert (turn["usage"]["input_tokens"], turn["usage"]["output_tokens"]) == (100, 10)
    assert machine.ask("second")["usage"] == turn["usage"]
    agent = machine.agent()
    assert agent["usage"]["input_tokens"] == 200
    assert agent["conversation"] == turn["conversation"] is not None
    assert machine.notices() == []


def test_a_tool_waits_for_approval_and_a_denied_one_never_runs(machine, spawn):
    spawn("RUN: touch allowed && echo made-$((6 * 7))")
    (request,) = machine.reaches(phase="blocked")["requests"]
    assert request["kind"] == "approval"
    assert "touch allowed" in request["title"]
    action = request["action"]
    assert (action["kind"], action["command"]) == (
        "command",
        "touch allowed && echo made-$((6 * 7))",
    )
    assert (bool(action["tool"]), action["paths"], action["diff"]) == (True, [], None)
    assert not (machine.work / "allowed").exists()
    machine.swarm("approve", "a")
    turn = machine.wait()
    assert turn["status"] == "done"
    assert "made-42" in turn["result"]
    (started,), (ended,) = machine.events(type="tool.started"), machine.events(type="tool.ended")
    assert "touch allowed" in started["title"]
    assert (ended["call"], ended["ok"]) == (started["call"], True)
    assert "made-42" in ended["output"]

    machine.send("RUN: touch denied")
    machine.reaches(phase="blocked")
    machine.swarm("deny", "a", "not that")
    assert machine.wait()["status"] == "done"
    assert not (machine.work / "denied").exists()
    assert not machine.events(type="tool.ended")[-1]["ok"]


@pytest.mark.either_acp_engine
def test_always_is_not_asked_again_even_by_a_later_process(machine, spawn):
    spawn("RUN: touch again")
    machine.reaches(phase="blocked")
    machine.swarm("approve", "--always", "a")
    assert machine.wait()["status"] == "done"
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    (machine.work / "again").unlink()
    assert machine.ask("RUN: touch again")["status"] == "done"
    assert (machine.work / "again").exists()
    machine.send("RUN: rm again")
    machine.reaches(phase="blocked")


def test_edits_covers_files_in_the_folder_and_nothing_else(machine, engine, spawn):
    spawn(engine.write_file(asked := machine.work / "asked.txt"))
    action = machine.reaches(phase="blocked")["requests"][0]["action"]
    assert (action["kind"], action["paths"], action["command"]) == ("edit", [str(asked)], None)
    assert action["diff"] == f"--- {asked}\n+++ {asked}\n{WHOLE_FILE}\n+written\n"
    machine.swarm("deny", "a")
    machine.wait()
    machine.swarm("set", "a", "--permissions", "edits")
    assert machine.ask(engine.write_file(machine.work / "free.txt"))["status"] == "done"
    assert "written" in (machine.work / "free.txt").read_text()
    assert not (machine.work / "asked.txt").exists()
    shown = [event["diff"] for event in machine.events() if event.get("diff")]
    assert shown == [action["diff"], action["diff"].replace("asked.txt", "free.txt")]
    for guarded in (
        ".CLAUDE/settings.json",
        ".mcp.json",
        "deep/OpenCode.json",
        ".pi/settings.json",
    ):
        machine.send(engine.write_file(machine.work / guarded))
        machine.reaches(phase="blocked")
        machine.call("agent.cancel", agent="a")
        assert not (machine.work / guarded).exists()
    machine.send("RUN: rm free.txt")
    machine.reaches(phase="blocked")
    machine.swarm("cancel", "a")
    machine.send(engine.write_file(machine.home / "outside.txt"))
    if refusal := getattr(engine, "REFUSES_OUTSIDE_EDITS", None):
        machine.wait()
        ended = machine.events(type="tool.ended")[-1]
        assert not ended["ok"]
        assert refusal in ended["output"]
    else:
        machine.reaches(phase="blocked")
        machine.swarm("cancel", "a")
    assert not (machine.home / "outside.txt").exists()


@pytest.mark.either_acp_engine
def test_with_all_the_engine_does_not_ask_so_it_needs_no_daemon(machine, spawn):
    spawn("RUN: touch first", permissions="all")
    assert machine.wait()["status"] == "done"
    assert (machine.work / "first").exists()
    assert machine.events(type="request.opened") == []


def test_cancel_ends_a_stream_a_request_and_a_tool_and_keeps_the_engine(machine, spawn):
    spawn("SLOW: 100")
    until(machine.text)
    pid = machine.agent()["pid"]
    machine.swarm("cancel", "a")

    machine.send("RUN: touch never")
    machine.reaches(phase="blocked")
    assert machine.call("agent.cancel", agent="a")["requests"] == []

    machine.send(LONG_TOOL)
    machine.reaches(phase="blocked")
    machine.swarm("approve", "a")
    tool = machine.pid_in(machine.work / "tool.pid")
    machine.swarm("cancel", "a")
    until(lambda: not is_alive(tool))

    assert machine.ask("still here")["result"] == "ECHO: still here"
    assert machine.statuses() == ["cancelled", "cancelled", "cancelled", "done"]
    assert machine.agent()["pid"] == pid
    assert not (machine.work / "never").exists()


@pytest.mark.either_acp_engine
def test_a_cancel_right_behind_its_prompt_is_not_missed(machine, spawn):
    spawn("first")
    pid = machine.wait() and machine.agent()["pid"]
    with machine.client() as client:
        client.call("events.subscribe", agent="a", types=["turn.started"])
        for _ in range(3):
            client.call("agent.send", agent="a", prompt="SLOW: 100")
            client.next_event()
            client.call("agent.cancel", agent="a")
    assert machine.statuses() == ["done", "cancelled", "cancelled", "cancelled"]
    assert machine.agent()["pid"] == pid


@pytest.mark.either_acp_engine
def test_follow_ups_reach_the_model_one_at_a_time_and_in_order(machine, model, spawn):
    gate = machine.root / "gate"
    spawn(f"GATE: {gate}")
    until(machine.text)
    machine.send("two")
    machine.send("three")
    assert machine.statuses() == ["working", "queued", "queued"]
    gate.touch()
    machine.wait()
    results = ["before the gate and after it", "ECHO: two", "ECHO: three"]
    assert [turn["result"] for turn in machine.turns()] == results
    assert model.prompts() == [f"GATE: {gate}", "two", "three"]


def test_a_model_error_fails_the_turn_and_the_next_one_works(machine, spawn):
    spawn("FAIL: 400")
    turn = machine.wait()
    assert (turn["status"], turn["error"]["code"]) == ("failed", "ENGINE_ERROR")
    assert "scripted 400" in turn["error"]["detail"]
    assert machine.ask("FAIL: 401")["error"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.ask("better")["result"] == "ECHO: better"


@pytest.mark.either_acp_engine
def test_an_approval_outlives_the_daemon(machine, model, engine):
    prompt = "RUN: touch made && echo it-$((6 * 7))"
    machine.swarm("run", "-d", "-n", "a", "-e", engine.name, "--permissions", "ask", prompt)
    machine.swarm("wait", "--or-blocked", "a", status=3)
    pid, daemon = machine.agent()["pid"], machine.daemon_pid()
    machine.kill_daemon()

    assert "touch made" in machine.swarm("approve", "a").stdout
    assert "it-42" in machine.swarm("wait", "a").stdout
    assert machine.daemon_pid() != daemon
    assert machine.agent()["pid"] == pid
    assert (machine.work / "made").exists()
    assert len(model.prompts()) == 1


@pytest.mark.either_acp_engine
def test_a_turn_that_ends_with_no_daemon_has_its_whole_text_once(machine, model, spawn):
    machine.configure("[lifecycle]\norphan_grace = 600")
    gate = machine.root / "gate"
    spawn(f"GATE: {gate}")
    until(machine.text)
    spool = machine.folder() / "keeper" / "spool-0"
    machine.kill_daemon()
    gate.touch()
    until(lambda: b"after it" in spool.read_bytes())

    turn = machine.json("wait", "a")
    assert turn["status"] == "done"
    assert turn["result"] == machine.text() == "before the gate and after it"
    assert len(model.prompts()) == 1


def test_a_sleeping_agent_wakes_with_its_history(machine, model, spawn):
    machine.configure("[lifecycle]\nidle_linger = 0")
    spawn("remember kiwi")
    first = machine.wait()
    assert machine.reaches(state="asleep", pid=None)["phase"] == "done"
    assert machine.agent_processes() == []
    second = machine.ask("RECALL")
    assert second["result"] == machine.text(turn="t2") == "RECALL: remember kiwi"
    assert second["conversation"] == first["conversation"]
    assert second["usage"] == first["usage"]
    assert machine.text() == "ECHO: remember kiwi" + "RECALL: remember kiwi"


@pytest.mark.either_acp_engine
def test_stop_leaves_no_process_and_resume_does_not_repeat_the_task(machine, model, spawn):
    spawn("remember kiwi", permissions="all")
    machine.wait()
    machine.send(LONG_TOOL)
    machine.send("never runs")
    tool = machine.pid_in(machine.work / "tool.pid")
    machine.swarm("stop", "a")
    assert not is_alive(tool)
    assert machine.agent_processes() == []
    assert machine.statuses() == ["done", "cancelled", "cancelled"]

    machine.swarm("resume", "a")
    assert machine.ask("RECALL")["result"].startswith("RECALL: remember kiwi")
    assert model.prompts() == ["remember kiwi", LONG_TOOL, "RECALL"]


@pytest.mark.either_acp_engine
def test_a_killed_keeper_interrupts_the_turn_and_leaves_no_orphan(machine, spawn):
    spawn(LONG_TOOL, permissions="all")
    tool = machine.pid_in(machine.work / "tool.pid")
    os.kill(machine.keeper_pid(), signal.SIGKILL)
    assert machine.wait()["status"] == "interrupted"
    assert not is_alive(tool)
    assert machine.agent_processes() == []


@pytest.mark.either_acp_engine
def test_an_engine_terminated_from_outside_interrupts_the_turn(machine, spawn):
    spawn("SLOW: 100")
    until(machine.text)
    os.killpg(machine.agent()["pid"], signal.SIGTERM)
    assert machine.wait()["status"] == "interrupted"


def test_lost_history_holds_the_queue_until_a_fresh_start_is_asked_for(machine, engine, spawn):
    spawn("remember kiwi")
    conversation = machine.wait()["conversation"]
    machine.swarm("daemon", "stop", "--agents")
    engine.forget(machine)
    machine.send("RECALL")
    agent = machine.reaches(state="held")
    assert agent["reason"]["code"] == "CONVERSATION_LOST"
    assert (agent["conversation"], agent["phase"]) == (conversation, "queued")
    machine.swarm("resume", "--fresh", "a")
    turn = machine.wait()
    assert turn["result"].strip() == "RECALL:"
    assert turn["conversation"] != conversation


@pytest.mark.either_acp_engine
def test_an_agent_that_never_had_a_turn_simply_begins_again(machine, spawn):
    spawn()
    machine.reaches(state="live")
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.ask("hello")["result"] == "ECHO: hello"


@pytest.mark.either_acp_engine
def test_a_conversation_is_taken_over_without_its_history_being_replayed(machine, engine, spawn):
    spawn("remember kiwi")
    conversation = machine.wait()["conversation"]
    assert (
        machine.refusal(
            "agent.spawn", cwd=str(machine.work), engine=engine.name, conversation=conversation
        ).code
        == "CONVERSATION_IN_USE"
    )
    machine.swarm("rm", "a")
    ran = machine.swarm(
        "run", "-n", "b", "-e", engine.name, "--conversation", conversation, "RECALL"
    )
    assert ran.stdout == machine.text("b") + "\n" == "RECALL: remember kiwi\n"


@pytest.mark.either_acp_engine
def test_a_new_model_is_used_from_the_next_turn(machine, model, engine, spawn):
    given, seen = engine.OTHER_MODEL
    spawn("remember kiwi")
    machine.wait()
    machine.swarm("set", "a", "-m", given)
    assert machine.ask("RECALL")["result"] == "RECALL: remember kiwi"
    first, second = model.requests()
    assert first["model"] != second["model"] == seen


def test_a_profiles_key_reaches_its_gateway_and_nothing_else(machine, model, engine, spawn):
    key_file = machine.home / "key"
    key_file.write_text(GATEWAY_KEY + "\n")
    url = f"{model.url}/team{engine.GATEWAY_PATH}"
    machine.configure(f'[profiles.team]\nbase_url = "{url}"\nkey_file = "~/key"')
    spawn("RUN: cat ~/key", profile="team", permissions="all", model=engine.OTHER_MODEL[0])
    assert machine.wait()["status"] == "done"
    for request in model.requests():
        assert request["path"].startswith("/team/")
        assert request["keys"] == [GATEWAY_KEY] != [KEY]
    assert "[redacted]" in machine.events(type="tool.ended")[0]["output"]
    assert GATEWAY_KEY not in all_arguments(machine.processes())
    # The engine's own history has what its model read. In a sandbox, that is kept among our files.
    history = set(machine.state.glob("agents/*/sandbox/engine-*/*"))
    assert set(files_holding(machine.state, GATEWAY_KEY)) <= history


@pytest.mark.either_acp_engine
def test_a_profiles_config_folder_holds_its_conversations(machine, model, engine, spawn):
    (machine.home / "key").write_text(GATEWAY_KEY)
    url = f"{model.url}{engine.GATEWAY_PATH}"
    machine.configure(
        f'[profiles.team]\nbase_url = "{url}"\nkey_file = "~/key"\nconfig_dir = "~/team"'
    )
    (machine.home / "team").mkdir()
    spawn("remember kiwi", profile="team", model=engine.OTHER_MODEL[0])
    assert machine.wait()["status"] == "done"
    machine.swarm("stop", "a")
    assert files_holding(machine.home / "team", "remember kiwi")
