"""The person's instructions for engines, which git does not bring into a worktree.

Some are untracked files in the checkout, such as `CLAUDE.local.md`. They are copied in, so every
engine finds them where it always looks. Others lie in the folders above the checkout, where Claude
Code and pi look too. A worktree has other folders above it, so those engines are given copies.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from trio_swarm.system.paths import is_within
from trio_swarm.worktrees.isolation.stand_ins import text_of, write
from trio_swarm.worktrees.worktree import AgentWorktree

_OUTER = (
    *("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md"),
    *(".claude/CLAUDE.md", ".claude/rules"),
)
# One by one, since an engine's folder may also hold its login, its history or its own worktrees.
_IN_A_CHECKOUT = (
    *_OUTER,
    *("GEMINI.md", "CONTEXT.md", ".mcp.json", "opencode.json", "opencode.jsonc", ".agents/skills"),
    *(f".claude/{name}" for name in ("settings.json", "settings.local.json")),
    *(f".claude/{name}" for name in ("agents", "commands", "hooks", "skills")),
    *(f".codex/{name}" for name in ("config.toml", "hooks.json", "rules", "skills")),
    *(f".gemini/{name}" for name in ("settings.json", "commands", "skills")),
    *(f".opencode/{name}" for name in ("agent", "agents", "command", "commands", "skills")),
    *(f".pi/{name}" for name in ("settings.json", "SYSTEM.md", "APPEND_SYSTEM.md")),
    *(f".pi/{name}" for name in ("extensions", "prompts", "skills")),
)
_IMPORTING = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md")
_IMPORT = re.compile(r"(?<!\S)@([\w.][\w./-]*\w)")


def among(untracked: Iterable[str], top: str) -> Iterator[str]:
    """Yield the engines' files and folders among the `untracked` ones of the checkout `top`."""
    for entry in untracked:
        for name in _IN_A_CHECKOUT:
            folder, _, inner = name.partition("/")
            if f"/{name}/" in f"/{entry}/":
                yield entry.rstrip("/")
            elif f"/{entry}".endswith(f"/{folder}/") and os.path.lexists(f"{top}/{entry}{inner}"):
                yield entry + inner


def imports(top: str, paths: Iterable[str]) -> list[str]:
    """List the files under `top` that the instructions among `paths` import with `@path`."""
    waiting = [path for path in paths if os.path.basename(path) in _IMPORTING]
    found: list[str] = []
    while waiting:
        path = waiting.pop()
        for word in _IMPORT.findall(text_of(f"{top}/{path}")):
            other = os.path.normpath(os.path.join(os.path.dirname(path), word))
            if not other.startswith("../") and other not in found and text_of(f"{top}/{other}"):
                found.append(other)
                waiting.append(other)
    return found


def copy_outer(worktree: AgentWorktree, into: str) -> list[str]:
    """Copy the instructions from above the checkout. Returns the folders, the outermost first."""
    shutil.rmtree(into, ignore_errors=True)
    copies = []
    for number, folder in enumerate(_folders_above(worktree)):
        names = [name for entry in _OUTER for name in _files_at(folder, entry)]
        if folder == os.path.realpath(worktree.env.get("HOME", "/")):
            names = [name for name in names if "/" not in name]  # ~/.claude is read anyway.
        for name in (*names, *imports(folder, names)):
            write(f"{into}/{number}/{name}", text_of(f"{folder}/{name}"))
        copies += [f"{into}/{number}"] if names else []
    return copies


def _folders_above(worktree: AgentWorktree) -> list[str]:
    """List the folders above the person's checkout that are not above the worktree as well."""
    spec, own = worktree.spec, os.path.realpath(worktree.spec.path)
    checkout = spec.repository
    if is_within(checkout, os.path.dirname(own)):  # It was started from another agent's worktree.
        checkout = os.path.dirname(spec.git_dir)
    folders = [str(folder) for folder in reversed(PurePath(checkout).parents)]
    if checkout == os.path.dirname(spec.git_dir) and not os.path.exists(f"{spec.git_dir}/index"):
        folders.append(checkout)  # The root of a bare layout is above its checkouts.
    return [folder for folder in folders if not is_within(own, folder)]


def _files_at(top: str, entry: str) -> Iterator[str]:
    if os.path.isfile(f"{top}/{entry}"):
        yield entry
    for folder, _, names in os.walk(f"{top}/{entry}"):
        yield from (os.path.relpath(f"{folder}/{name}", top) for name in names)
