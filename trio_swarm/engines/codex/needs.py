"""What Codex needs from outside its sandbox."""

import tomllib

from trio_swarm.engines import vendors
from trio_swarm.engines.base import Json, Setup, as_object
from trio_swarm.engines.codex.launch import provider_of
from trio_swarm.engines.folders import folder_of
from trio_swarm.engines.needs import EngineFolder, Needs, hosts_in_settings, hosts_of

_SETTINGS = (
    *("*.toml", "*.md", "hooks.json", "agents", "hooks", "packages", "plugins", "prompts", "rules"),
    "skills/*",  # It writes its own beside the person's.
)
_LOGIN = "auth.json"
_LOCAL_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
_OWN_TRAFFIC = ("chatgpt.com", "ab.chatgpt.com", "github.com", "api.github.com")


def needs(setup: Setup) -> Needs:
    home = setup.env.get("HOME", "")
    folder = folder_of("codex", setup.env, setup.config_dir)
    logins = () if setup.key else (_LOGIN,)
    store = EngineFolder(
        folder=folder, settings=_SETTINGS, conversations=["sessions"], logins=logins
    )
    hosts = [*_hosts(setup, folder), *hosts_in_settings(*setup.args)]
    files = [f"{home}/.agents/skills"]
    return Needs(stores=[store], files=files, hosts=hosts, own_traffic=_OWN_TRAFFIC)


def provider_in_use(setup: Setup) -> str:
    return str(provider_of(setup) or _settings(setup).get("model_provider", "openai"))


def _settings(setup: Setup) -> Json:
    folder = folder_of("codex", setup.env, setup.config_dir)
    try:
        return tomllib.loads(setup.read(f"{folder}/config.toml") or "")
    except ValueError:  # Codex reads the same file, and says what is wrong with it.
        return {}


def _hosts(setup: Setup, folder: str) -> list[str]:
    if setup.key:
        return hosts_of([setup.base_url]) or list(vendors.OPENAI)
    settings, name = _settings(setup), provider_in_use(setup)
    provider = as_object(as_object(settings.get("model_providers")).get(name))
    addresses = [provider.get("base_url") or _LOCAL_PROVIDERS.get(name)]
    if name == "openai":
        addresses += [settings.get("openai_base_url"), setup.env.get("OPENAI_BASE_URL")]
    own = hosts_of(addresses)
    uses_login = name == "openai" or provider.get("requires_openai_auth")
    renewal = vendors.OPENAI[2:] if uses_login and setup.read(f"{folder}/{_LOGIN}") else ()
    others = [settings.get("chatgpt_base_url"), setup.env.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE")]
    return [*(own or vendors.named([name], setup.env)), *renewal, *hosts_of(others)]
