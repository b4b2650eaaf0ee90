"""OpenCode's command line, environment and settings."""

import json
import secrets
from collections.abc import Mapping

from trio_swarm.engines import guards, scripts
from trio_swarm.engines.base import (
    GATEWAY_KEY,
    Invocation,
    Json,
    Setup,
    unsupported,
    unsupported_profile,
)
from trio_swarm.engines.opencode import plugin as opencode_plugin

# It serves HTTP as well, and would do so wherever the person's settings say.
_FLAGS = ("acp", "--hostname=127.0.0.1", "--port=0", "--mdns=false")
_SESSION_FLAGS = ("--continue", "-c", "--session", "-s", "--fork")
_SESSION_ID = r"ses_[0-9A-Za-z]+"
# A subagent's requests never reach an ACP client, so its turn would wait for ever.
_ASKING = {"bash": "ask", "edit": "ask", "webfetch": "ask", "websearch": "ask", "task": "deny"}
_RULES = {
    "ask": _ASKING,
    # Its own patterns start from the repository's root, so the dialogue allows these edits.
    "edits": _ASKING,
    "all": dict.fromkeys(("read", "external_directory", "doom_loop"), "allow"),
}
CREDENTIALS = (
    *("OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT", "OPENCODE_DB", "OPENROUTER_API_KEY"),
    *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
)
_CONFIG = "OPENCODE_CONFIG_CONTENT"
# A key always goes with an address, or a repository's opencode.json could supply one.
_VENDOR_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
# It loads no plug-in until an npm install has ended. Offline, npm's retries take over a minute.
_NPM = {"npm_config_fetch_retries": "0", "npm_config_fetch_timeout": "20000"}


def invoke(setup: Setup) -> Invocation:
    files = opencode_plugin.files(setup)
    return Invocation([*setup.command, *_FLAGS, *setup.args], environment(setup), files)


def environment(setup: Setup) -> dict[str, str]:
    guards.check_conversation("opencode", setup, _SESSION_ID, _SESSION_FLAGS)
    if setup.provider and not setup.model:
        raise unsupported("opencode", "default model for a provider", "Name a model as well.")
    _require_plugins(setup)
    named = {name.lower() for name in setup.env}
    npm = {name: value for name, value in _NPM.items() if name not in named}
    env = {**setup.env, **npm, "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe()}
    env |= _loopback_unproxied(setup.env)
    env[opencode_plugin.MARKER] = " ".join([opencode_plugin.MARKER, *npm])
    config = _merged(_permissions(setup), _own_config(setup))
    config["plugin"] = _with_our_plugin(config.get("plugin"), setup)
    if setup.config_dir:
        env["XDG_DATA_HOME"] = setup.config_dir
    if setup.key:
        config = _merged(config, _account(setup))
        env[GATEWAY_KEY] = json.dumps(setup.key)[1:-1]  # It is pasted into the JSON as it stands.
        env["OPENCODE_AUTH_CONTENT"] = "{}"  # A stored login would be used before the key.
    env[_CONFIG] = json.dumps(config)
    return env


def _loopback_unproxied(env: Mapping[str, str]) -> dict[str, str]:
    """It calls its own server over HTTP, and would ask a proxy on another machine for that."""
    if not any(env.get(name) or env.get(name.upper()) for name in ("http_proxy", "all_proxy")):
        return {}
    theirs = env.get("no_proxy") or env.get("NO_PROXY") or ""
    if theirs == "*":  # It means every host only when it stands alone.
        return {}
    hosts = dict.fromkeys([*filter(None, theirs.split(",")), "127.0.0.1", "localhost"])
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts))


def _require_plugins(setup: Setup) -> None:
    lack = "way to ask about every tool, or to tell how a turn ends, with"
    if setup.env.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        raise unsupported("opencode", f"{lack} OPENCODE_PURE", "Unset it.")
    if "--pure" in setup.args:
        raise unsupported("opencode", f"{lack} --pure")


def _with_our_plugin(plugins: object, setup: Setup) -> list[object]:
    """Add our plug-in last, so that it sees what others did, and drop a parent agent's."""
    listed = plugins if isinstance(plugins, list) else []
    own = [it for it in listed if not str(it).endswith(f"/{opencode_plugin.SERVER_NAME}")]
    return [*own, scripts.url(setup, opencode_plugin.SERVER_FILE)]


def _permissions(setup: Setup) -> Json:
    """Rules that lie beneath the person's own, so that a `deny` of theirs still holds.

    The last rule that matches wins, and ours are read last. But names in `tools` are moved to
    the front, and with a wildcard for their last letter ours replace none of theirs.
    """
    rules = {f"{tool[:-1]}?": action for tool, action in _RULES[setup.permissions].items()}
    return {
        "tools": dict.fromkeys(rules, True),
        "permission": rules,
        "experimental": {"continue_loop_on_deny": True},
    }


def _own_config(setup: Setup) -> Json:
    try:
        config = json.loads(setup.env.get(_CONFIG) or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise unsupported("opencode", f"way to add to this {_CONFIG}", "Make it a JSON object.")
    if isinstance(config.get("permission"), str):
        config["permission"] = {"*": config["permission"]}
    return config


def _account(setup: Setup) -> Json:
    provider, model = keyed_model(setup)
    if not (url := setup.base_url or _VENDOR_URLS.get(provider)):
        raise unsupported_profile("opencode", f"key for the provider {provider} without a base_url")
    options = {"apiKey": f"{{env:{GATEWAY_KEY}}}", "baseURL": url}
    entry: Json = {"options": options, "models": {model: {}}}
    if provider == opencode_plugin.GATEWAY:
        entry["npm"] = "@ai-sdk/openai-compatible"
    # With another provider enabled, titles and subagents could go to the person's own account.
    only = {"enabled_providers": [provider], "provider": {provider: entry}}
    return only | dict.fromkeys(("model", "small_model"), f"{provider}/{model}")


def keyed_model(setup: Setup) -> tuple[str, str]:
    if not setup.model:
        raise unsupported_profile("opencode", "key unless a model is named")
    if setup.provider or setup.base_url:
        return setup.provider or opencode_plugin.GATEWAY, setup.model
    provider, _, model = setup.model.partition("/")
    if not model:
        raise unsupported_profile("opencode", "key unless a provider is named")
    return provider, model


def _merged(under: Json, over: Json) -> Json:
    merged = dict(under)
    for name, value in over.items():
        are_tables = isinstance(value, dict) and isinstance(under.get(name), dict)
        merged[name] = _merged(under[name], value) if are_tables else value
    return merged
