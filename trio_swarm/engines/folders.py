"""Where an engine keeps its settings, its login and its conversations."""

import posixpath
from collections.abc import Mapping

# For each engine, the variable that names another folder, and the usual one in the home folder.
_PLACES = {
    "claude": ("CLAUDE_CONFIG_DIR", ".claude"),
    "codex": ("CODEX_HOME", ".codex"),
    "pi": ("PI_CODING_AGENT_DIR", ".pi/agent"),
}


def folder_of(engine: str, env: Mapping[str, str], config_dir: str | None = None) -> str:
    """`config_dir` is a profile's, which takes the place of the engine's variable."""
    home = env.get("HOME", "/")
    if engine == "gemini":  # Its variable stands for the home folder itself.
        return posixpath.join(config_dir or env.get("GEMINI_CLI_HOME") or home, ".gemini")
    variable, usual = _PLACES[engine]
    return config_dir or env.get(variable) or posixpath.join(home, usual)
