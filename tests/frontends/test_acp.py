"""`swarm acp`, message by message."""

import contextlib
import json
from types import SimpleNamespace

import msgspec
import pytest
import trio
import trio.testing

from tests.support import spent_puppet
from tests.support.editor import Editor
from tests.support.waiting import until
from trio_swarm.frontends.acp import following, prompts, view
from trio_swarm.protocol import events, limits
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Agent

HOLD = "until [ -e go ]; do sleep 0.02; done"
TOOL = """
call = {"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "make deploy"}}
emit(type="assistant", message={"content": [call]})
"""
QUESTION = """
question = {"question": "Which store?", "options": [{"label": "2"}, {"label": "1"}]}
request = {"subtype": "can_use_tool", "tool_name": "AskUserQuestion"}
emit(type="control_request", request_id="q", request=request | {"input": {"questions": [question]}})
reply = hear()["response"]["response"]
done(result=reply.get("updatedInput", {}).get("answers", {}).get("Which store?", "declined"))
"""
RESTING = msgspec.convert(
    dict.fromkeys(field.name for field in msgspec.structs.fields(Agent) if field.required)
    | dict.fromkeys(("id", "name", "task", "engine", "cwd"), "a")
    | dict.fromkeys(("created_at", "active_at"), "2027-01-05T09:00:00Z")
    | {"permissions": "ask", "state": "live", "phase": "idle", "threading": "single"}
    | {"queued": 0, "requests": [], "background": [], "usage": {}}
    | {"last_seq": 0, "terminal": False},
    Agent,
)


@pytest.fixture
def editor(machine):
    opened = []

    def open_editor(*flags, **capabilities):
        opened.append(Editor(machine, *flags, **capabilities))
        return opened[-1]

    yield open_editor
    for one in opened:
        assert "Traceback" not in one.leave()
        one.check_against_the_schema()


def watch(nursery, monkeypatch, follow):
    """What an editor is shown, with `follow` in the daemon's place."""
    monkeypatch.setattr(view, "follow", follow)
    shown = []
    wire = SimpleNamespace(
        notify=lambda *said: shown.append(said), keep_pace=trio.lowlevel.checkpoint
    )
    view.EditorView(view.Editor(wire, nursery), "a", RESTING, lambda _: None).go_live(0)
    return shown


def test_mentions_stay_in_their_sentence_and_embedded_text_follows_it():
    blocks = [
        {"type": "text", "text": "Compare "},
        {"type": "resource_link", "name": "a b.py", "uri": "file:///src/a%20b.py#L1:2"},
        {"type": "text", "text": "with"},
        {"type": "resource", "resource": {"uri": "zed:///buffer", "text": "```\nx\n```\n"}},
        {"type": "text", "text": "Be brief."},
        {"type": "text", "text": "Thanks."},
    ]
    assert prompts.content_of(msgspec.convert(blocks, list[prompts.Block]), None).text == (
        "Compare /src/a b.py#L1:2 with zed:///buffer Be brief.\n\nThanks."
        "\n\nzed:///buffer:\n````\n```\nx\n```\n````"
    )


async def test_a_missing_daemon_is_mentioned_once_and_not_at_once(mock_clock, nursery, monkeypatch):
    @contextlib.asynccontextmanager
    async def subscribe(*_, **__):
        raise SwarmError(Code.DAEMON_NOT_RUNNING, "The daemon was stopped.")
        yield

    monkeypatch.setattr(following.Client, "subscribe", subscribe)
    reports = []
    nursery.start_soon(following.follow, "a", 0, None, reports.append)
    for moment, count in ((0, 0), (1, 0), (2, 0), (2.999, 0), (3, 1), (4, 1), (60, 1)):
        mock_clock.jump(moment - trio.current_time())
        await trio.testing.wait_all_tasks_blocked()
        assert len(reports) == count, moment


async def test_a_wait_for_a_place_is_mentioned_once_and_not_at_once(
    mock_clock, nursery, monkeypatch
):
    changes, heard = trio.open_memory_channel(1)

    async def follow(agent, after, take, report):
        async for changed in heard:
            await take(events.Updated(agent, 1, None, changes=changed))

    shown = watch(nursery, monkeypatch, follow)
    for moment, changed, count in (
        (0, {"phase": "queued"}, 0),
        (1, {"phase": "working"}, 0),
        (10, {"phase": "queued"}, 0),
        (11.999, {"queued": 2}, 0),
        (12, {}, 1),
        (13, {"state": "asleep"}, 1),
        (60, {}, 1),
    ):
        mock_clock.jump(moment - trio.current_time())
        changes.send_nowait(changed)
        await trio.testing.wait_all_tasks_blocked()
        assert len(shown) == count, moment
    assert "limits.max_working" in str(shown)


