"""What pi needs from outside its sandbox."""

import re

from trio_swarm.engines import vendors
from trio_swarm.engines.base import Setup, object_in
from trio_swarm.engines.folders import folder_of
from trio_swarm.engines.needs import EngineFolder, Needs, hosts_in_settings, hosts_of
from trio_swarm.engines.pi.launch import CREDENTIALS

_SETTINGS = (
    *("models.json", "settings.json", "mcp.json", "trust.json", "*.md"),
    *("bin", "extensions", "git", "npm", "prompts", "skills"),
)
_LOGIN = "auth.json"


def needs(setup: Setup) -> Needs:
    home = setup.env.get("HOME", "")
    folder = folder_of("pi", setup.env, setup.config_dir)
    name = re.sub(r"[/\\:]", "-", setup.cwd.removeprefix("/"))
    store = EngineFolder(
        folder=folder,
        settings=_SETTINGS,
        conversations=[f"sessions/--{name}--"],
        logins=() if setup.key else (_LOGIN,),
    )
    files = [f"{home}/.agents/skills"]
    return Needs(stores=[store], files=files, hosts=_hosts(setup, folder), own_traffic=["pi.dev"])


def _hosts(setup: Setup, folder: str) -> list[str]:
    """It may switch to any model that it has an address or a login for."""
    if setup.key:
        return hosts_of([setup.base_url]) or vendors.named([setup.provider], setup.env)
    logins = object_in(setup.read(f"{folder}/{_LOGIN}"))
    return [
        *hosts_in_settings(setup.read(f"{folder}/models.json")),
        *vendors.named([setup.provider, *logins], setup.env),
        *vendors.with_a_key(setup.env, CREDENTIALS),
    ]
