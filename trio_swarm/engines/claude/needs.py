"""What Claude Code needs from outside its sandbox."""

from trio_swarm.engines import vendors
from trio_swarm.engines.base import Setup, as_object, object_in
from trio_swarm.engines.claude import transcript
from trio_swarm.engines.folders import folder_of
from trio_swarm.engines.needs import EngineFolder, Needs, hosts_of

_SETTINGS = (
    *("settings.json", ".claude.json", "*.md", "*.sh", "*.py", "*.js"),
    *("agents", "commands", "hooks", "output-styles", "plugins", "rules", "scripts", "skills"),
)
_OWN_TRAFFIC = (
    *vendors.ANTHROPIC,
    *("claude.ai", "downloads.claude.ai", "mcp-proxy.anthropic.com", "statsig.anthropic.com"),
    *("http-intake.logs.us5.datadoghq.com", "storage.googleapis.com"),
    *("github.com", "raw.githubusercontent.com", "registry.npmjs.org"),
)
_LOGIN = ".credentials.json"


def needs(setup: Setup) -> Needs:
    home = setup.env.get("HOME", "")
    chosen = setup.config_dir or setup.env.get("CLAUDE_CONFIG_DIR")
    folder = folder_of("claude", setup.env, setup.config_dir)
    project = f"projects/{transcript.folder_name(setup.cwd)}"
    logins = () if setup.key else (_LOGIN,)
    store = EngineFolder(folder=folder, settings=_SETTINGS, conversations=[project], logins=logins)
    files = [] if chosen else [f"{home}/.claude.json"]
    return Needs(stores=[store], files=files, hosts=_hosts(setup, folder), own_traffic=_OWN_TRAFFIC)


def _hosts(setup: Setup, folder: str) -> list[str]:
    """The project's own settings have no say, since the agent can write those."""
    if setup.key:
        return hosts_of([setup.base_url]) or list(vendors.ANTHROPIC)
    theirs = object_in(setup.read(f"{folder}/settings.json"))
    env = {**setup.env, **{name: str(it) for name, it in as_object(theirs.get("env")).items()}}
    for cloud in ("bedrock", "vertex", "foundry"):
        is_on = env.get(f"CLAUDE_CODE_USE_{cloud.upper()}", "") not in ("", "0")
        if setup.provider == cloud or (is_on and not setup.provider):
            azure = f"https://{env.get('ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com"
            own = hosts_of([env.get(f"ANTHROPIC_{cloud.upper()}_BASE_URL")])
            return own or vendors.named([cloud], env) or hosts_of([azure])
    gateway = hosts_of([env.get("ANTHROPIC_BASE_URL")])
    renewal = vendors.ANTHROPIC[1:] if setup.read(f"{folder}/{_LOGIN}") else ()
    return [*gateway, *renewal] if gateway else list(vendors.ANTHROPIC)
