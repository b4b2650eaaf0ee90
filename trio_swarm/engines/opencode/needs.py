"""What OpenCode needs from outside its sandbox.

It keeps its conversations in one database with its saved approvals and its projects' start-up
commands. That cannot be shared, so a sandbox's conversations are its own.
"""

import re
from pathlib import PurePosixPath

from trio_swarm.engines import vendors
from trio_swarm.engines.base import Setup, object_in
from trio_swarm.engines.needs import EngineFolder, Needs, hosts_in_settings, hosts_of
from trio_swarm.engines.opencode.history import data_folder
from trio_swarm.engines.opencode.launch import CREDENTIALS, keyed_model
from trio_swarm.engines.pi.launch import CREDENTIALS as KEYS_OF_MOST_VENDORS

_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_SETTINGS = (
    *(*_CONFIG_FILES, "*.md", "node_modules", "package.json", "package-lock.json"),
    *("agent*", "command*", "mode*", "plugin*", "skill*", "tool*"),
)
_NAMED_FILES = ("OPENCODE_CONFIG", "OPENCODE_MODELS_PATH")
_OWN_TRAFFIC = ("registry.npmjs.org", "models.dev", "models.opencode.ai", "api.github.com")
_IGNORED = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"
_LOGIN = "auth.json"
_MODEL = re.compile(r'"(?:small_)?model"\s*:\s*"([^"]+)"')


def needs(setup: Setup) -> Needs:
    env, home = setup.env, setup.env.get("HOME", "")

    def folder(kind: str, usual: str) -> str:
        return f"{env.get(f'XDG_{kind}_HOME') or f'{home}/{usual}'}/opencode"

    data = f"{data_folder(env, setup.config_dir)}/opencode"
    config = folder("CONFIG", ".config")
    stores = [
        EngineFolder(folder=data, logins=() if setup.key else (_LOGIN,)),
        EngineFolder(folder=config, settings=_SETTINGS),
        EngineFolder(
            folder=folder("CACHE", ".cache"), settings=("bin/*", "packages/*", "models.json")
        ),
        EngineFolder(folder=folder("STATE", ".local/state"), settings=("model.json",)),
    ]
    shared = (".agents/skills", ".claude/skills", ".claude/CLAUDE.md")
    # It does not start if it cannot write this in a project's settings, which are read-only.
    above = () if setup.original else PurePosixPath(setup.cwd, "x").parents
    return Needs(
        expected={f"{top}/.opencode/.gitignore": _IGNORED for top in above},
        stores=stores,
        files=[*map(env.get, _NAMED_FILES), *(f"{home}/{name}" for name in shared)],
        hosts=_hosts(setup, config, data),
        own_traffic=_OWN_TRAFFIC,
        can_take_over=False,
    )


def _hosts(setup: Setup, config: str, data: str) -> list[str]:
    """It may switch to any model that it has an address or a login for."""
    env = setup.env
    if setup.key:
        return hosts_of([setup.base_url]) or vendors.named([keyed_model(setup)[0]], env)
    paths = [*(f"{config}/{name}" for name in _CONFIG_FILES), env.get("OPENCODE_CONFIG")]
    texts = [*(setup.read(path) for path in paths if path), env.get("OPENCODE_CONFIG_CONTENT")]
    models = [model for text in texts for model in _MODEL.findall(text or "")]
    logins = object_in(env.get("OPENCODE_AUTH_CONTENT") or setup.read(f"{data}/{_LOGIN}"))
    found = [
        *hosts_in_settings(*texts),
        *vendors.named([setup.provider or setup.model, *models, *logins], env),
        *vendors.with_a_key(env, [*CREDENTIALS, *KEYS_OF_MOST_VENDORS]),
    ]
    return found or vendors.named(["opencode"], env)  # Its own free models need no login.
