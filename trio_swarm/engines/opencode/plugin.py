"""The files and values of our plug-ins for OpenCode: `plugin.mjs` and `tui_plugin.mjs`."""

from trio_swarm.engines import scripts
from trio_swarm.engines.base import Json, Setup

# By this name a launch finds, and drops, the plug-in that it inherits from a parent agent.
SERVER_NAME = "trio-swarm-server.js"
SERVER_FILE = f"opencode/{SERVER_NAME}"
TUI_FILE = "opencode/trio-swarm-tui.js"
NEWS = "_trio_swarm/news"
"""The method of the server plug-in's notifications. `plugin.mjs` lists them."""
STEER = "_trio_swarm/steer"
"""The method of the notification that offers it a steer."""
NOT_LOADED = "OpenCode did not load the plug-in that asks for approvals, so it may not run."
# The provider that a profile's gateway is declared as.
GATEWAY = "trio-swarm-gateway"
# Set only for the process that we launch. It lists the variables that its commands must not get.
MARKER = "TRIO_SWARM_OPENCODE_ONLY"


def files(setup: Setup, tui_values: Json | None = None) -> dict[str, str]:
    """The plug-ins for one launch, which is headless if there are no `tui_values`."""
    values = {
        "isHeadless": tui_values is None,
        "mustAsk": setup.permissions != "all",
        "marker": MARKER,
        "news": NEWS,
        "steer": STEER,
        "ownProvider": GATEWAY if setup.key else None,
    }
    renamed = {"opencode/plugin.mjs": SERVER_FILE, "opencode/tui_plugin.mjs": TUI_FILE}
    return scripts.files(setup, "opencode", values | (tui_values or {}), renamed)
