"""Which variables stay off the disk, and what is made of an environment whose login has ended."""

import json

import pytest

from tests.support.machine import CHECKOUT
from trio_swarm.agents import engine_check
from trio_swarm.agents.core import environment
from trio_swarm.agents.core.environment import StoredEnvironment
from trio_swarm.engines import catalog, credentials
from trio_swarm.system import login_variables

SECRET = """
    AWS_SECRET_ACCESS_KEY=/k9d+Xq AWS_SESSION_TOKEN=abc AWS_ACCESS_KEY_ID=AKIA GITHUB_TOKEN=abc
    PGPASSWORD=1234 MYSQL_PWD=abc npm_config__authToken=abc TF_VAR_db_password=abc BW_SESSION=abc
    SENTRY_DSN=abc SLACK_WEBHOOK_URL=abc DATABASE_URL=postgres://me:pw@db/shop DIRENV_DIFF=eJx
    REDIS_URL=redis://:pw@db GH=ghp_0123456789abcdefghijklmn OTEL_EXPORTER_OTLP_HEADERS=a=b
    SSHPASS=abc DBPASS=abc DB_PW=abc MINIO_SECRETKEY=abc OSS_ACCESSKEY=abc WALLET_MNEMONIC=abc
    SPRING=jdbc:sqlserver://db;Pwd=abc BLOBS=AccountName=a;AccountKey=abc API=https://a/?api_key=abc
"""
ORDINARY = """
    PWD=/gone OLDPWD=/gone SSH_AUTH_SOCK=/gone XAUTHORITY=/gone GIT_AUTHOR_NAME=me KEYMAP=us
    GOOGLE_APPLICATION_CREDENTIALS=/exists TOKENIZERS_PARALLELISM=x MAX_THINKING_TOKENS=32000
    GIT_CONFIG_KEY_0=user.name VAULT_TOKEN_FILE=x USE_AUTH=true GITHUB_TOKEN= GOPRIVATE=a.example
    DATABASE_URL=postgres://db:5432/a@b GIT_ASKPASS=ask XDG_SESSION_ID=c2 REMOTE=ssh://git@host/a
    PROXY_BYPASS=a.example SUDO_ASKPASS=ask SEARCH=https://a/?sort_key=name
"""


def variables(text):
    return dict(word.partition("=")[::2] for word in text.split())


def withheld(env, may_store=()):
    return set(environment.secrets_in(env, may_store, "/exists".__eq__))


def test_secrets_are_told_by_name_or_by_value():
    assert withheld(variables(SECRET)) == set(variables(SECRET))
    assert withheld(variables(ORDINARY)) == set()
    assert withheld(variables("A_TOKEN=x AB_TOKEN=x B_TOKEN=x"), ["A*", "TOKEN"]) == {"B_TOKEN"}


CODEX = 'env_key = "MY_KEY"\n[shell_environment_policy]\nexclude = ["AWS_SECRET_ACCESS_KEY"]'


@pytest.mark.parametrize(
    ("use", "settings", "stored"),
    [
        ({"engine": "shell"}, None, ""),
        ({"engine": "claude"}, None, "ANTHROPIC_API_KEY"),
        (
            {"engine": "claude", "provider": "bedrock"},
            None,
            "ANTHROPIC_API_KEY AWS_SECRET_ACCESS_KEY",
        ),
        ({"engine": "claude"}, '{"apiKeyHelper": "echo $MY_KEY"}', "ANTHROPIC_API_KEY MY_KEY"),
        ({"engine": "codex"}, CODEX, "OPENAI_API_KEY MY_KEY"),
        ({"engine": "gemini"}, None, ""),
        ({"engine": "pi"}, '{"apiKey": "$MY_KEY"}', "ANTHROPIC_API_KEY OPENAI_API_KEY MY_KEY"),
        ({"engine": "opencode"}, "{env:MY_KEY}", "ANTHROPIC_API_KEY OPENAI_API_KEY MY_KEY"),
        ({"engine": "my-acp-agent"}, None, "ANTHROPIC_API_KEY OPENAI_API_KEY"),
    ],
)
def test_only_the_engines_own_credentials_are_stored(use, settings, stored):
    env = variables("ANTHROPIC_API_KEY=x OPENAI_API_KEY=x AWS_SECRET_ACCESS_KEY=x MY_KEY=x")
    own = credentials.own_variables(credentials.Use(**use, env=env), lambda path: settings)
    assert set(env) - withheld(env, own) == set(stored.split())


