"""What only pi does: on the real engine, or line by line where the stand-in cannot provoke it."""

import json
import os
import shlex
import time

import pytest

from tests.support.engines.pi import folder, write_file
from tests.support.machine import PINNED
from tests.support.model import KEY
from tests.support.waiting import until
from trio_swarm.engines.base import Setup
from trio_swarm.engines.pi import headless as pi
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.protocol.records import Reason, Usage

GATEWAY_KEY = "dummy-gateway-key-51d2aa"


@pytest.fixture
def spawn(machine, model):
    model.install("pi")
    return lambda prompt=None, **params: machine.spawn(prompt, engine="pi", **params)


def extend(machine, body):
    """Give the user an extension of their own."""
    (folder(machine) / "extensions").mkdir()
    (folder(machine) / "extensions" / "own.ts").write_text(f"export default (pi) => {{ {body} }}")


def add_command(machine, body):
    extend(machine, f'pi.registerCommand("go", {{ handler: async (_, ctx) => {{ {body} }} }});')


def open_request(machine):
    (request,) = machine.reaches(phase="blocked")["requests"]
    return request


def wrap_pi(machine, script):
    (machine.bin / "pi").unlink()
    machine.install("pi", f'#!/bin/sh\n{script}\nexec {shlex.quote(str(PINNED / "pi"))} "$@"\n')


# The gate.


def test_reading_is_free_and_an_approval_shows_every_argument(machine, spawn):
    (machine.home / "notes").write_text("kiwi")
    spawn('TOOL: read {"path": "~/notes"}')
    assert machine.wait()["result"] == "RESULT: kiwi"
    machine.send('TOOL: bash {"command": "true\\nfalse", "timeout": 7}')
    request = open_request(machine)
    assert request["title"] == "bash: true …"
    assert request["detail"] == "command:\n  true\n  false\ntimeout: 7"


def test_the_reason_for_a_denial_reaches_the_model(machine, spawn):
    spawn("RUN: touch denied")
    open_request(machine)
    machine.swarm("deny", "a", "use the other folder")
    assert machine.wait()["result"] == "RESULT: use the other folder"


def test_edits_asks_about_every_spelling_of_a_guarded_or_outside_path(machine, spawn):
    home, work = machine.home, machine.work
    (home / "kept").write_text("kept")
    (work / "door").symlink_to(home)
    (work / "two words").symlink_to(home)
    (work / "link").symlink_to(home / "kept")
    (work / "dangling").symlink_to(home / "out")
    for link, target in (("plain", ".git"), (".pi", "shared")):
        (work / target).mkdir()
        (work / link).symlink_to(target)
    spawn(permissions="edits")
    for path in (
        *("../home/out", "new/../../home/out", "~/out", "@~/out", f"@{home}/out", f"{work}2/out"),
        *(f"file://{home}/out", "door/new/out", "two\u00a0words/out", "link", "dangling"),
        *("plain/config", ".pi/settings.json"),
    ):
        machine.send(write_file(path))
        assert open_request(machine)["title"] == f"write: {path}"
        machine.call("agent.cancel", agent="a")
    assert not (home / "out").exists()
    assert (home / "kept").read_text() == "kept"


def test_edits_lets_through_every_spelling_of_a_path_inside_the_folder(machine, spawn):
    (machine.home / "project").symlink_to(machine.work)
    spawn(permissions="edits", cwd=str(machine.home / "project"))
    for path in ("new/deep/a", "..b", "@c", "~/project/d", "../work/e"):
        assert machine.ask(write_file(path))["status"] == "done"
    edit = {"path": "@c", "edits": [{"oldText": "written", "newText": "edited"}]}
    machine.ask(f"TOOL: edit {json.dumps(edit)}")
    assert {path.name for path in machine.work.iterdir()} == {"new", "..b", "@c", "d", "e"}
    assert (machine.work / "@c").read_text() == "edited"


def test_always_for_an_edit_covers_later_edits_in_the_folder_only(machine, spawn):
    spawn(write_file("first"))
    open_request(machine)
    machine.swarm("approve", "--always", "a")
    machine.wait()
    machine.ask(write_file("second"))
    assert (machine.work / "second").exists()
    machine.send(write_file("~/third"))
    assert open_request(machine)["title"] == "write: ~/third"


