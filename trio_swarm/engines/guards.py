"""Checks that all engines share: which edits need no approval, and which conversations are valid.

At the level `edits`, an agent may change the files in its own folder without asking. The exception
is files that could make something run. Engines define that level differently or not at all, so it
is defined here.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase

from trio_swarm.engines.base import Setup, unsupported
from trio_swarm.protocol.errors import SwarmError

# An edit at or under one of these can run commands, or lift the need to ask before them.
# Every engine's are here, since another engine may be the next to work in the folder.
GUARDED = (
    *(".git", ".husky", ".envrc", ".vscode", ".mcp.json", ".agents"),
    *(".claude", ".codex", ".gemini", ".opencode", ".pi", "opencode.json", "opencode.jsonc"),
)
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def is_free_to_edit(parts: Iterable[str]) -> bool:
    """Whether a relative path stays inside and names nothing guarded, in any letter case."""
    return {"..", *GUARDED}.isdisjoint(map(str.casefold, parts))


def may_edit(path: str, folder: str, real_path: Callable[[str], str]) -> bool:
    """Whether `edits` lets an engine write to this absolute path unasked.

    The file must really lie in the folder, and be guarded neither as it is spelled nor where it
    lies. `real_path` follows links: pass `Report.real_path`. `guards.mjs` must agree with this.
    """
    # After a link, programs disagree on where `..` leads.
    if not posixpath.isabs(path) or ".." in path.split("/") or "\0" in path:
        return False
    real = real_path(path)
    spelled = [step for step in _steps(folder, path) if step != ".."]
    # A guarded name may itself be a link, to a plain name in the folder.
    guarded = (real_path(posixpath.join(folder, name)) for name in GUARDED)
    return is_free_to_edit([*spelled, *_steps(real_path(folder), real)]) and all(
        _steps(place, real)[0] == ".." for place in guarded
    )


def glob_covers(pattern: str, path: str) -> bool:
    """As in `.gitignore`: with no slash it matches at any depth, and a folder covers its files."""
    is_anchored = "/" in pattern.rstrip("/")
    pattern = posixpath.normpath(pattern).lstrip("/")
    forms = {pattern, pattern.replace("**/", "")}
    if not is_anchored:
        forms.add(f"*/{pattern}")
    return any(fnmatchcase(path, form) or fnmatchcase(path, f"{form}/*") for form in forms)


def _steps(start: str, end: str) -> list[str]:
    return posixpath.relpath(end, start).split("/")


def check_conversation(engine: str, setup: Setup, form: str, flags: Collection[str] = ()) -> None:
    """Refuse a conversation that is chosen by one of `flags`, or whose id is not in full `form`.

    Either would hide which conversation it is, and two agents could end up in the same one.
    """
    for flag in (arg.partition("=")[0] for arg in setup.args):
        if flag in flags:
            raise unsupported(engine, f"room for {flag}", "Use --conversation ID instead.")
    if setup.conversation and not re.fullmatch(form, setup.conversation):
        cure = "Give its whole id, exactly as the engine shows it."
        raise unsupported(engine, f"conversation {setup.conversation!r}", cure)


def loose_flag(engine: str, setup: Setup, flag: str) -> SwarmError:
    """Return the refusal of a flag that would stop the engine from asking."""
    if setup.deny:  # The level may then be lower than the person gave, and `all` is no cure.
        return unsupported(engine, f"room for {flag} beside the deny rule `{setup.deny[0].text}`")
    cure = "Leave it out, or use --permissions all."
    return unsupported(engine, f"room for {flag} at `{setup.permissions}`", cure)
