"""Claude Code's command line and environment."""

import json
from collections.abc import Sequence

from trio_swarm.engines import guards
from trio_swarm.engines.base import (
    GATEWAY_KEY,
    Invocation,
    Json,
    Setup,
    unsupported,
    unsupported_profile,
)
from trio_swarm.engines.claude import permissions
from trio_swarm.engines.claude import settings as claude_settings

_FLAGS = (
    *("-p", "--verbose", "--include-partial-messages", "--include-hook-events"),
    *("--input-format", "stream-json", "--output-format", "stream-json"),
    *("--permission-prompt-tool", "stdio"),
)
# A Stop hook's input names the transcript and lists the wake-ups. Echoed, it joins the output, and
# unlike a hook that called back to us it needs no daemon to be running.
_ECHO_STOP = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "cat >&2"}]}]}}
# It then says when it is idle, and writes its transcript before it prints a result.
_HEADLESS_ENV = {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1", "CLAUDE_CODE_EAGER_FLUSH": "1"}
_SESSION_FLAGS = ("--continue", "-c", "--resume", "-r", "--session-id", "--no-session-persistence")
_PROVIDERS = {
    "bedrock": "CLAUDE_CODE_USE_BEDROCK",
    "vertex": "CLAUDE_CODE_USE_VERTEX",
    "foundry": "CLAUDE_CODE_USE_FOUNDRY",
}
CREDENTIALS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("ANTHROPIC_BASE_URL", *_PROVIDERS.values()),
)
# Set when the submitting shell is itself a tool of Claude Code's.
_OF_A_PARENT = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT")


def invoke(setup: Setup) -> Invocation:
    settings = claude_settings.merged(_ECHO_STOP, permissions.for_the_daemons_rules(setup))
    servers = json.dumps({"mcpServers": setup.mcp_table})
    flags = [*_FLAGS, f"--mcp-config={servers}"] if setup.mcp_servers else _FLAGS
    if setup.has_changed_account and setup.conversation:
        flags = [*flags, "--allow-account-switch"]
    invocation = launch(setup, flags, settings)
    invocation.env.update(_HEADLESS_ENV)
    return invocation


def launch(setup: Setup, flags: Sequence[str], settings: Json) -> Invocation:
    guards.check_conversation("claude", setup, guards.UUID, _SESSION_FLAGS)
    env = {name: value for name, value in setup.env.items() if name not in _OF_A_PARENT}
    argv = [*setup.command, *flags, *permissions.FLAGS[setup.permissions]]
    if setup.model:
        argv.append(f"--model={setup.model}")
    if setup.conversation:
        argv.append(f"--resume={setup.conversation}")
    if setup.instructions:
        argv += [f"--add-dir={folder}" for folder in setup.instructions]
        env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
    if setup.config_dir:
        env["CLAUDE_CONFIG_DIR"] = setup.config_dir
    if setup.key:
        env[GATEWAY_KEY] = setup.key
    ours = claude_settings.merged(settings, permissions.settings(setup))
    ours = claude_settings.merged(ours, _account(setup))
    arguments, files = claude_settings.as_arguments(setup, ours)
    return Invocation([*argv, *arguments], env, files)


def _account(setup: Setup) -> Json:
    """Settings that choose the account. The person's `env` setting would beat our environment."""
    if setup.provider not in (None, "anthropic", *_PROVIDERS):
        known = f"It has: anthropic, {', '.join(_PROVIDERS)}."
        raise unsupported("claude", f"provider {setup.provider!r}", known)
    if setup.key:
        if setup.provider in _PROVIDERS:
            raise unsupported_profile("claude", f"key with the provider {setup.provider}")
        env = dict.fromkeys(CREDENTIALS, "") | {"ANTHROPIC_BASE_URL": setup.base_url or ""}
        return {"env": env, "apiKeyHelper": f'printf %s "${GATEWAY_KEY}"'}
    if setup.provider:
        chosen = _PROVIDERS.get(setup.provider)
        return {"env": {name: "1" if name == chosen else "" for name in _PROVIDERS.values()}}
    return {}