async def test_a_damaged_record_is_not_blamed_on_a_missing_daemon(nursery, monkeypatch):
    async def follow(agent, after, take, report):
        await take(events.TurnQueued(agent, 1, None, "t1", prompt="hello", source="client"))
        report(SwarmError(Code.DAMAGED_RECORD, "meta.json is damaged."))

    shown = watch(nursery, monkeypatch, follow)
    await trio.testing.wait_all_tasks_blocked()
    assert "cannot be followed" in str(shown)
    assert "meta.json is damaged." in str(shown)


def test_cancel_with_a_turn_ends_that_turn_and_no_other(machine):
    machine.spawn(HOLD)
    machine.reaches(phase="working")
    for _ in range(2):
        machine.send(HOLD)
    for turn in ("t3", "t3", "t1", "t1"):
        machine.call("agent.cancel", agent="a", turn=turn)
    (machine.work / "go").touch()
    machine.wait("t2")
    assert machine.statuses() == ["cancelled", "done", "cancelled"]
    assert machine.refusal("agent.cancel", agent="a", turn="t9").code == "TURN_NOT_FOUND"


@pytest.mark.slow
def test_an_agent_exists_from_the_first_prompt_and_is_found_again(machine, editor):
    first = editor("-e", "shell", "--scope", "window")
    servers = [{"name": "tracker", "type": "http", "url": "http://127.0.0.1:9/", "headers": []}]
    unused, session = first.new(), first.new(mcpServers=servers)
    assert machine.call("agent.list")["agents"] == []
    for script in ("echo one", "echo two"):
        assert first.stop_reason(first.prompt(session, script)) == "end_turn"
    remark, _, replies = first.text().rpartition("\n\n")
    assert "only those that are commands" in remark
    assert (remark.count("tracker"), replies) == (1, "one\ntwo\n")
    assert machine.agent("echo-one")["scope"] == "window"

    machine.spawn("true", name="elsewhere", cwd="/")
    second = editor()
    (listed,) = second.call("session/list", cwd=str(machine.work))["result"]["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "echo-one: echo one")
    (link := machine.root / "link").symlink_to(machine.work)
    assert second.call("session/list", cwd=str(link))["result"]["sessions"][0]["cwd"] == str(link)
    assert len(second.call("session/list")["result"]["sessions"]) == 2
    assert second.load(unused)["error"]["code"] == -32002
    assert second.load(session, "session/resume")["result"]["modes"]["currentModeId"] == "ask"
    assert second.text() == ""
    loaded = second.load(session)
    assert second.text() == "[echo one]one\n[echo two]two\n"
    assert second.heard[-1] is loaded

    waiting = second.prompt(session, f"echo three; {HOLD}")
    first.shows(f"[echo three; {HOLD}]three")
    machine.swarm("rm", "--force", "echo-one")
    assert second.stop_reason(waiting) == "cancelled"
    first.shows("The agent was removed.")
    assert first.reply_to(first.prompt(session, "true"))["error"]["code"] == -32002
    assert first.load(session)["error"]["code"] == -32002

    for folder in ("/", str(machine.work)):  # A name may come to mean another agent.
        first.call("session/resume", sessionId="elsewhere", cwd=folder)
        assert first.stop_reason(first.prompt("elsewhere", "true")) == "end_turn"
        machine.call("agent.remove", agent="elsewhere")
        machine.spawn(name="elsewhere")


@pytest.mark.slow
def test_a_turn_that_did_not_finish_never_looks_finished(machine, puppet, editor):
    puppet(TOOL + "say('half'); os._exit(7)")
    machine.wait()
    zed = editor()
    zed.load("a")
    assert "Turn t1 failed." in zed.text()
    assert zed.cards() == [("Bash: make deploy", "failed")]

    refused = "done(is_error=True, api_error_status=401, result='Bad key')"
    error = zed.reply_to(zed.prompt("a", refused))["error"]
    assert (error["code"], error["data"]["code"]) == (-32603, "CREDENTIAL_REQUIRED")

    cut = zed.prompt("a", TOOL + "say('so far'); time.sleep(100)")
    zed.shows("so far")
    machine.swarm("daemon", "stop", "--agents")
    machine.swarm("daemon", "start")
    error = zed.reply_to(cut)["error"]
    assert error["data"]["code"] == "INTERRUPTED"
    assert error["message"].startswith("Turn t3 was interrupted")
    assert zed.cards() == [("Bash: make deploy", "failed")] * 2


@pytest.mark.slow
def test_a_usage_limit_is_told_once_with_the_turn_that_goes_on(machine, editor):
    spent_puppet.install(machine)
    zed = editor("-e", "claude")
    error = zed.reply_to(zed.prompt(session := zed.new(), spent_puppet.HIT_LIMIT))["error"]
    assert error["message"] == "Turn t1 failed. Do not send it again: t2 picks it up. Out of quota"
    zed.shows("It goes on by itself")
    machine.swarm("daemon", "restart")
    zed.prompt(session, "done()")
    zed.shows("It waits for t2.\n\n\n\n> **swarm:** The agent is held.")
    assert zed.text().count("The agent is held.") == 2
    machine.call("agent.resume", agent="info")
    zed.shows("Turn t2 is to pick up t1.")
    assert zed.updates("user_message_chunk") == []


@pytest.mark.slow
def test_cancel_ends_the_editors_own_prompt_and_not_that_of_another_client(machine, editor):
    machine.spawn(f"echo theirs; {HOLD}")
    until(machine.text)
    zed = editor("-e", "shell")
    zed.load("a")
    assert "Not finished yet: t1." in zed.text()
    mine = zed.prompt("a", "touch mine")
    zed.cancel("a")  # Before the daemon has even accepted it.
    assert zed.stop_reason(mine) == "cancelled"
    assert machine.statuses() == ["working", "cancelled"]

    machine.send("echo queued")
    mine = zed.prompt("a", "echo mine")
    zed.shows("Your prompt is t4. It waits for t1, t3.")
    (machine.work / "go").touch()
    assert zed.stop_reason(mine) == "end_turn"
    assert zed.text().endswith("[echo queued]queued\n\n\n> **swarm:** Turn t3 is done.\n\nmine\n")

    machine.send("echo endless; sleep 100")
    zed.shows("]endless")
    zed.cancel("a")
    zed.shows("Turn t5 was cancelled.")
    first = zed.prompt(session := zed.new(), "sleep 100")
    zed.cancel(session)
    assert zed.stop_reason(first) == "cancelled"


@pytest.mark.slow
def test_an_answer_goes_to_the_request_that_was_shown_and_to_no_other(machine, puppet, editor):
    puppet()
    zed = editor()
    zed.load("a")
    turn = zed.prompt("a", TOOL + "ask('1', 'make deploy'); hear(); ask('2', 'rm -r ~'); hear()")
    deploy = zed.is_asked("command: make deploy")
    assert deploy["params"]["toolCall"]["toolCallId"] == zed.updates("tool_call")[0]["toolCallId"]
    machine.swarm("approve", "a")
    zed.hears(lambda heard: heard.get("params") == {"requestId": deploy["id"]})
    removal = zed.is_asked("rm -r ~")
    zed.choose(deploy, "Always allow")
    zed.send(id=removal["id"], result={"outcome": {"outcome": "cancelled"}})
    zed.shows("swarm approve a --request r2")

    later = editor()
    later.load("a", "session/resume")
    asked = later.is_asked("rm -r ~")
    machine.kill_daemon()
    later.choose(asked, "Deny")
    later.hears(lambda _: ("Bash: rm -r ~", "failed") in later.cards())
    outcomes = [event["outcome"] for event in machine.events(type="request.closed")]
    assert outcomes == ["allowed", "denied"]
    zed.cancel("a")
    assert zed.stop_reason(turn) == "cancelled"

    twice = zed.prompt("a", "for n in '34': ask(n, 'make test'); hear()\ndone()")
    zed.choose(zed.is_asked("make test"), "Always allow")
    assert zed.stop_reason(twice) == "end_turn"
    assert sum(heard.get("method") == "session/request_permission" for heard in zed.heard) == 3

    # ACP has an editor that cancels dismiss its dialogs. That leaves nobody waiting.
    slow_to_stop = "hear(); time.sleep(0.5); done(terminal_reason='aborted_tools')"
    turn = zed.prompt("a", f"ask('5', 'make clean'); {slow_to_stop}")
    asked = zed.is_asked("make clean")
    zed.cancel("a")
    zed.send(id=asked["id"], result={"outcome": {"outcome": "cancelled"}})
    assert zed.stop_reason(turn) == "cancelled"
    assert zed.text().count("waits for an answer") == 1


@pytest.mark.slow
def test_a_question_is_a_form_where_the_editor_has_them_and_buttons_elsewhere(
    machine, puppet, editor
):
    puppet(QUESTION)
    plain, with_forms = editor(), editor(elicitation={"form": {}})
    plain.load("a")
    asked = plain.is_asked("swarm answer a --request r1 TEXT")
    assert [option["name"] for option in asked["params"]["options"]] == ["2", "1", "Decline"]
    plain.choose(asked, "2")
    assert machine.wait()["result"] == "2"

    with_forms.load("a")
    assert with_forms.cards() == [("Which store?", "completed")]
    for reply, result in (
        ({"action": "accept", "content": {"choice": "1", "text": ""}}, "1"),
        ({"action": "accept", "content": {"text": "Postgres"}}, "Postgres"),
        ({"action": "decline"}, "declined"),
    ):
        with_forms.heard.clear()
        turn = with_forms.prompt("a", QUESTION)
        with_forms.send(id=with_forms.is_asked("requestedSchema")["id"], result=reply)
        assert with_forms.stop_reason(turn) == "end_turn"
        assert machine.wait()["result"] == result


@pytest.mark.slow
def test_the_daemon_may_die_restart_or_be_stopped_and_each_prompt_runs_once(machine, editor):
    zed = editor("-e", "shell")
    turn = zed.prompt(session := zed.new(), f"echo before; {HOLD}; echo after")
    zed.shows("before")
    machine.kill_daemon()
    machine.swarm("daemon", "restart")
    (machine.work / "go").touch()
    assert zed.stop_reason(turn) == "end_turn"
    assert zed.text() == "before\nafter\n"

    turns = [zed.prompt(session, f"echo {number} >> ran") for number in range(30)]
    until((machine.work / "ran").exists)
    machine.kill_daemon()
    assert {zed.stop_reason(turn) for turn in turns} == {"end_turn"}
    assert (machine.work / "ran").read_text().split() == list(map(str, range(30)))

    turn = zed.prompt(session, f"rm go; echo again; {HOLD}")
    zed.shows("again")
    machine.swarm("daemon", "stop")
    zed.shows("The daemon was stopped.")
    assert not (machine.state / "run" / "daemon.sock").exists()
    (machine.work / "go").touch()
    assert zed.stop_reason(zed.prompt(session, "true")) == zed.stop_reason(turn) == "end_turn"
    assert zed.text().count("There is no daemon") == 1


@pytest.mark.slow
def test_bad_messages_get_one_line_each_and_the_next_is_served(machine):
    machine.configure("nonsense")
    zed = Editor(machine, "-e", "shell")
    assert "config.toml" in zed.call("session/new", cwd="/")["error"]["message"]
    machine.configure("")
    session = zed.new()
    for line in (
        "{",
        "[]",
        "x" * (limits.CLIENT_LINE + 1),
        "",
        json.dumps({"id": 99, "result": 1}),
    ):
        zed.write(line)
    zed.send(method="_vendor/news")
    audio = {"type": "audio", "data": "", "mimeType": "audio/wav"}
    for number, code, words in (
        (zed.begin("session/frob"), -32601, "session/frob"),
        (zed.begin("session/new"), -32602, "cwd"),
        (zed.begin("session/new", cwd="relative"), -32602, "absolute"),
        (zed.begin("session/list", cwd="/no\0where"), -32602, "absolute"),
        (zed.prompt("nope", "true"), -32002, "Load or resume"),
        (zed.prompt(session, " "), -32602, "empty"),
        (zed.prompt(session, [audio]), -32602, "Text, images and files"),
    ):
        error = zed.reply_to(number)["error"]
        assert error["code"] == code
        assert words in error["message"]
    zed.prompt(session, "touch sent-just-before-leaving")
    assert len(zed.leave().splitlines()) == 3
    assert machine.wait(name="touch")["status"] == "done"
