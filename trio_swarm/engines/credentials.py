"""Which variables an engine logs in with, and how to ask it whether it is logged in."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from trio_swarm.engines import catalog
from trio_swarm.engines.base import as_object
from trio_swarm.engines.folders import folder_of

Read = Callable[[str], str | None]

# With a password in its address, an engine needs the proxy's variable to reach any model.
_PROXIES = ("*_PROXY", "*_proxy")
_BEDROCK = ("AWS_*",)
_BEYOND_ITS_LIST = {
    "claude": ("ANTHROPIC_*", "CLAUDE_CODE_*"),
    "codex": ("CODEX_*",),
    "gemini": ("GEMINI_*",),
    "opencode": ("OPENCODE_*", *catalog.BUILT_IN["pi"].credentials),  # It has as many providers.
}
# Where settings name a variable as a key. A rule that forbids printing one also names it.
_KEY_SETTING = re.compile(
    r"env_key\W+\w+|env_http_headers[^}\[]*|\{env:\w+"
    r'|"(?:apiKey|apiKeyHelper|key)" *:.*|"headers" *:[^}]*'
)


@dataclass(frozen=True, kw_only=True)
class Use:
    """How one agent uses its engine."""

    engine: str
    in_terminal: bool = False
    provider: str = ""
    args: Sequence[str] = ()
    cwd: str = "/"
    config_dir: str | None = None
    env: Mapping[str, str] = field(repr=False)


def own_variables(use: Use, read: Read) -> list[str]:
    """The names of the engine's credentials, in which * stands for any text.

    They include any that its settings take a key from, since a person may name that freely.
    """
    if use.engine == "shell" and not use.in_terminal:
        return []
    # A person may type any engine into a terminal, and an unknown engine may use any model.
    engines = [it for it in catalog.CODING if it.name == use.engine] or catalog.CODING
    settings = " ".join([*use.args, *(read(path) or "" for path in _settings_files(use))])
    mentioned = re.findall(r"\w+", " ".join(_KEY_SETTING.findall(settings)))
    names = [*_PROXIES, *(name for name in mentioned if name in use.env)]
    for engine in engines:
        names += [*engine.credentials, *_BEYOND_ITS_LIST.get(engine.name, ())]
    is_switched_on = use.env.get("CLAUDE_CODE_USE_BEDROCK", "0") not in ("", "0")
    is_set_up = re.search(r'USE_BEDROCK": *"?(1|true)|amazon-bedrock', settings)
    if "bedrock" in use.provider or is_set_up or (is_switched_on and use.engine == "claude"):
        names += _BEDROCK
    return names


def _settings_files(use: Use) -> list[str]:
    """Those in which an engine's models are set up."""
    match use.engine:
        case "claude":
            return [f"{folder_of('claude', use.env, use.config_dir)}/settings.json"]
        case "codex":
            return [f"{folder_of('codex', use.env, use.config_dir)}/config.toml"]
        case "pi":
            top = folder_of("pi", use.env, use.config_dir)
            return [f"{top}/{name}.json" for name in ("models", "settings", "auth")]
        case "opencode":
            in_home = os.path.join(use.env.get("HOME", "/"), ".config")
            tops = (f"{use.env.get('XDG_CONFIG_HOME') or in_home}/opencode", use.cwd)
            usual = [f"{top}/opencode.{ending}" for top in tops for ending in ("json", "jsonc")]
            return [*usual, *filter(None, [use.env.get("OPENCODE_CONFIG")])]
    return []


@dataclass(frozen=True)
class LoginQuestion:
    """A command of the engine's that looks for credentials and asks no model."""

    args: Sequence[str]
    judge: Callable[[str, Use, Read], bool | None]
    """Gets all that the command printed. None means that it does not tell."""
    cure: str


def _judge_claude(said: str, use: Use, read: Read) -> bool | None:
    found = re.search(r'"loggedIn": *(true|false)', said)
    return found[1] == "true" if found else None


def _judge_codex(said: str, use: Use, read: Read) -> bool | None:
    """Its answer is about OpenAI's login, which another provider does not use."""
    try:
        settings = tomllib.loads(read(_settings_files(use)[0]) or "")
    except ValueError:
        return None
    if (name := str(settings.get("model_provider", "openai"))) != "openai":
        provider = as_object(as_object(settings.get("model_providers")).get(name))
        if key := provider.get("env_key"):
            return bool(use.env.get(str(key)))
        if not provider.get("requires_openai_auth"):
            return None
    if "Logged in" in said:
        return True
    has_key = use.env.get("CODEX_API_KEY") or use.env.get("CODEX_ACCESS_TOKEN")
    return False if "Not logged in" in said and not has_key else None


def _judge_pi(said: str, use: Use, read: Read) -> bool | None:
    """It lists only the models for which it has credentials."""
    if re.search(r"^provider +model", said, re.MULTILINE):
        return True
    return False if "No models available" in said else None


def _judge_opencode(said: str, use: Use, read: Read) -> bool | None:
    """Finding none says nothing: its settings may hold a key, and some of its models need none."""
    return True if re.search(r"\b[1-9]\d* (credential|environment variable)", said) else None


LOGIN_QUESTIONS = {
    "claude": LoginQuestion(("auth", "status"), _judge_claude, "Run `claude auth login`."),
    "codex": LoginQuestion(
        ("login", "status"), _judge_codex, "Run `codex login`, or export your provider's key."
    ),
    "pi": LoginQuestion(("--list-models",), _judge_pi, "Run `pi auth login PROVIDER`."),
    "opencode": LoginQuestion(("auth", "list"), _judge_opencode, "Run `opencode auth login`."),
}
