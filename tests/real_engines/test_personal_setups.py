"""Real engines behind a proxy, with their own keys and key bindings, and as `doctor` sees them."""

import json
import sys

import pytest

from tests.support import puppet
from tests.support.engines import NAMES
from tests.support.machine import CHECKOUT
from tests.support.model import KEY
from tests.support.namespaces import system_program
from tests.support.needs import need

FREE_PORT = "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])"


def test_opencode_reaches_its_own_server_past_a_proxy_that_does_not(machine, model):
    need("tinyproxy")
    model.install("opencode")
    port = machine.run(sys.executable, "-c", FREE_PORT).stdout.strip()
    (settings := machine.root / "proxy.conf").write_text(
        f"Listen 127.0.0.1\nPort {port}\nDeny 127.0.0.1\nLogLevel Info\n"
    )
    proxy = machine.start(system_program("tinyproxy"), "-d", "-c", settings)
    next(line for line in proxy.stdout if "Accepting connections" in line)
    env = {"HTTP_PROXY": f"http://127.0.0.1:{port}", "NO_PROXY": "intranet.example"}
    machine.spawn("hello", engine="opencode", env=machine.env | env)
    assert machine.wait()["result"] == "ECHO: hello"


def test_a_key_that_codexs_settings_name_outlives_a_reboot(machine, model):
    model.install("codex")
    machine.spawn("one", engine="codex", env=machine.env | {"AWS_SECRET_ACCESS_KEY": "hush"})
    machine.wait()
    stored = (machine.folder() / "env.json").read_text()
    assert (KEY in stored, "hush" in stored) == (True, False)
    machine.reboot()
    assert machine.ask("two")["result"] == "ECHO: two"


def test_claude_is_given_prompts_with_whatever_key_submits_them(machine, model):
    need("tmux")
    model.install("claude").accept_dialogs(machine)
    (machine.home / ".claude").mkdir()

    def ask_with(bindings):
        blocks = [{"context": "Chat", "bindings": {"enter": "chat:newline"} | bindings}]
        (machine.home / ".claude/keybindings.json").write_text(json.dumps({"bindings": blocks}))
        name = f"a{len(machine.call('agent.list')['agents'])}"
        machine.spawn("two\nlines", name, engine="claude", terminal=True)
        turn = machine.wait(name=name)
        machine.call("agent.stop", agent=name)
        return turn

    for keys in ("ctrl+enter", "meta+enter", "ctrl+x ctrl+s"):
        assert ask_with({keys: "chat:submit"})["status"] == "done", keys
    refused = ask_with({})
    assert refused["status"] == "failed"
    assert "keybindings.json leaves no key" in refused["error"]["detail"]
    assert model.prompts() == ["two\nlines"] * 3


@pytest.mark.parametrize("is_logged_in", [True, False])
def test_doctor_tells_who_is_logged_in_and_asks_no_model(machine, model, is_logged_in):
    before = dict(machine.env)
    for name in NAMES:
        model.install(name)
    if not is_logged_in:
        machine.env = before | {"HOME": str(machine.work), "PI_OFFLINE": "1"}
    checks = machine.call("engine.check", env=machine.env)["engines"]
    expected = dict.fromkeys(NAMES, is_logged_in) | {"opencode": None, "shell": None}
    assert {check["name"]: check["logged_in"] for check in checks} == expected
    assert [check["newer_than_tested"] for check in checks] == [None] * len(checks)
    assert model.requests() == []


def test_doctor_words_a_newer_version_and_a_missing_login(machine):
    version = "if '--version' in sys.argv: sys.exit(print('99.0.1'))"
    status = "if 'auth' in sys.argv: sys.exit(emit(loggedIn='ANTHROPIC_API_KEY' in os.environ))"
    puppet.install(machine, f"{version}\n{status}")
    said = machine.swarm("doctor").stdout
    assert "- claude    not logged in · 99.0.1" in said
    assert "claude auth login" in said
    said = machine.swarm("doctor", env={"ANTHROPIC_API_KEY": KEY}).stdout
    pinned = json.loads((CHECKOUT / "tests/pinned-engines.json").read_text())["dependencies"]
    assert f"newer than the tested {pinned['@anthropic-ai/claude-code']} · logged in" in said