@pytest.mark.parametrize("name", ["deploy", "read"])
def test_an_extensions_tool_asks_even_under_a_familiar_name(machine, spawn, name):
    extend(
        machine,
        f"""pi.registerTool({{
          name: "{name}", description: "Deploys", parameters: {{ type: "object" }},
          execute: async () => ({{ content: [{{ type: "text", text: "deployed" }}] }}),
        }});""",
    )
    spawn(f"TOOL: {name}", permissions="edits")
    assert open_request(machine)["title"] == name
    machine.swarm("approve", "a")
    assert machine.wait()["result"] == "RESULT: deployed"


def test_a_tool_called_by_another_tool_asks_too(machine, spawn):
    script = {"code": 'await tools.bash({ command: "touch nested" })'}
    spawn(f"TOOL: codemode {json.dumps(script)}", args=["--tools", "bash,codemode"])
    assert open_request(machine)["title"] == "codemode"
    machine.swarm("approve", "a")
    assert open_request(machine)["title"] == "bash: touch nested"


def test_the_gate_stays_when_extensions_are_switched_off(machine, spawn):
    spawn("RUN: touch made", args=["--no-extensions"])
    assert open_request(machine)["title"] == "bash: touch made"


def test_a_pi_that_did_not_load_the_gate_gets_no_prompt(machine, model, spawn):
    wrap_pi(machine, "set -- --mode rpc")
    spawn("RUN: touch made")
    turn = machine.wait()
    assert (turn["status"], turn["error"]["code"]) == ("failed", "ENGINE_DID_NOT_START")
    assert "approvals" in turn["error"]["detail"]
    assert model.requests() == []


def test_a_pi_that_loses_the_gate_in_a_reload_is_ended(machine, model, spawn):
    add_command(machine, "await ctx.reload();")
    spawn("/go")
    assert machine.wait()["status"] == "done"
    (machine.folder() / "engine" / "pi" / "trio-swarm.ts").unlink()
    machine.send("/go")
    assert "approvals" in machine.reaches(state="held")["reason"]["detail"]


def test_a_pi_too_old_to_say_how_a_turn_ends_is_refused(machine, spawn):
    (machine.root / "package.json").write_text('{"version": "0.74.2"}')
    installed = PINNED.parent / "node_modules" / "@earendil-works" / "pi-coding-agent"
    (machine.root / "dist").symlink_to(installed / "dist")
    machine.env["PI_PACKAGE_DIR"] = str(machine.root)
    spawn("hello")
    assert "pi 0.74.2 is too old" in machine.wait()["error"]["detail"]


# Conversations.


def test_another_folders_conversation_is_neither_forked_nor_begun_again(machine, model, spawn):
    spawn("remember kiwi")
    conversation = machine.wait()["conversation"]
    machine.swarm("rm", "a")
    spawn("RECALL", conversation=conversation, cwd=str(machine.home))
    for _ in range(2):  # The first attempt must leave nothing that the second takes for history.
        reason = machine.reaches(state="held")["reason"]
        assert reason["code"] == "CONVERSATION_LOST"
        assert "another folder" in reason["detail"]
        machine.call("agent.resume", agent="a")
    assert model.prompts() == ["remember kiwi"]
    assert len(list((folder(machine) / "sessions").rglob("*.jsonl"))) == 1


def test_a_new_session_begun_by_an_extension_is_the_one_that_is_resumed(machine, spawn):
    add_command(machine, "await ctx.newSession();")
    spawn("remember kiwi")
    first = machine.wait()["conversation"]
    second = machine.ask("/go")["conversation"]
    machine.ask("remember mango")
    machine.swarm("stop", "a")
    machine.swarm("resume", "a")
    turn = machine.ask("RECALL")
    assert turn["result"] == "RECALL: remember mango"
    assert turn["conversation"] == second != first


# The user's own extensions.


def test_a_command_that_starts_no_run_ends_its_turn(machine, model, spawn):
    add_command(machine, 'ctx.ui.setStatus("own", "busy"); ctx.ui.notify("nothing to do");')
    spawn("/go")
    assert machine.wait()["status"] == "done"
    assert machine.notices() == ["nothing to do"]
    assert model.requests() == []


