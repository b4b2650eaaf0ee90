"""What only ACP engines have: agents named in the settings, and the ways of the two built in."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.support.machine import CHECKOUT
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.engines.base import Setup
from trio_swarm.engines.opencode import headless as opencode_engine

pytestmark = pytest.mark.slow

DONE = {"result": {"stopReason": "end_turn"}}
OK = [{"result": {}}]
KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")
CANCELLED = {"outcome": "cancelled"}


def say(text):
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def call(update="tool_call", **fields):
    return {"sessionUpdate": update, "toolCallId": "call", **fields}


def permission(kinds=KINDS, **fields):
    options = [{"optionId": f"the {kind}", "kind": kind, "name": "?"} for kind in kinds]
    params = {"toolCall": {"toolCallId": "call", **fields}, "options": options}
    return {"id": 1, "method": "session/request_permission", "params": params}


def chosen(kind):
    return {"outcome": "selected", "optionId": f"the {kind}"}


def cost(total):
    return {"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}


def error(code, message="no"):
    return {"error": {"code": code, "message": message}}


def able_to(**abilities):
    return {"initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": abilities}}]}


class Scripted:
    def __init__(self, machine):
        self._machine = machine
        self._log, self._handshake = machine.root / "agent.jsonl", machine.root / "handshake.json"
        self.configure()

    def configure(self, more=""):
        program = CHECKOUT / "tests" / "support" / "scripted_agent.py"
        command = json.dumps([sys.executable, *map(str, (program, self._log, self._handshake))])
        self._machine.configure(f'[engines.mine]\nprotocol = "acp"\ncommand = {command}\n{more}')

    def greets(self, handshake):
        self._handshake.write_text(json.dumps(handshake))

    def spawn(self, handshake=None, **params):
        self.greets(handshake or {})
        self._machine.spawn(engine="mine", **params)

    def send(self, *steps):
        self._machine.send(json.dumps(steps))

    def ask(self, *steps):
        return self._machine.ask(json.dumps(steps))

    def heard(self, key):
        messages = map(json.loads, self._log.read_text().splitlines())
        return [message[key] for message in messages if key in message]

    def outcomes(self):
        return [result["outcome"] for result in self.heard("result")]


@pytest.fixture
def agent(machine):
    return Scripted(machine)


# Settings.


@pytest.mark.parametrize(
    ("name", "protocol"), [("mine", ""), ("gemini", 'protocol = "acp"'), ("x", 'protocol = "mcp"')]
)
def test_a_missing_needless_or_unknown_protocol_is_refused_by_its_key(machine, name, protocol):
    machine.configure(f'[engines.{name}]\ncommand = ["true"]\n{protocol}')
    refused = machine.swarm("run", "-e", name, "hello", status=1)
    assert f"engines.{name}.protocol" in refused.stderr


@pytest.mark.parametrize("setting", ['key_file = "~/key"', 'config_dir = "~/team"'])
def test_a_named_agent_refuses_a_profiles_account(machine, agent, setting):
    (machine.home / "key").write_text("dummy")
    agent.configure(f"[profiles.team]\n{setting}")
    refused = machine.refusal("agent.spawn", cwd=str(machine.work), engine="mine", profile="team")
    assert refused.code == "PROFILE_UNSUPPORTED"


def test_a_named_agent_gets_a_profiles_environment(machine, agent):
    agent.configure('[profiles.team]\nenv = { TEAM = "blue" }')
    agent.spawn(profile="team")
    assert psutil.Process(machine.reaches(state="live")["pid"]).environ()["TEAM"] == "blue"


# The handshake.


def test_another_version_of_the_protocol_fails_the_agent(machine, agent):
    agent.spawn({"initialize": [{"result": {"protocolVersion": 2}}]})
    reason = machine.reaches(state="failed")["reason"]
    assert reason["code"] == "ENGINE_DID_NOT_START"
    assert "version 2" in reason["detail"]


def test_an_agent_that_wants_a_login_is_held_with_its_prompt(machine, agent):
    agent.spawn({"session/new": [error(-32000)]}, prompt=json.dumps([say("in"), DONE]))
    assert machine.reaches(state="held")["reason"]["code"] == "CREDENTIAL_REQUIRED"
    agent.greets({})
    assert machine.wait()["result"] == "in"


def test_an_agent_that_cannot_resume_never_sleeps_and_is_held_after_a_stop(machine, agent):
    agent.configure("[lifecycle]\nidle_linger = 0\ninitial_grace = 0")
    agent.spawn()
    for word in ("one", "two"):
        assert agent.ask(say(word), DONE)["result"] == word
    assert agent.heard("method").count("initialize") == 1
    machine.swarm("stop", "a")
    machine.swarm("resume", "a", status=None)
    assert machine.reaches(state="held")["reason"]["code"] == "CONVERSATION_LOST"


def test_resuming_is_preferred_to_loading(machine, agent):
    both = able_to(loadSession=True, sessionCapabilities={"resume": {}})
    agent.spawn(both | {"session/resume": OK}, conversation="session-1")
    machine.reaches(state="live")
    assert agent.heard("method") == ["initialize", "session/resume"]


def test_a_replay_is_discarded_even_when_it_follows_the_loads_reply(machine, agent):
    replay = [say("early"), *OK, say("late"), call(status="completed"), say("later")]
    agent.spawn(
        able_to(loadSession=True) | {"session/load": replay},
        conversation="session-1",
        prompt=json.dumps([say("new"), DONE]),
    )
    assert machine.wait()["result"] == machine.text() == "new"
    assert machine.events(type="tool.started") == machine.notices() == []


@pytest.mark.parametrize(
    ("code", "reason"), [(-32603, "CONVERSATION_LOST"), (-32000, "CREDENTIAL_REQUIRED")]
)
def test_a_failed_load_holds_the_agent(machine, agent, code, reason):
    agent.spawn(able_to(loadSession=True) | {"session/load": [error(code)]}, conversation="old")
    held = machine.reaches(state="held")
    assert (held["reason"]["code"], held["conversation"]) == (reason, "old")


def test_a_provider_and_a_model_are_set_through_config_options(machine, agent):
    offered = [
        {"id": "provider", "options": [{"value": "acme"}]},
        {"id": "llm", "category": "model", "options": [{"options": [{"value": "large"}]}]},
    ]
    reply = [{"result": {"sessionId": "session-1", "configOptions": offered}}]
    handshake = {"session/new": reply, "session/set_config_option": reply}
    agent.spawn(handshake, provider="acme", model="large")
    machine.reaches(state="live")
    chosen = [(params["configId"], params["value"]) for params in agent.heard("params")[2:]]
    assert chosen == [("provider", "acme"), ("llm", "large")]


@pytest.mark.parametrize("option", ["model", "provider"])
def test_a_choice_that_the_agent_does_not_offer_is_refused_not_ignored(machine, agent, option):
    agent.spawn(prompt=json.dumps([DONE]), **{option: "large"})
    assert machine.wait()["error"]["code"] == "OPTION_UNSUPPORTED"
    assert "session/prompt" not in agent.heard("method")


# Turns.


def test_an_unknown_kind_of_update_is_noticed_once_and_the_turn_goes_on(machine, agent):
    agent.spawn()
    novel, plan = {"sessionUpdate": "novel"}, {"sessionUpdate": "plan"}
    thought = say("hmm") | {"sessionUpdate": "agent_thought_chunk"}
    assert agent.ask(novel, plan, thought, novel, say("fine"), DONE)["result"] == "fine"
    (notice,) = machine.notices()
    assert "'novel'" in notice
    assert [event["text"] for event in machine.events(type="thought")] == ["hmm"]


def test_requests_for_files_and_terminals_are_refused(machine, agent):
    agent.spawn()
    asks = [{"id": 2, "method": method} for method in ("fs/read_text_file", "terminal/create")]
    assert agent.ask(*asks, say("Without them"), DONE)["status"] == "done"
    assert [refusal["code"] for refusal in agent.heard("error")] == [-32601, -32601]


def test_every_end_but_a_proper_one_fails_the_turn_and_says_why(machine, agent):
    agent.spawn()
    for end, code, words in [
        ({"result": {"stopReason": "max_tokens"}}, "ENGINE_ERROR", "max_tokens"),
        ({"result": {"stopReason": ["odd"], "usage": "odd"}}, "ENGINE_ERROR", "odd"),
        ({"result": None}, "ENGINE_ERROR", "no reason"),
        ({"error": "bare"}, "ENGINE_ERROR", "bare"),
        (error(500, "broken"), "ENGINE_ERROR", "broken"),
        (error(401), "CREDENTIAL_REQUIRED", "Log in"),
        (error(-32603, "invalid x-api-key"), "CREDENTIAL_REQUIRED", "x-api-key"),
        (error(429, "later"), "USAGE_LIMIT", "later"),
        (error(-32603, "Rate limit reached"), "USAGE_LIMIT", "Rate limit"),
    ]:
        turn = agent.ask(end)
        assert (turn["status"], turn["error"]["code"]) == ("failed", code)
        assert words in turn["error"]["detail"]
        if code == "USAGE_LIMIT":
            machine.reaches(state="held")
            machine.call("agent.cancel", agent="a")
            agent.send(DONE)
            machine.call("agent.resume", agent="a")
            machine.wait()


def test_input_leaves_out_cached_tokens_however_the_agent_counts(agent):
    agent.spawn()
    for given in (100, 70):
        counts = {"inputTokens": given, "outputTokens": 10, "cachedReadTokens": 30}
        end = {"stopReason": "end_turn", "usage": counts | {"totalTokens": 110}}
        assert list(agent.ask({"result": end})["usage"].values()) == [70, 10, 30, None, None]


def test_a_turn_costs_what_the_total_grew_by_and_null_if_that_is_unknown(machine, agent):
    agent.spawn(able_to(loadSession=True) | {"session/load": OK})
    costs = [agent.ask(cost(total), DONE)["usage"]["cost_usd"] for total in (1, 3)]
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    costs += [agent.ask(cost(total), DONE)["usage"]["cost_usd"] for total in (6, 10)]
    assert costs == [1, 2, None, 4]


def test_a_cancel_that_overtook_its_prompt_is_sent_again(machine, agent):
    agent.spawn()
    cancel = {"until": "session/cancel"}
    agent.send(cancel, say("working"), cancel, {"result": {"stopReason": "cancelled"}})
    machine.reaches(phase="working")
    machine.swarm("cancel", "a")
    assert (machine.statuses(), machine.notices()) == (["cancelled"], [])


def test_a_cancelled_tool_is_no_success_whatever_the_agent_says(machine, agent):
    agent.spawn()
    completed = call("tool_call_update", status="completed")
    agent.send(call(status="in_progress"), {"until": "session/cancel"}, completed, DONE)
    until(lambda: machine.events(type="tool.started"))
    machine.swarm("cancel", "a")
    assert machine.statuses() == ["cancelled"]
    assert [event["ok"] for event in machine.events(type="tool.ended")] == [False]


@pytest.mark.parametrize("opening", [call(status="in_progress"), permission()])
def test_a_reply_after_a_cancelled_call_does_not_make_the_turn_done(machine, agent, opening):
    agent.spawn()
    cancel, failed = {"until": "session/cancel"}, call("tool_call_update", status="failed")
    cut = [opening] if "method" in opening else [opening, cancel]
    agent.send(*cut, failed, say("Going on"), cancel, DONE)
    until(lambda: machine.events(type="tool.started"))
    machine.swarm("cancel", "a")
    assert (machine.statuses(), machine.notices()) == (["cancelled"], [])


def test_a_call_outside_a_turn_is_background_work_and_text_is_not(machine, agent):
    agent.spawn()
    agent.ask(DONE, call("tool_call_update", title="stray"), say("idle talk"))
    until(machine.text)
    assert machine.events(type="background") == []
    watching = call(title="Watch", status="in_progress")
    for end in (
        lambda: agent.ask(call("tool_call_update", status="completed"), DONE),
        lambda: machine.call("agent.cancel", agent="a"),
    ):
        agent.ask(DONE, watching)
        machine.reaches(background=["Tool: Watch"])
        agent.ask(DONE)
        assert machine.agent()["background"] == ["Tool: Watch"]
        end()
        machine.reaches(background=[])
    agent.ask(DONE, permission())
    until(lambda: machine.agent()["requests"])
    machine.swarm("deny", "a")
    machine.reaches(background=[])
    assert [event["ok"] for event in machine.events(type="tool.ended")] == [True, False, False]


# Permissions.


def test_no_answer_picks_an_option_that_outlasts_the_request(machine, agent):
    agent.spawn()
    for title, kinds, verb in [
        ("one", KINDS, ["approve"]),
        ("two", KINDS, ["approve", "--always"]),
        ("three", KINDS, ["deny"]),
        ("four", ["allow_always"], ["approve"]),
        ("five", ["reject_always"], ["deny"]),
        ("six", KINDS, ["cancel"]),
    ]:
        agent.send(permission(kinds, title=title), DONE)
        machine.reaches(phase="blocked")
        machine.swarm(*verb, "a")
        machine.wait()
    once = chosen("allow_once")
    assert agent.outcomes() == [once, once, chosen("reject_once"), *[CANCELLED] * 3]
    assert machine.statuses()[-1] == "cancelled"


def test_an_approval_shows_all_that_the_agent_has_said_of_the_call(machine, agent):
    agent.spawn()
    diff = {"type": "diff", "path": "/a", "oldText": "same\nold\nend", "newText": "same\nnew\nend"}
    described = call(kind="edit", title="Tidy", rawInput={"force": True}, content=[diff])
    agent.send(described, permission(locations=[{"path": "/b"}]), DONE)
    (request,) = machine.reaches(phase="blocked")["requests"]
    assert request["title"] == "Edit: Tidy"
    for words in ("force: true", "/a", "/b", "line 2\n  -old\n  +new"):
        assert words in request["detail"]


def test_edits_allows_only_an_edit_whose_every_path_is_in_the_folder(machine, agent):
    def touching(kind, *paths):
        return permission(kind=kind, locations=[{"path": f"{machine.work}{p}"} for p in paths])

    agent.spawn(permissions="edits")
    agent.ask(touching("edit", "/a", "/deep/b"), DONE)
    assert agent.outcomes() == [chosen("allow_once")]
    for request in (
        touching("edit"),
        touching("edit", "/a", "-next-door/b"),
        touching("edit", "/../a"),
        touching("edit", "/.git/config"),
        touching("execute", "/a"),
    ):
        agent.send(request, DONE)
        machine.reaches(phase="blocked")
        machine.call("agent.cancel", agent="a")


def test_with_all_the_daemon_approves_for_a_named_agent(agent):
    agent.spawn(permissions="all")
    assert agent.ask(permission(kind="execute"), DONE)["status"] == "done"
    assert agent.outcomes() == [chosen("allow_once")]


# The real ones.


def amend(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_opencode_works_as_an_agent_named_in_the_settings(machine, model):
    amend(model.install("opencode").settings_file(machine), permission={"bash": "ask"})
    machine.configure('[engines.mine]\nprotocol = "acp"\ncommand = ["opencode", "acp"]')
    machine.spawn("RUN: touch made", engine="mine", provider="standin", model="other-model")
    machine.reaches(phase="blocked")
    machine.swarm("approve", "a")
    assert machine.wait()["status"] == "done"
    assert (machine.work / "made").exists()
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert machine.ask("RECALL")["result"] == "RECALL: RUN: touch made"
    assert {request["model"] for request in model.requests()} == {"other-model"}
    assert machine.notices() == []


def test_each_opencode_locks_its_http_port_with_a_password_of_its_own(machine, model):
    model.install("opencode")
    passwords = set()
    for name in ("a", "b"):
        machine.spawn(name=name, engine="opencode")
        engine = psutil.Process(machine.reaches(name, state="live")["pid"])
        passwords.add(engine.environ()["OPENCODE_SERVER_PASSWORD"])
        asked = machine.run(sys.executable, "-c", ASK_FOR_SESSIONS, engine.pid)
        assert asked.stdout == "127.0.0.1 401\n"
    assert len(passwords) == 2


# A program, because the port exists only in the machine's network.
ASK_FOR_SESSIONS = """
import http.client, psutil, sys
for socket in psutil.Process(int(sys.argv[1])).net_connections():
    if socket.status == psutil.CONN_LISTEN:
        connection = http.client.HTTPConnection(*socket.laddr, timeout=30)
        connection.request("GET", "/session")
        print(socket.laddr.ip, connection.getresponse().status)
