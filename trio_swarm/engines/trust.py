"""Whether the person trusts the folder that a worktree is a copy of.

Gemini CLI and pi read a project's own instructions or settings only in a folder that the person has
trusted, and know a folder by its path. So in a worktree they are told the person's decision about
the original. Claude Code and Codex find the original by themselves, but Codex cannot in a sandbox.
"""

import json
import posixpath
import tomllib
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

from trio_swarm.engines.base import Json, Setup, as_object
from trio_swarm.engines.folders import folder_of


def of_gemini(setup: Setup) -> bool | None:
    usual = f"{folder_of('gemini', setup.env, setup.config_dir)}/trustedFolders.json"
    path = setup.env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or usual
    decisions = {}
    for folder, level in _read(setup, path).items():
        meant = posixpath.dirname(folder) if level == "TRUST_PARENT" else folder
        decisions[meant] = level in ("TRUST_FOLDER", "TRUST_PARENT")
    return _nearest(decisions, setup.original)


def of_pi(setup: Setup) -> bool | None:
    folder = folder_of("pi", setup.env, setup.config_dir)
    saved = _read(setup, f"{folder}/trust.json").items()
    return _nearest({path: it for path, it in saved if isinstance(it, bool)}, setup.original)


def of_codex(setup: Setup) -> bool | None:
    folder = folder_of("codex", setup.env, setup.config_dir)
    projects = as_object(_read(setup, f"{folder}/config.toml", tomllib.loads).get("projects"))
    levels = {path: as_object(project).get("trust_level") for path, project in projects.items()}
    # It goes by the folder and by the top of its repository, and by nothing above that.
    known = [levels[path] for path in (setup.original, setup.repository) if path and path in levels]
    return known[0] == "trusted" if known else None


def _read(setup: Setup, path: str, parse: Callable[[str], object] = json.loads) -> Json:
    try:
        return as_object(parse(setup.read(path) or "")) if setup.original else {}
    except ValueError:  # The engine reads the same file, and says what is wrong with it.
        return {}


def _nearest(decisions: Mapping[str, bool], folder: str | None) -> bool | None:
    by_path = {PurePosixPath(path): decision for path, decision in decisions.items()}
    upwards = PurePosixPath(folder, "x").parents if folder else ()
    return next((by_path[path] for path in upwards if path in by_path), None)