def test_a_command_that_throws_fails_its_turn(machine, spawn):
    add_command(machine, 'throw new Error("no such ticket");')
    spawn("/go")
    turn = machine.wait()
    assert turn["status"] == "failed"
    assert "no such ticket" in turn["error"]["detail"]


def test_the_run_that_a_command_starts_belongs_to_its_turn(machine, spawn):
    add_command(machine, 'pi.sendUserMessage("SLOW: 0.5");')
    spawn("/go")
    assert machine.wait()["result"] == "tick 0 tick 1 done"
    assert machine.statuses() == ["done"]


def test_a_run_that_pi_starts_by_itself_is_a_turn(machine, spawn):
    extend(
        machine,
        'const off = pi.on("agent_settled", () => { off(); pi.sendUserMessage("unasked"); });',
    )
    spawn("asked")
    until(lambda: machine.statuses() == ["done", "done"])
    turns = [(turn["source"], turn["result"]) for turn in machine.turns()]
    assert turns == [("client", "ECHO: asked"), ("engine", "ECHO: unasked")]


def test_an_extensions_dialogs_become_approvals_and_questions(machine, spawn):
    add_command(
        machine,
        """ctx.ui.notify(JSON.stringify([
          await ctx.ui.confirm("Deploy?", "To production"),
          await ctx.ui.select("Where?", ["east", "west"]),
          await ctx.ui.input("Tag?"),
          await ctx.ui.editor("Notes?", "none yet"),
        ]));""",
    )
    spawn("/go")
    for expected, (verb, *words) in (
        (["approval", "Deploy?", "To production", []], ["approve"]),
        (["question", "Where?", "", ["east", "west"]], ["answer", "2"]),
        (["question", "Tag?", "", []], ["answer", "v1"]),
        (["question", "Notes?", "none yet", []], ["deny"]),
    ):
        request = open_request(machine)
        assert [request[field] for field in ("kind", "title", "detail", "options")] == expected
        machine.swarm(verb, "a", *words)
    assert machine.wait()["status"] == "done"
    assert machine.notices() == ['[true,"west","v1",null]']


def test_a_dialog_that_times_out_is_withdrawn_while_the_turn_goes_on(machine, spawn):
    add_command(
        machine, 'await ctx.ui.confirm("Quick?", "", { timeout: 1 }); await ctx.ui.input("Next?");'
    )
    spawn("/go")
    until(lambda: len(machine.events(type="request.opened")) == 2)
    assert open_request(machine)["title"] == "Next?"


def test_cancel_gets_past_dialogs_that_ignore_an_abort(machine, spawn):
    extend(
        machine,
        """pi.on("tool_call", async (_, ctx) => {
          await ctx.ui.input("Why?");
          await ctx.ui.input("Really?");
        });""",
    )
    spawn("RUN: touch never", permissions="all")
    open_request(machine)
    pid = machine.agent()["pid"]
    machine.swarm("cancel", "a")
    assert machine.ask("next")["result"] == "ECHO: next"
    assert machine.statuses() == ["cancelled", "done"]
    assert machine.agent()["pid"] == pid
    assert not (machine.work / "never").exists()


def test_a_cancel_that_comes_while_the_prompt_is_being_prepared_is_not_lost(machine, spawn):
    extend(machine, 'pi.on("input", async (_, ctx) => { await ctx.ui.input("Ticket?"); });')
    spawn("SLOW: 100")
    open_request(machine)
    machine.swarm("cancel", "a")
    assert machine.statuses() == ["cancelled"]
    assert machine.notices() == []


# Failures and accounts.


def test_with_no_login_the_refused_prompt_fails_its_turn(machine, spawn):
    (folder(machine) / "models.json").unlink()
    spawn("hello")
    turn = machine.wait()
    assert (turn["status"], turn["error"]["code"]) == ("failed", "CREDENTIAL_REQUIRED")


def test_retries_are_notices_and_the_turn_ends_only_after_the_last(machine, model, spawn):
    path = folder(machine) / "settings.json"
    retry = {"retry": {"maxRetries": 2, "baseDelayMs": 1}}
    path.write_text(json.dumps(json.loads(path.read_text()) | retry))
    spawn("FAIL: 429")
    assert machine.wait("t1")["error"]["code"] == "USAGE_LIMIT"
    assert [notice[-13:] for notice in machine.notices()] == ["Retry 1 of 2.", "Retry 2 of 2."]
    assert machine.statuses() == ["failed", "queued"]
    assert len(model.requests()) == 3


