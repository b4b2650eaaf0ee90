"""The values of `tui_plugin.mjs`, the plug-in that follows OpenCode's interface."""

from trio_swarm.engines.base import GATEWAY_KEY, Json, Setup
from trio_swarm.engines.model_errors import FROM_GOOGLE, NO_CREDIT
from trio_swarm.engines.opencode.headless import RUNS_SHELL, SHELL_TEXT
from trio_swarm.engines.opencode.plugin import NOT_LOADED
from trio_swarm.engines.opencode.replies import MOST_UNFINISHED_REPLIES

CANCEL_KEY = "C-S-F12"


def values(setup: Setup, model: str | None) -> Json:
    return {
        "signals": setup.signals,
        "cwd": setup.cwd,
        "permissions": setup.permissions,
        "conversation": setup.conversation,
        "model": model,
        "mostEmptySteps": MOST_UNFINISHED_REPLIES,
        "creditPatterns": [NO_CREDIT.pattern, FROM_GOOGLE.pattern],
        "shellText": SHELL_TEXT.pattern,
        "runsShell": RUNS_SHELL,
        "noPlugin": NOT_LOADED,
        "keyVariable": GATEWAY_KEY,
    }
