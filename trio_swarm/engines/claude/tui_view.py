"""Read a look at Claude Code's interface: its input box, and the file about its process."""

import os
import re

from trio_swarm.engines.base import Json, object_in
from trio_swarm.engines.tui_base import View, unstyled

# Dim text is a suggestion, and the cursor is drawn in reverse over its first letter.
_SUGGESTION = re.compile(r"(\x1b\[7m.)?(\x1b\[[0-9;]*m)*\x1b\[(0;)?2m.*")


def config_folder(view: View) -> str:
    return view.env.get("CLAUDE_CONFIG_DIR") or os.path.join(view.env.get("HOME", ""), ".claude")


def has_hooks_off(view: View) -> bool:
    return (
        object_in(view.read(f"{config_folder(view)}/settings.json")).get("disableAllHooks") is True
    )


def session_of(view: View) -> Json:
    session = object_in(view.read(f"{config_folder(view)}/sessions/{view.pid}.json"))
    # A killed process leaves its file behind, for the next one with that pid.
    started = (view.read(f"/proc/{view.pid}/stat") or "").rpartition(")")[2].split()[19:20]
    return session if started in ([], [session.get("procStart")]) else {}


def typed_input(view: View) -> str | None:
    """What is in the input box, which lies between the last two rules. None if there is no box."""
    lines = view.styled.split("\n")
    rules = [at for at, line in enumerate(lines) if unstyled(line).startswith("─" * 10)]
    box = lines[rules[-2] + 1 : rules[-1]] if len(rules) > 1 else []
    if not box or unstyled(box[0])[:1] not in ("❯", "!"):
        return None
    return unstyled(_SUGGESTION.sub("", "\n".join(box))).removeprefix("❯").strip()