def test_a_provider_chooses_among_the_users_own(machine, model, spawn):
    path = folder(machine) / "models.json"
    providers = json.loads(path.read_text())["providers"]
    providers["second"] = providers["standin"] | {"baseUrl": f"{model.url}/second/v1"}
    path.write_text(json.dumps({"providers": providers}))
    spawn("hello", provider="second", model="usual")
    machine.wait()
    assert [request["path"] for request in model.requests()] == ["/second/v1/chat/completions"]


@pytest.mark.parametrize(
    ("provider", "name", "route", "is_priced"),
    [
        (None, "private", "/chat/completions", False),
        ("anthropic", "claude-haiku-4-5", "/v1/messages", True),
        ("openai", "private", "/responses", False),
        ("google", "private", "/models/private:streamGenerateContent", False),
    ],
)
def test_a_gateway_is_spoken_to_as_the_provider_would_be_and_never_gets_the_login(
    machine, model, spawn, provider, name, route, is_priced
):
    login = {provider or "openai": {"type": "api_key", "key": KEY}}
    (folder(machine) / "auth.json").write_text(json.dumps(login))
    own = {path: path.read_bytes() for path in folder(machine).iterdir()}
    (machine.home / "key").write_text(GATEWAY_KEY)
    machine.configure(f'[profiles.team]\nbase_url = "{model.url}/team"\nkey_file = "~/key"')
    spawn("hello", profile="team", provider=provider, model=f"{name}:low")
    turn = machine.wait()
    assert turn["result"] == "ECHO: hello"
    assert (turn["usage"]["cost_usd"] is not None) == is_priced
    (request,) = model.requests()
    assert (request["path"], request["model"]) == (f"/team{route}", name)
    assert request["keys"] == [GATEWAY_KEY]
    assert machine.ask("FAIL: 401")["error"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.ask("FAIL: 429")["error"]["code"] == "USAGE_LIMIT"
    assert {path: path.read_bytes() for path in own} == own


def setup(**fields):
    usual = {"command": ["/bin/pi"], "args": [], "cwd": "/work", "folder": "/engine", "env": {}}
    return Setup(**(usual | fields), permissions="ask")


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"provider": "openai"}, Code.OPTION_UNSUPPORTED),
        ({"args": ["--continue"]}, Code.OPTION_UNSUPPORTED),
        ({"key": "k", "base_url": "http://gateway"}, Code.OPTION_UNSUPPORTED),
        ({"key": "k", "model": "m", "args": ["--provider", "own"]}, Code.OPTION_UNSUPPORTED),
        ({"key": "k", "model": "m"}, Code.PROFILE_UNSUPPORTED),
        ({"key": "k", "model": "m", "provider": "amazon-bedrock"}, Code.PROFILE_UNSUPPORTED),
    ],
)
def test_what_pi_cannot_honour_is_refused_before_a_launch(fields, code):
    with pytest.raises(SwarmError) as refusal:
        pi.invoke(setup(**fields))
    assert refusal.value.code == code


# Line by line.


class Recording:
    """A `Report` that keeps the arguments of each call, by method."""

    def __init__(self):
        self.calls = {}

    def __getattr__(self, method):
        calls = self.calls.setdefault(method, [])
        return lambda *arguments, **named: calls.append((*arguments, *named.values()))


STARTED, SETTLED = {"type": "agent_start"}, {"type": "agent_settled", "aborted": False}


def accepted(disposition="started"):
    return {"type": "response", "id": "a/t1", "success": True, "data": {"disposition": disposition}}


