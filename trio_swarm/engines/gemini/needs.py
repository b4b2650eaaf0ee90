"""What Gemini CLI needs from outside its sandbox."""

import glob
import posixpath
import re
import zlib

from trio_swarm.engines import vendors
from trio_swarm.engines.base import Setup
from trio_swarm.engines.folders import folder_of
from trio_swarm.engines.needs import EngineFolder, Needs, hosts_in_settings, hosts_of

_SETTINGS = (
    *("settings.json", "trustedFolders.json", "trusted_hooks.json", "google_accounts.json"),
    *("gemini-credentials.json", ".env", "*.md", "tmp/bin/*"),
    *("agents", "commands", "extensions", "hooks", "policies", "skills"),
)
_ADDRESSES = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
_NAMED_FILES = ("GEMINI_SYSTEM_MD", "GEMINI_CLI_TRUSTED_FOLDERS_PATH")
_LOGIN = "oauth_creds.json"
_LABEL = ".project_root"
_OWN_TRAFFIC = ("play.googleapis.com", "registry.npmjs.org", "www.googleapis.com", "github.com")


def needs(setup: Setup) -> Needs:
    env, home = setup.env, setup.env.get("HOME", "")
    folder = folder_of("gemini", env, setup.config_dir)
    project = f"tmp/{_project_name(setup, folder)}"
    store = EngineFolder(
        folder=folder,
        settings=(*_SETTINGS, f"{glob.escape(project)}/{_LABEL}"),
        conversations=[f"{project}/chats"],
        logins=() if setup.key else (_LOGIN,),
    )
    files = [*map(env.get, _NAMED_FILES), f"{home}/.agents/skills"]
    return Needs(
        stores=[store],
        files=files,
        expected={f"{folder}/{project}/{_LABEL}": setup.cwd},
        hosts=_hosts(setup, folder),
        own_traffic=_OWN_TRAFFIC,
    )


def _hosts(setup: Setup, folder: str) -> list[str]:
    if setup.key:
        return hosts_of([setup.base_url]) or list(vendors.GEMINI)
    own = hosts_of(map(setup.env.get, _ADDRESSES)) + hosts_in_settings(setup.read(f"{folder}/.env"))
    renewal = [vendors.GOOGLE_LOGIN] if setup.read(f"{folder}/{_LOGIN}") else []
    return [*own, *renewal] if own else [*vendors.GEMINI, *vendors.vertex(setup.env)]


def _project_name(setup: Setup, folder: str) -> str:
    """Gemini uses whichever folder is labelled with the project's path, so we may choose one."""
    for label in setup.find(f"{folder}/tmp", f"/{_LABEL}"):
        if (setup.read(label) or "").strip() == setup.cwd:
            return posixpath.basename(posixpath.dirname(label))
    words = re.findall(r"[a-z0-9]+", posixpath.basename(setup.cwd).lower()[:60])
    return "-".join([*words, f"{zlib.crc32(setup.cwd.encode()):08x}"])