"""


def test_opencode_asks_without_weakening_what_the_person_has_denied(machine, model):
    opencode = model.install("opencode")
    rules = {"bash": {"rm *": "deny"}, "edit": "deny"}
    amend(settings := opencode.settings_file(machine), permission=rules)
    before, kept = settings.read_text(), machine.work / "kept"
    kept.touch()
    machine.spawn(engine="opencode", permissions="edits")
    for prompt in ("RUN: rm kept", opencode.write_file(kept)):
        assert machine.ask(prompt)["status"] == "done"
    assert kept.read_text() == ""
    assert machine.events(type="request.opened") == []
    machine.send("RUN: touch other")
    machine.reaches(phase="blocked")
    assert settings.read_text() == before


def test_opencode_shows_the_folder_in_which_a_command_would_run(machine, model):
    model.install("opencode")
    (folder := machine.work / "inner").mkdir()
    machine.spawn(engine="opencode")
    for _ in range(3):  # Its request and its account of the call come in either order.
        machine.send("TOOL: bash " + json.dumps({"command": "rm x", "workdir": str(folder)}))
        (request,) = machine.reaches(phase="blocked")["requests"]
        assert request["detail"] == f"command: rm x\nworkdir: {folder}"
        machine.call("agent.cancel", agent="a")


def test_opencode_has_subagents_only_where_they_need_never_ask(machine, model):
    model.install("opencode")
    task = {"description": "Touch", "prompt": "RUN: touch ~/outside", "subagent_type": "general"}
    machine.spawn("hello", engine="opencode")
    machine.wait()
    assert "task" not in model.requests()[0]["tools"]
    machine.swarm("set", "a", "--permissions", "all")
    assert machine.ask(f"TOOL: task {json.dumps(task)}")["status"] == "done"
    assert (machine.home / "outside").exists()


def test_a_prompt_that_opencode_drops_as_an_unknown_command_is_not_done(machine, model):
    model.install("opencode")
    machine.spawn("/etc/hosts is wrong", engine="opencode")
    turn = machine.wait()
    assert (turn["status"], model.prompts()) == ("failed", [])
    assert "no command /etc/hosts" in turn["error"]["detail"]


def test_opencode_commands_that_would_get_round_asking_fail_and_the_queue_goes_on(machine, model):
    model.install("opencode")
    machine.spawn("/init !`touch ran`", engine="opencode")
    for prompt in ("/init !$'`touch ran`", "/review RUN: touch ran"):
        machine.send(prompt)
    assert machine.ask("hello !`there`")["result"] == "ECHO: hello !`there`"
    for turn, words in zip(machine.turns(), ("shell", "shell", "subagent"), strict=False):
        assert (turn["status"], words in turn["error"]["detail"]) == ("failed", True)
    assert not (machine.work / "ran").exists()


def test_opencode_is_stopped_when_it_keeps_asking_a_model_that_breaks_off(machine, model):
    model.install("opencode")
    machine.spawn("CUT: half a sent", engine="opencode")
    turn = machine.wait()
    assert (turn["status"], "finished none" in turn["error"]["detail"]) == ("failed", True)
    assert machine.ask("hello")["result"] == "ECHO: hello"


def test_opencode_is_never_given_a_key_without_its_address():
    usual = {"command": ["opencode"], "args": [], "cwd": "/w", "folder": "/f", "env": {}}
    env = opencode_engine.invoke(Setup(**usual, permissions="ask", key="k", model="openai/m")).env
    options = json.loads(env["OPENCODE_CONFIG_CONTENT"])["provider"]["openai"]["options"]
    assert options["baseURL"] == "https://api.openai.com/v1"


def test_gemini_has_a_conversation_only_once_it_has_stored_one(machine, model):
    model.install("gemini")
    machine.spawn("SLOW: 100", engine="gemini")
    until(machine.text)
    machine.swarm("cancel", "a")
    assert machine.ask("/about")["status"] == "done"
    assert machine.agent()["conversation"] is None
    machine.send("RUN: touch one")
    assert machine.reaches(phase="blocked")["conversation"] is not None
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    assert "RUN: touch one" in machine.ask("RECALL")["result"]
    machine.spawn(name="b", engine="gemini", conversation="00000000-0000-4000-8000-000000000000")
    detail = machine.reaches("b", state="held")["reason"]["detail"]
    assert "Invalid session" in detail
    assert "--list-sessions" not in detail


def test_gemini_fails_a_turn_on_a_429_and_on_a_stream_that_closes_early(machine, model):
    model.install("gemini")
    machine.spawn("FAIL: 429", engine="gemini")
    assert machine.wait("t1")["error"]["code"] == "USAGE_LIMIT"
    machine.reaches(state="held")
    machine.swarm("cancel", "a")
    machine.send("hello")
    machine.swarm("resume", "a")
    assert machine.wait()["status"] == "done"
    assert "broke off" in machine.ask("CUT: half a sent")["error"]["detail"]
    assert machine.ask("/about")["status"] == "done"


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({"engine": "opencode", "provider": "standin"}, "OPTION_UNSUPPORTED"),
        ({"engine": "opencode", "profile": "team"}, "PROFILE_UNSUPPORTED"),
        ({"engine": "opencode", "profile": "team", "model": "bare"}, "PROFILE_UNSUPPORTED"),
        ({"engine": "opencode", "profile": "team", "model": "acme/m"}, "PROFILE_UNSUPPORTED"),
        ({"engine": "gemini", "provider": "acme"}, "OPTION_UNSUPPORTED"),
        ({"engine": "gemini", "profile": "team", "provider": "vertex"}, "PROFILE_UNSUPPORTED"),
    ],
)
def test_what_a_built_in_cannot_honour_is_refused_at_once(machine, params, code):
    machine.install(params["engine"], "#!/bin/sh")
    (machine.home / "key").write_text("dummy")
    machine.configure('[profiles.team]\nkey_file = "~/key"')
    refused = machine.refusal("agent.spawn", cwd=str(machine.work), env=machine.env, **params)
    assert refused.code == code


def test_gemini_is_one_process_and_a_key_beats_its_login_without_changing_it(machine, model):
    settings = model.install("gemini").settings_file(machine)
    amend(settings, security={"auth": {"selectedType": "vertex-ai"}})
    before = settings.read_text()
    (machine.home / "key").write_text("dummy-team-key")
    machine.configure(f'[profiles.team]\nbase_url = "{model.url}"\nkey_file = "~/key"')
    machine.spawn("hello", engine="gemini", profile="team")
    assert machine.wait()["status"] == "done"
    assert [request["keys"] for request in model.requests()] == [["dummy-team-key"]]
    assert psutil.Process(machine.agent()["pid"]).children() == []
    assert settings.read_text() == before


def test_a_turn_whose_tool_gemini_kills_on_sigterm_is_not_done(machine, model):
    model.install("gemini")
    machine.env["NODE_OPTIONS"] = "--no-warnings"
    machine.spawn("RUN: printenv NODE_OPTIONS", engine="gemini", permissions="all")
    machine.wait()
    assert machine.events(type="tool.ended")[0]["output"].strip() == "--no-warnings"
    machine.send("RUN: sh -c 'echo $$ > tool.pid; exec sleep 300'")
    tool = pid_in(machine.work / "tool.pid")
    os.kill(machine.agent()["pid"], signal.SIGTERM)
    assert machine.wait()["status"] == "interrupted"
    assert not is_alive(tool)
