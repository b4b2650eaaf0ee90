"""What the engines guard alike: the files that `edits` asks about, and conversations' names."""

import re
from collections.abc import Collection, Iterable

from trio_swarm.engines.base import Setup, unsupported

# An edit at or under one of these can run commands, or lift the need to ask before them.
# Every engine's are here, since another engine may be the next to work in the folder.
GUARDED = (
    *(".git", ".husky", ".envrc", ".vscode", ".mcp.json", ".agents"),
    *(".claude", ".codex", ".gemini", ".opencode", ".pi", "opencode.json", "opencode.jsonc"),
)
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def is_free_to_edit(parts: Iterable[str]) -> bool:
    """Of a path relative to the agent's folder. Some file systems ignore case."""
    return {"..", *GUARDED}.isdisjoint(map(str.casefold, parts))


def check_conversation(engine: str, setup: Setup, form: str, flags: Collection[str] = ()) -> None:
    """Under a second name, or chosen by a flag, a conversation could be held by two agents."""
    for flag in (arg.partition("=")[0] for arg in setup.args):
        if flag in flags:
            raise unsupported(engine, f"room for {flag}", "Use --conversation ID instead.")
    if setup.conversation and not re.fullmatch(form, setup.conversation):
        cure = "Give its whole id, exactly as the engine shows it."
        raise unsupported(engine, f"conversation {setup.conversation!r}", cure)