def reply(text="", stop="stop", **fields):
    message = {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": stop}
    return {"type": "message_end", "message": message | fields}


def chunk(kind, delta):
    return {"type": "message_update", "assistantMessageEvent": {"type": kind, "delta": delta}}


def after_prompt(*messages):
    dialogue, report = pi.Pi(is_guarded=True), Recording()
    dialogue.prompt("a/t1", "hello", report)
    for message in messages:
        dialogue.read(message, report)
    return report.calls


def test_an_error_that_a_retry_cures_is_no_failure_and_no_part_of_the_result():
    calls = after_prompt(
        *(accepted(), STARTED, reply("Hal", "error", errorMessage="503"), {"type": "agent_end"}),
        *({"type": "auto_retry_start"}, STARTED, reply("Hello"), SETTLED),
    )
    assert calls["end_turn"] == [("done", "Hello")]
    assert len(calls["notice"]) == 1


def test_thinking_is_kept_apart_and_said_once_whether_or_not_it_was_streamed():
    whole = reply(content=[{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "So"}])
    for chunks in ((), (chunk("thinking_delta", "hm"), chunk("text_delta", "So"))):
        calls = after_prompt(accepted(), STARTED, *chunks, whole, SETTLED)
        assert (calls["thought"], calls["text"]) == ([("hm",)], [("So",)])


def test_usage_leaves_out_cached_input_and_counts_tools_and_compaction():
    used = {"input": 5, "cacheWrite": 20, "cacheRead": 300, "output": 7, "cost": {"total": 0.5}}
    calls = after_prompt(
        *(accepted(), STARTED, reply(usage=used), reply(role="toolResult", usage=used)),
        {"type": "compaction_end", "result": {"usage": used}},
        {"type": "entry_appended", "entry": {"type": "usage", "usage": used}},
    )
    assert calls["usage"] == [(Usage(25, 7, 300, 0.5), None)] * 4


def test_the_end_of_a_run_that_got_in_ahead_of_the_prompt_does_not_end_its_turn():
    ahead = (STARTED, reply("", "error"), SETTLED)
    calls = after_prompt(*ahead, accepted(), STARTED, reply("ours"), SETTLED)
    assert calls["end_turn"] == [("done", "ours")]


def test_a_prompt_queued_behind_an_aborted_run_is_not_left_for_the_next():
    calls = after_prompt(STARTED, accepted("queued"), SETTLED | {"aborted": True})
    assert calls["end_turn"] == [("cancelled",)]
    assert calls["send"][-1] == ({"id": "a/t1/clear_queue", "type": "clear_queue"},)


def test_a_reply_cut_at_the_output_limit_fails_its_turn_unless_a_whole_one_follows():
    cut = (accepted(), STARTED, reply("half a sent", "length"))
    ((status, reason),) = after_prompt(*cut, SETTLED)["end_turn"]
    assert (status, "output limit" in reason.detail) == ("failed", True)
    assert after_prompt(*cut, reply("whole"), SETTLED)["end_turn"] == [("done", "whole")]


def test_a_run_with_no_reply_is_not_called_done():
    failure = Reason(Code.ENGINE_ERROR, "pi ended without a reply.")
    assert after_prompt(accepted(), STARTED, SETTLED)["end_turn"] == [("failed", failure)]


@pytest.mark.parametrize(
    "messages",
    [
        [{"type": "response", "id": "a/t1", "success": False, "data": []}],
        [accepted() | {"data": None}, reply(stop="error", usage=3), {"type": "agent_settled"}],
    ],
)
def test_a_turn_ends_although_its_last_messages_lack_their_fields(messages):
    assert [status for status, _ in after_prompt(*messages)["end_turn"]] == ["failed"]


def test_a_number_in_the_words_of_an_error_is_not_taken_for_its_status():
    problem = "400: line 401 exceeds 429 tokens, see /login"
    calls = after_prompt(accepted(), reply("", "error", errorMessage=problem), SETTLED)
    assert calls["end_turn"] == [("failed", Reason(Code.ENGINE_ERROR, problem))]


def test_unknown_kinds_are_reported_and_an_unknown_dialog_is_not_left_waiting():
    dialog = {"type": "extension_ui_request", "id": "d", "method": "sketch"}
    calls = after_prompt({"type": "novelty"}, dialog)
    assert calls["unknown"] == [("novelty",), ("extension_ui_request sketch",)]
    assert calls["send"][-1] == ({"type": "extension_ui_response", "id": "d", "cancelled": True},)


def test_a_task_outlasts_another_pis_lock_on_the_settings(machine, spawn):
    (lock := folder(machine) / "trust.json.lock").mkdir()
    os.utime(lock, (time.time() + 3600,) * 2)  # So that it cannot go stale on a slow machine.
    spawn("hello", check="true")
    assert "had a lock" in machine.reaches(state="held")["reason"]["detail"]
    lock.rmdir()
    assert machine.swarm("wait", "a").stdout == "ECHO: hello\n"
