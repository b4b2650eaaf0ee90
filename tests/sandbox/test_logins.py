"""A login that refreshes its token, in a sandbox. The engines ask for their vendors' real hosts."""

import json
import sys

import pytest

from tests.support.machine import CHECKOUT
from tests.support.stored_text import files_holding
from tests.support.vendor_server import jwt
from tests.support.waiting import until
from trio_swarm.sandbox.wrapper.logins import LoginCopy, with_new_tokens

HOSTS = (
    *("api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com"),
    *("oauth2.googleapis.com", "cloudcode-pa.googleapis.com"),
)
OLD = {"type": "oauth", "access": "old-access", "refresh": "old-refresh", "expires": 1}
NEW = OLD | {"access": "new-access", "refresh": "new-refresh", "expires": 2}


def claude(machine):
    del machine.env["ANTHROPIC_BASE_URL"], machine.env["ANTHROPIC_AUTH_TOKEN"]
    tokens = {"accessToken": "old-access", "refreshToken": "old-refresh", "expiresAt": 1}
    tokens |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "pro"}
    return ".claude/.credentials.json", {"claudeAiOauth": tokens}, {}


def codex(machine):
    settings = machine.home / ".codex/config.toml"
    text = settings.read_text().replace('env_key = "STANDIN_KEY"', "requires_openai_auth = true")
    settings.write_text(text)
    tokens = dict.fromkeys(("access_token", "id_token"), jwt("old", -60))
    tokens |= {"refresh_token": "old-refresh", "account_id": "1"}
    return ".codex/auth.json", {"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}, {}


def pi(machine):
    chosen = {"provider": "anthropic", "model": "claude-sonnet-4-5"}
    return ".pi/agent/auth.json", {"anthropic": OLD}, chosen


def opencode(machine):
    del machine.env["OPENCODE_DISABLE_DEFAULT_PLUGINS"], machine.env["OPENCODE_MODELS_PATH"]
    return ".local/share/opencode/auth.json", {"openai": OLD}, {"model": "openai/gpt-5.5"}


@pytest.fixture
def vendors(machine, model):
    machine.add_programs("openssl")
    (folder := machine.root / "certificates").mkdir()
    program = (sys.executable, "-m", "tests.support.vendor_server", folder, model.url, *HOSTS)
    machine.env["HTTPS_PROXY"] = machine.start(*program, cwd=CHECKOUT).stdout.readline().strip()
    machine.env |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), f"{folder}/ca.pem")


def write_login(machine, name, login):
    (path := machine.home / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(login))
    return path


@pytest.mark.parametrize("log_in", [claude, codex, pi, opencode])
def test_a_refreshed_token_reaches_the_person_and_the_next_agent(machine, model, vendors, log_in):
    engine = model.install(log_in.__name__).name
    name, login, params = log_in(machine)
    path = write_login(machine, name, login)
    for agent in ("a", "b"):
        machine.spawn("hello", agent, engine, **params)
        turn = machine.wait(name=agent)
        assert turn["result"] == "ECHO: hello", (turn, machine.notices(agent))
        assert "new-refresh" in path.read_text()
        assert model.requests()[-1]["keys"][0] in path.read_text()
    machine.swarm("stop", "a", "b")
    assert files_holding(machine.state, "new-refresh") == []


def test_gemini_refreshes_its_token(machine, model, vendors):
    """The stand-in does not speak the service that this login leads to, so there is no turn."""
    settings = model.install("gemini").settings_file(machine)
    settings.write_text(settings.read_text().replace("gemini-api-key", "oauth-personal"))
    del machine.env["GEMINI_API_KEY"], machine.env["GOOGLE_GEMINI_BASE_URL"]
    old = {"access_token": "old-access", "refresh_token": "old-refresh", "expiry_date": 1}
    path = write_login(machine, ".gemini/oauth_creds.json", old)
    machine.spawn(engine="gemini")
    until(lambda: json.loads(path.read_text())["access_token"] != "old-access")


@pytest.mark.parametrize(
    ("theirs", "copy", "result"),
    [
        ({"a": OLD}, {"a": NEW}, {"a": NEW}),
        ({"a": OLD}, {"a": NEW | {"type": "api_key", "key": "!run"}, "b": NEW}, {"a": NEW}),
        ({"a": OLD}, {"a": OLD | {"access": ["other"]}}, {"a": OLD}),
        ({"a": OLD}, {"a": NEW | {"refresh": ""}}, {"a": OLD}),
        ({"a": OLD}, None, {"a": OLD}),
        ({"a": OLD | {"refresh": "theirs"}}, {"a": NEW}, {"a": OLD | {"refresh": "theirs"}}),
        ({"a": OLD, "b": OLD}, {"a": NEW}, {"a": NEW, "b": OLD}),
        ({}, {"a": NEW}, {}),
    ],
)
def test_only_new_values_for_unchanged_tokens_are_carried_back(theirs, copy, result):
    assert with_new_tokens(theirs, {"a": OLD}, copy) == result


def test_the_copy_follows_the_person_and_a_token_survives_a_crash(root):
    (private := root / "private").mkdir()
    theirs, copy = root / "auth.json", private / "auth.json"

    def look(login):
        assert list(login.look()) == []
        return json.loads(copy.read_text()) if copy.exists() else None

    login = LoginCopy(str(theirs), str(private), "auth.json")
    copy.write_text("{}")  # An engine makes one where the person has none, and needs it to stay.
    assert look(login) == {}
    theirs.write_text(json.dumps(OLD))
    assert look(login) == OLD
    copy.write_text(json.dumps(NEW))
    after_a_crash = LoginCopy(str(theirs), str(private), "auth.json")
    assert look(after_a_crash) == json.loads(theirs.read_text()) == NEW
    copy.write_text(json.dumps(NEW | {"refresh": ""}))
    assert look(after_a_crash) == NEW
    theirs.unlink()
    assert look(after_a_crash) is None
