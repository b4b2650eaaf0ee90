"""What an editor passes on beside text, and what it can choose."""

import base64
import json
from pathlib import Path

import pytest

from tests.support import puppet as puppets
from tests.support.editor import Editor
from tests.support.pictures import png
from tests.support.stored_text import files_holding
from trio_swarm.agents.storage.mcp_launchers import McpLaunchers
from trio_swarm.protocol.methods import McpServer

pytestmark = pytest.mark.slow

# A prompt with images is a list of blocks, which this has the puppet repeat.
REPEATING = "exec = lambda said, run=exec: done(result=json.dumps(said))"
SHOW_SERVERS = "done(result=' '.join(word for word in sys.argv if 'mcp' in word))"


def chosen(options):
    return {option["id"]: option["currentValue"] for option in options}


def only_agent(machine):
    (agent,) = machine.call("agent.list")["agents"]
    return agent


def test_images_and_embedded_files_are_passed_on(machine):
    puppets.install(machine, REPEATING)
    editor = Editor(machine)
    session = editor.new()
    one, other, pdf = (base64.b64encode(it).decode() for it in (png(), png(9), b"%PDF\xff"))
    image = {"type": "image", "mimeType": "image/png", "data": one}
    files = [
        {"uri": "file:///w/shot.png", "mimeType": "image/png", "blob": other},
        {"uri": "zed://x/../a b.pdf", "mimeType": "application/pdf", "blob": pdf},
    ]
    for blocks in ([image], [image, *({"type": "resource", "resource": it} for it in files)]):
        assert editor.stop_reason(editor.prompt(session, blocks)) == "end_turn"
    *images, text = json.loads(machine.wait(name=only_agent(machine)["id"])["result"])
    assert [block["source"]["data"] for block in images] == [one, other]
    assert Path(text["text"].rpartition(" is ")[2]).read_bytes() == b"%PDF\xff"
    refused = editor.reply_to(editor.prompt(session, [image | {"data": pdf}]))
    assert "Image 1 is not a PNG" in refused["error"]["message"]


def test_levels_and_models_are_chosen_before_and_after_the_first_prompt(machine):
    from acp import schema

    puppets.install(machine)
    machine.configure('[defaults]\npermissions = "edits"')
    editor = Editor(machine)
    opened = editor.call("session/new", cwd=str(machine.work), mcpServers=[])["result"]
    schema.NewSessionResponse.model_validate(opened)
    session = {"sessionId": opened["sessionId"]}
    assert opened["modes"]["currentModeId"] == "edits"
    assert chosen(opened["configOptions"]) == {"mode": "edits", "model": "default"}
    editor.call("session/set_mode", **session, modeId="ask")
    reply = editor.call("session/set_config_option", **session, configId="model", value="opus")
    assert chosen(reply["result"]["configOptions"]) == {"mode": "ask", "model": "opus"}
    assert editor.call("session/set_mode", **session, modeId="x")["error"]["code"] == -32602
    editor.stop_reason(editor.prompt(opened["sessionId"], "done()"))
    agent = only_agent(machine)
    assert (agent["permissions"], agent["model"]) == ("ask", "opus")

    editor.call("session/set_config_option", **session, configId="model", value="default")
    assert only_agent(machine)["model"] is None
    machine.swarm("set", agent["id"], "--permissions", "all")
    editor.hears(lambda _: editor.updates("current_mode_update"))
    loaded = editor.load(opened["sessionId"])["result"]
    assert chosen(loaded["configOptions"]) == {"mode": "all", "model": "default"}
    editor.check_against_the_schema()


def test_a_session_is_loaded_only_in_its_own_folder(machine):
    machine.spawn("true")
    (link := machine.root / "link").symlink_to(machine.work)
    editor = Editor(machine)
    for method in ("session/load", "session/resume"):
        refused = editor.call(method, sessionId="a", cwd=str(machine.home), mcpServers=[])
        assert f"works in {machine.work}" in refused["error"]["message"]
        assert "result" in editor.call(method, sessionId="a", cwd=str(link), mcpServers=[])


def test_a_cancel_is_answered_as_one_even_if_the_turn_was_done_first(machine):
    puppets.install(machine)
    editor = Editor(machine)
    session = editor.new()
    prompt = editor.prompt(session, "say('begun'); hear(); done(result='all of it')")
    editor.shows("begun")
    editor.cancel(session)
    assert editor.stop_reason(prompt) == "cancelled"
    editor.shows("t1 was done before the cancel")


@pytest.mark.parametrize(
    ("args", "is_secret"),
    [
        (["run", "-e", "DB_PASSWORD=hunter2", "image"], True),
        (["--header", "X-API-Key: 0123abcd"], True),
        (["--env=API_TOKEN=0123abcd"], True),
        (["--config", '{"token": "0123abcd"}'], True),
        (["--token", "0123abcd"], True),
        (["postgres://me:hunter2@db/shop"], True),
        (["-y", "@scope/server", "--port=80", "https://docs.example/a"], False),
    ],
)
def test_a_server_with_a_secret_among_its_arguments_is_kept_off_the_disk(root, args, is_secret):
    server, env = McpServer("s", "cat", tuple(args)), {"XDG_RUNTIME_DIR": str(root)}
    (launcher,) = McpLaunchers(str(root)).keep([server], env, ())
    assert ("trio-swarm-secrets" in launcher.script) == is_secret


def test_a_servers_secrets_go_with_a_reboot_and_come_back_with_the_editor(machine):
    puppets.install(machine)
    servers = [
        {"name": "plain one", "command": "cat", "args": ["it's"], "env": []},
        {"name": "keyed", "command": "cat", "args": ["--api-key=hunter2"], "env": []},
    ]
    editor = Editor(machine)
    session = editor.new(mcpServers=servers)
    editor.stop_reason(editor.prompt(session, SHOW_SERVERS))
    editor.leave()
    name = only_agent(machine)["id"]
    assert only_agent(machine)["mcp_servers"] == ["plain_one", "keyed"]
    assert files_holding(machine.state, "hunter2") == []

    machine.reboot()
    given = machine.ask(SHOW_SERVERS, name)["result"]
    assert ("plain_one" in given, "keyed" in given) == (True, False)
    assert "without the MCP server keyed, since a reboot" in machine.notices(name)[-1]
    editor = Editor(machine)
    editor.call("session/resume", sessionId=session, cwd=str(machine.work), mcpServers=servers)
    editor.stop_reason(editor.prompt(session, SHOW_SERVERS))
    assert "keyed" in machine.wait(name=name)["result"]
    machine.swarm("rm", name)
    assert list(machine.runtime.rglob("mcp-*")) == []
