"""What only Codex does: on the real engine, then lines that the stand-in cannot provoke."""

import json
import sys

import pytest

from tests.support.stored_text import files_holding
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.engines.base import Answer, Setup
from trio_swarm.engines.codex import headless as codex
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Usage

GATEWAY_KEY = "dummy-gateway-key-52ab90"
MCP_SERVER = """
import json, sys
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "horn", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "shout", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "LOUD"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.fixture
def engine(model):
    return model.install("codex")


@pytest.fixture
def spawn(machine, engine):
    return lambda prompt=None, **params: machine.spawn(prompt, engine="codex", **params)


def script(tool, argument):
    return "TOOL: exec " + json.dumps(f"text(await tools.{tool}({json.dumps(argument)}))")


def left_running(command):
    return script("exec_command", {"cmd": command, "yield_time_ms": 250})


def sleeper(name):
    return f"echo $$ > {name}.pid; exec sleep 300"


def open_request(machine):
    (request,) = until(lambda: machine.agent()["requests"])
    return request


def background(machine):
    return machine.events(type="background")[-1]["tasks"]


def test_a_command_that_outlives_its_turn_is_background_work_until_it_ends(machine, spawn):
    spawn(left_running("until test -e gate; do sleep 0.1; done; echo late"), permissions="all")
    assert machine.wait("t1")["status"] == "done"
    assert background(machine) == ["Shell: until test -e gate; do sleep 0.1; done; echo late"]
    (machine.work / "gate").touch()
    until(lambda: background(machine) == [])
    (ended,) = machine.events(type="tool.ended")
    assert (ended["ok"], ended["output"]) == (True, "late\n")
    assert machine.notices() == []


def test_cancel_ends_the_turns_command_first_and_background_work_next(machine, spawn):
    spawn(left_running(sleeper("server")), permissions="all")
    machine.wait("t1")
    machine.send(f"RUN: {sleeper('tool')}")
    server, tool = pid_in(machine.work / "server.pid"), pid_in(machine.work / "tool.pid")
    machine.swarm("cancel", "a")
    until(lambda: not is_alive(tool))
    assert is_alive(server)
    assert background(machine) == [f"Shell: {sleeper('server')}"]
    machine.swarm("cancel", "a")
    until(lambda: not is_alive(server) and background(machine) == [])
    assert machine.statuses() == ["done", "cancelled", "cancelled"]
    assert machine.notices() == []


def test_a_subagent_is_background_work_that_asks_and_can_be_cancelled(machine, spawn):
    task = json.dumps({"message": f"RUN: {sleeper('tool')}"})
    spawn(f"TOOL: multi_agent_v1.spawn_agent {task}", model="other-model")
    assert machine.wait("t1")["status"] == "done"
    assert "tool.pid" in open_request(machine)["title"]
    assert background(machine)[0].startswith("Subagent")
    machine.swarm("approve", "a")
    tool = pid_in(machine.work / "tool.pid")
    machine.swarm("cancel", "a")
    until(lambda: not is_alive(tool) and background(machine) == [])
    assert machine.statuses() == ["done", "cancelled"]
    assert machine.notices() == []


def test_an_approval_shows_the_command_and_folder_or_the_path_and_diff(machine, engine, spawn):
    spawn("RUN: touch one")
    request = open_request(machine)
    assert request["title"] == "Shell: touch one"
    assert "touch one" in request["detail"]
    assert f"cwd: {machine.work}" in request["detail"]
    machine.swarm("cancel", "a")
    machine.send(engine.write_file(machine.work / "two"))
    assert open_request(machine)["detail"].startswith(f"add {machine.work / 'two'}:\n  written")


def test_the_reason_for_a_denial_reaches_the_model_in_the_same_turn(machine, model, spawn):
    spawn("RUN: touch one")
    open_request(machine)
    machine.swarm("deny", "a", "use mkdir")
    assert machine.wait()["result"] == "ECHO: I denied that request: use mkdir"
    assert machine.statuses() == ["done"]


def test_edits_asks_about_every_way_out_of_the_folder(machine, engine, spawn):
    (machine.work / "link").symlink_to(machine.home)
    (machine.work / "dangling").symlink_to(machine.home / "new")
    (machine.work / "here").write_text("old\n")
    move = "*** Update File: here\n*** Move to: ../home/new\n@@\n-old\n+new"
    prompts = [engine.write_file(path) for path in ("link/new", "dangling", ".git/hooks/x")]
    spawn(permissions="edits")
    for prompt in (*prompts, script("apply_patch", f"*** Begin Patch\n{move}\n*** End Patch")):
        machine.send(prompt)
        assert open_request(machine)["title"].startswith("Edit: ")
        machine.swarm("cancel", "a")
    assert not (machine.home / "new").exists()


def test_edits_covers_a_folder_that_is_reached_through_a_link(machine, engine, spawn):
    (machine.root / "alias").symlink_to(machine.work)
    spawn(engine.write_file("new/file"), permissions="edits", cwd=str(machine.root / "alias"))
    assert machine.wait()["status"] == "done"
    assert (machine.work / "new" / "file").read_text() == "written\n"


def test_questions_are_put_one_at_a_time_and_answered_together(machine, spawn):
    options = [{"label": label, "description": f"The {label} one"} for label in ("red", "blue")]
    questions = [
        {"id": part, "header": part, "question": f"Which {part}?", "options": options}
        for part in ("roof", "door")
    ]
    spawn(
        "TOOL: request_user_input " + json.dumps({"questions": questions}),
        model="other-model",
        args=["--enable", "default_mode_request_user_input"],
    )
    for title, answer in (("Which roof?", "2"), ("Which door?", "green")):
        request = open_request(machine)
        assert (request["kind"], request["title"]) == ("question", title)
        assert request["options"] == ["red", "blue"]
        machine.swarm("answer", "a", answer)
    answers = json.loads(machine.wait()["result"].removeprefix("RESULT: "))["answers"]
    assert answers == {"roof": {"answers": ["blue"]}, "door": {"answers": ["green"]}}


def test_a_question_that_does_not_wait_is_part_of_the_reply(machine, spawn):
    spawn('TOOL: request_user_input_async {"questions": [{"title": "Which roof?"}]}')
    assert machine.wait()["result"].startswith("Which roof?\n\nRESULT:")


def test_an_mcp_call_is_a_tool_call_that_waits_for_approval(machine, spawn):
    (server := machine.root / "horn.py").write_text(MCP_SERVER)
    settings = f'mcp_servers.horn={{command="{sys.executable}",args=["{server}"],required=true}}'
    spawn(script("mcp__horn__shout", {"word": "kiwi"}), args=["-c", settings])
    assert "kiwi" in open_request(machine)["detail"]
    machine.swarm("approve", "--always", "a")
    assert machine.wait()["status"] == "done"
    (started,), (ended,) = machine.events(type="tool.started"), machine.events(type="tool.ended")
    assert (started["name"], ended["ok"], ended["output"]) == ("horn.shout", True, "LOUD")


def test_the_persons_settings_are_left_as_they_were(machine, spawn):
    machine.run("git", "init")
    (machine.work / "AGENTS.md").write_text("Always mention the quince.")
    settings = machine.home / ".codex" / "config.toml"
    before = settings.read_text()
    spawn("RUN: touch one")
    open_request(machine)
    machine.swarm("approve", "--always", "a")
    machine.wait()
    machine.swarm("set", "a", "--permissions", "all")
    assert machine.ask("RUN: touch two")["status"] == "done"
    assert settings.read_text() == before
    assert not (settings.parent / "rules").exists()
    (history,) = settings.parent.glob("sessions/**/*.jsonl")
    assert "quince" in history.read_text()


def test_a_conversation_taken_over_obeys_the_new_folder_and_permissions(machine, spawn):
    spawn("hello", permissions="all")
    conversation = machine.wait()["conversation"]
    machine.swarm("rm", "a")
    (other := machine.root / "other").mkdir()
    spawn("RUN: touch here", cwd=str(other), conversation=conversation)
    open_request(machine)
    machine.swarm("approve", "a")
    machine.wait()
    assert (other / "here").exists()


def test_a_conversation_open_elsewhere_is_not_called_lost(machine, spawn):
    spawn("hello")
    conversation = machine.wait()["conversation"]
    second = {"TRIO_SWARM_HOME": str(machine.root / "second")}
    words = ("run", "-e", "codex", "--conversation", conversation, "hi")
    ran = machine.swarm("--json", *words, env=second, status=None)
    assert "CONVERSATION_IN_USE" in ran.stdout + ran.stderr


def test_a_prompt_that_codex_refuses_fails_its_turn(machine, spawn):
    spawn("x" * (2**20 + 1))
    turn = machine.wait()
    assert (turn["status"], turn["error"]["code"]) == ("failed", "ENGINE_ERROR")
    assert machine.ask("shorter")["result"] == "ECHO: shorter"


def test_a_retry_is_a_notice_and_a_429_is_a_usage_limit(machine, spawn):
    spawn("FAIL: 500", args=["-c", "model_providers.standin.stream_max_retries=1"])
    assert machine.wait()["error"]["code"] == "ENGINE_ERROR"
    (notice,) = machine.notices()
    assert "1/1" in notice
    assert machine.ask("FAIL: 429")["error"]["code"] == "USAGE_LIMIT"


def test_a_provider_is_one_from_the_persons_settings(machine, model, spawn):
    with (machine.home / ".codex" / "config.toml").open("a") as settings:
        settings.write(f'[model_providers.second]\nname = "2"\nbase_url = "{model.url}/second"')
    spawn("hello", provider="second")
    assert machine.wait()["status"] == "done"
    assert [request["path"] for request in model.requests()] == ["/second/responses"]
    spawn("hello", name="b", provider="third")
    assert "third" in machine.reaches("b", state="failed")["reason"]["detail"]


def test_a_profiles_key_is_hidden_from_tools_and_stored_nowhere(machine, model, spawn):
    key_file = machine.root / "key"
    key_file.write_text(GATEWAY_KEY)
    machine.configure(f'[profiles.team]\nbase_url = "{model.url}/v1"\nkey_file = "{key_file}"')
    spawn("RUN: env", profile="team", permissions="all")
    machine.wait()
    output = model.requests()[-1]["messages"][-1]["text"]
    assert "TEST_MACHINE" in output
    assert GATEWAY_KEY not in output
    assert files_holding(machine.home, GATEWAY_KEY) == []


def test_a_sandbox_that_the_person_chose_is_kept(machine, spawn):
    spawn("RUN: touch free", permissions="all")
    spawn("RUN: touch confined", name="b", permissions="all", args=["-c", "sandbox_mode=read-only"])
    assert [machine.wait(name=name)["status"] for name in "ab"] == ["done", "done"]
    assert [path.name for path in machine.work.iterdir()] == ["free"]


def launch(**given):
    return Setup(command=["codex"], args=[], cwd="/w", folder="/f", env={}, **given)


def test_a_key_without_a_gateway_goes_to_openai_and_to_no_other_provider():
    invocation = codex.invoke(launch(permissions="ask", key=GATEWAY_KEY))
    assert 'base_url="https://api.openai.com/v1"' in " ".join(invocation.argv)
    with pytest.raises(SwarmError) as refusal:
        codex.invoke(launch(permissions="ask", key=GATEWAY_KEY, provider="ollama"))
    assert refusal.value.code == Code.PROFILE_UNSUPPORTED


class Talk:
    """A dialogue that has sent its first prompt, and the `Report` that records it."""

    def __init__(self):
        self.reported = []
        self.dialogue = codex.Codex.open(launch(permissions="ask"), self)
        self.hear(id="open", result={"thread": {"id": "main"}})
        self.dialogue.prompt("agent/t1", "hello", self)
        self.prompt_id = self.sent()["id"]

    def __getattr__(self, kind):
        return lambda *values, **named: self.reported.append((kind, (*values, *named.values())))

    def said(self, kind):
        return [values for name, values in self.reported if name == kind]

    def sent(self):
        return self.said("send")[-1][0]

    def hear(self, **message):
        self.dialogue.read(message, self)

    def notify(self, method, **params):
        self.hear(method=method, params={"threadId": "main", "turnId": "run"} | params)

    def accept(self):
        self.hear(id=self.prompt_id, result={"turn": {"id": "run"}})

    def finish(self, status="completed", id="run", **turn):
        self.notify("turn/completed", turn={"id": id, "status": status, **turn})


@pytest.fixture
def talk():
    talk = Talk()
    talk.accept()
    talk.notify("turn/started", turn={"id": "run"})
    return talk


def test_an_early_cancel_waits_until_there_is_a_turn_to_interrupt():
    talk = Talk()
    talk.accept()
    talk.dialogue.cancel(talk)
    assert talk.sent()["method"] == "turn/start"
    talk.notify("turn/started", turn={"id": "run"})
    assert talk.sent()["params"] == {"threadId": "main", "turnId": "run"}


@pytest.mark.parametrize("is_accepted_first", [False, True])
def test_a_turn_of_codexs_own_does_not_end_the_one_behind_it(is_accepted_first):
    talk = Talk()
    talk.notify("turn/started", turn={"id": "own"})
    steps = [lambda: talk.finish(id="own"), talk.accept]
    for step in reversed(steps) if is_accepted_first else steps:
        step()
    assert talk.said("end_turn") == []
    talk.finish()
    assert talk.said("end_turn") == [("done", None)]


def test_an_end_that_overtakes_the_reply_to_its_prompt_still_counts():
    talk = Talk()
    talk.finish()
    talk.accept()
    assert talk.said("end_turn") == [("done", None)]


def test_a_subagent_neither_speaks_in_our_turn_nor_ends_it(talk):
    talk.notify("turn/started", threadId="sub", turn={"id": "run"})
    talk.notify("item/agentMessage/delta", threadId="sub", itemId="m", delta="psst")
    talk.notify("turn/completed", threadId="sub", turn={"id": "run", "status": "completed"})
    assert talk.said("text") == talk.said("end_turn") == []


def test_a_command_that_starts_as_the_interrupt_lands_is_killed(talk):
    talk.finish("interrupted")
    talk.notify("item/started", item={"type": "commandExecution", "id": "c", "command": "make"})
    talk.hear(id=talk.sent()["id"], result={"data": [{"itemId": "c", "processId": "7"}]})
    assert talk.sent()["method"] == "thread/backgroundTerminals/terminate"
    assert talk.sent()["params"]["processId"] == "7"


def test_a_command_that_codex_no_longer_lists_is_not_background_work(talk):
    items = {n: {"type": "commandExecution", "id": n, "command": n} for n in ("on", "late", "lost")}
    for item in items.values():
        talk.notify("item/started", item=item)
    talk.finish()
    talk.hear(id=talk.sent()["id"], result={"data": [{"itemId": "on", "processId": "7"}]})
    assert talk.said("background")[-1] == (["Shell: on"],)
    talk.notify("item/completed", item=items["late"])
    talk.finish(id="next")
    assert [ended[:2] for ended in talk.said("tool_ended")] == [("late", True), ("lost", False)]


@pytest.mark.parametrize(
    ("turn", "code"),
    [
        (None, Code.ENGINE_ERROR),
        ({"status": "vanished"}, Code.ENGINE_ERROR),
        ({"status": "failed", "error": ["odd"]}, Code.ENGINE_ERROR),
        ({"error": {"codexErrorInfo": {"httpConnectionFailed": None}}}, Code.ENGINE_ERROR),
        ({"error": {"codexErrorInfo": "contextWindowExceeded"}}, Code.ENGINE_ERROR),
        ({"error": {"codexErrorInfo": "usageLimitExceeded"}}, Code.USAGE_LIMIT),
        ({"error": {"codexErrorInfo": "unauthorized"}}, Code.CREDENTIAL_REQUIRED),
    ],
)
def test_an_end_of_any_shape_fails_the_turn_with_its_code(talk, turn, code):
    talk.notify("turn/completed", turn=turn)
    ((status, reason),) = talk.said("end_turn")
    assert (status, reason.code) == ("failed", code)


def test_the_result_leaves_out_a_reply_that_broke_off(talk):
    talk.notify("item/agentMessage/delta", itemId="first", delta="The ans")
    talk.notify("error", willRetry=True, error={"message": "Reconnecting"})
    talk.finish(items=[{"type": "agentMessage", "text": "The answer."}])
    assert talk.said("end_turn") == [("done", "The answer.")]


def test_usage_leaves_out_cached_input_and_is_not_counted_twice(talk):
    last = {"inputTokens": 100, "cachedInputTokens": 60, "outputTokens": 5}
    for _ in range(2):
        used = {"total": {"totalTokens": 900}, "last": last}
        talk.notify("thread/tokenUsage/updated", tokenUsage=used)
    assert talk.said("usage") == [(Usage(40, 5, 60), None)]


def test_reasoning_is_a_thought_once_whether_streamed_or_whole(talk):
    talk.notify("item/reasoning/summaryTextDelta", itemId="one", delta="one")
    for name in ("one", "two"):
        talk.notify("item/completed", item={"type": "reasoning", "id": name, "summary": [name]})
    assert (talk.said("thought"), talk.said("text")) == ([("one",), ("two",)], [])


def test_a_web_search_is_a_tool_call(talk):
    for method in ("item/started", "item/completed"):
        talk.notify(method, item={"type": "webSearch", "id": "s", "query": "kiwi"})
    assert talk.said("tool_started") == [
        ("s", "webSearch", "webSearch: kiwi", {"query": "kiwi"}, None)
    ]
    assert talk.said("tool_ended") == [("s", True, "kiwi")]


def test_a_request_for_access_is_granted_only_what_was_shown(talk):
    wanted = {"permissions": {"network": {"enabled": True}}, "cwd": "/w"}
    talk.hear(id=0, method="item/permissions/requestApproval", params=wanted)
    ((ref, _, _, detail, *_),) = talk.said("ask")
    assert "network" in detail
    talk.dialogue.answer(ref, Answer(allow=True), talk)
    granted = {"permissions": wanted["permissions"], "scope": "turn"}
    assert talk.sent() == {"id": 0, "result": granted}


def test_no_request_that_a_person_cannot_answer_is_left_waiting(talk):
    talk.hear(id=talk.prompt_id, method="new/request")
    assert talk.sent()["error"]["code"] == -32601
    with pytest.raises(KeyError):
        talk.hear(id=1, method="item/fileChange/requestApproval", params={})
    assert talk.sent()["error"]["code"] == -32602
    talk.hear(id=2, method="mcpServer/elicitation/request", params={"serverName": "horn"})
    assert talk.sent() == {"id": 2, "result": {"action": "decline"}}
    talk.notify("new/notification")
    assert talk.said("unknown") == [("new/request",), ("new/notification",)]
    assert talk.said("ask") == talk.said("end_turn") == []