def test_a_link_on_a_path_stands_until_it_is_gone():
    env = {"PATH": "/shell/bin:/usr/bin::rel", "OTHER": "/shell/bin"}
    links = environment.links_in(env, lambda path: path.replace("/shell", "/node"))
    stored = StoredEnvironment(env, links=links)
    assert environment.assemble(stored, {}, lambda path: True) == env
    later = environment.assemble(stored, {}, lambda path: False)
    assert later == env | {"PATH": "/node/bin:/usr/bin::rel"}


def test_git_is_not_left_with_half_of_its_settings():
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader"}
    stored = StoredEnvironment(env, withheld=["GIT_CONFIG_VALUE_0"])
    assert "GIT_CONFIG_COUNT" not in environment.assemble(stored, {}, bool)
    assert "GIT_CONFIG_COUNT" in environment.assemble(stored, {"GIT_CONFIG_VALUE_0": "x"}, bool)


@pytest.mark.parametrize(
    ("old", "logins", "new"),
    [
        ("SSH_AUTH_SOCK=/live/1", ["SSH_AUTH_SOCK=/live/2"], "SSH_AUTH_SOCK=/live/1"),
        ("A=1", ["SSH_AUTH_SOCK=/live/2"], "A=1"),
        ("SSH_AUTH_SOCK=/keyring", ["DISPLAY=:0"], "SSH_AUTH_SOCK=/keyring"),
        (
            "SSH_AUTH_SOCK=/dead SSH_AGENT_PID=7",
            ["SSH_AUTH_SOCK=/forwarded", "SSH_AUTH_SOCK=/live/2", "SSH_AUTH_SOCK=/live/3"],
            "SSH_AUTH_SOCK=/live/2",
        ),
        ("XAUTHORITY=/dead DISPLAY=:0", ["XAUTHORITY=/live DISPLAY=:1"], None),
        (
            "DBUS_SESSION_BUS_ADDRESS=unix:path=/dead,guid=1",
            ["DBUS_SESSION_BUS_ADDRESS=unix:path=/live,guid=2"],
            None,
        ),
        ("KRB5CCNAME=FILE:/dead", ["KRB5CCNAME=FILE:/live"], None),
        ("KRB5CCNAME=KEYRING:1", ["KRB5CCNAME=FILE:/live"], "KRB5CCNAME=KEYRING:1"),
        (
            "XDG_RUNTIME_DIR=/x WAYLAND_DISPLAY=w0",
            ["XDG_RUNTIME_DIR=/live WAYLAND_DISPLAY=w1"],
            None,
        ),
        ("TMPDIR=/dead GPG_TTY=/dead TMP=/live", [], "TMP=/live"),
    ],
)
def test_what_has_ended_comes_from_the_latest_login_that_lives(old, logins, new):
    renewed = login_variables.renewed(
        variables(old), lambda: list(map(variables, logins)), lambda path: "/live" in path
    )
    assert renewed == variables(new or logins[0])


@pytest.mark.parametrize("engine", catalog.CODING, ids=lambda engine: engine.name)
def test_each_engine_has_a_tested_version_that_is_compared_by_number(engine):
    tested = engine_check.newer_than_tested(engine, "999.0.0")
    pinned = json.loads((CHECKOUT / "tests/pinned-engines.json").read_text())["dependencies"]
    assert tested == pinned[engine.install.split()[-1]]
    major, minor, patch = tested.split(".")
    assert engine_check.newer_than_tested(engine, f"{major}.{minor}.1{patch}0-beta.1") == tested
    for version in (tested, "0.9", None):
        assert engine_check.newer_than_tested(engine, version) is None
