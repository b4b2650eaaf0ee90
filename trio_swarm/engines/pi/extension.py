"""The files and values of the extension that gives pi approvals. Its code is `extension.mjs`."""

from trio_swarm.engines import scripts
from trio_swarm.engines.base import GATEWAY_KEY, Json, Setup

# pi offers its own packages only to a file that it compiles, and it compiles every `.ts` file.
FILE = "pi/trio-swarm.ts"
CHANNEL = "trio-swarm"
"""The name on the extension's dialogs. `headless.mjs` lists what they carry."""
# A name of its own, because a stored login beats a key given to a provider that pi knows.
PROVIDER = "trio-swarm"
# pi trims a prompt before it looks for `!`, and turns tabs into spaces. These get past its editor,
# and the extension undoes them.
SHIELD = "\u200b"
TAB = f"{SHIELD}\u2409"
_NO_INSTRUCTIONS = {"--no-context-files", "-nc"}


def files(setup: Setup, *, is_headless: bool) -> dict[str, str]:
    """The extension for one launch. It names the variable that holds the key, and never the key."""
    account = {
        "name": PROVIDER,
        "key": GATEWAY_KEY,
        "provider": setup.provider,
        "model": setup.model,
        "baseUrl": setup.base_url,
    }
    pane = {"hook": setup.hook, "conversation": setup.conversation, "shield": SHIELD, "tab": TAB}
    values: Json = {
        "channel": CHANNEL,
        "cwd": setup.cwd,
        "permissions": setup.permissions,
        "instructions": [] if _NO_INSTRUCTIONS & set(setup.args) else list(setup.instructions),
        "mcpServers": setup.mcp_table,
        "account": account if setup.key else None,
        "pane": None if is_headless else pane,
    }
    return scripts.files(setup, "pi", values, {"pi/extension.mjs": FILE})
