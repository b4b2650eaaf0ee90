"""The person's own settings for Codex, read from their files before it is launched."""

import os
import re
import tomllib
from itertools import pairwise
from pathlib import PurePosixPath

from trio_swarm.engines.base import Json, Setup, as_object

_MAIN_FILES = 2  # The machine's and the person's, which come first.


def possible(setup: Setup) -> list[Json]:
    """The settings of every file that Codex might read, whether it trusts the folder or not."""
    cwd = PurePosixPath(setup.cwd)
    return _personal(setup) + _of_folders([cwd, *cwd.parents], setup)


def in_force(setup: Setup) -> list[Json]:
    """The layers of settings that Codex is sure to use. The last one wins."""
    personal, (folders, repository) = _personal(setup), _project(setup)
    trust = {
        path: as_object(project).get("trust_level")
        for layer in personal
        for path, project in as_object(layer.get("projects")).items()
    }

    def is_trusted(folder: PurePosixPath) -> bool:
        levels = (trust.get(str(place)) for place in (folder, folders[-1], repository))
        return next(filter(None, levels), None) == "trusted"

    trusted = [folder for folder in reversed(folders) if is_trusted(folder)]
    given = [word for flag, word in pairwise(setup.args) if flag in ("-c", "--config")]
    return [*personal, *_of_folders(trusted, setup), *map(_given, given)]


def local_servers(setup: Setup) -> Json:
    """By dotted name, the command or address of each MCP server that the main files lack.

    Codex also loads those files alone, and gives up if a flag then describes half a server.
    """
    layers = [as_object(layer.get("mcp_servers")) for layer in in_force(setup)]
    main = {name for layer in layers[:_MAIN_FILES] for name in layer}
    return {
        f"mcp_servers.{name}.{key}": server[key]
        for layer in layers
        for name, server in layer.items()
        for key in ("command", "url")
        if name not in main and "." not in name and key in as_object(server)
    }


def folders(setup: Setup) -> list[str]:
    """Every folder of settings that Codex might read."""
    places, _ = _project(setup)
    own = (str(place / ".codex") for place in places)
    return ["/etc/codex", _home(setup), *(it for it in own if it != _usual_home(setup))]


def _home(setup: Setup) -> str:
    chosen = setup.config_dir or setup.env.get("CODEX_HOME") or _usual_home(setup)
    return os.path.join(setup.cwd, chosen)


def _usual_home(setup: Setup) -> str:
    return os.path.join(setup.env.get("HOME", ""), ".codex")


def _personal(setup: Setup) -> list[Json]:
    home, words = _home(setup), " ".join([*setup.command, *setup.args])
    profiles = re.findall(r" (?:-p ?|--profile[ =])([\w-]+)", words)
    paths = ["/etc/codex/config.toml", f"{home}/config.toml"]
    paths += [f"{home}/{profile}.config.toml" for profile in profiles]
    return [_parsed(setup.read(path) or "") for path in paths]


def _of_folders(folders: list[PurePosixPath], setup: Setup) -> list[Json]:
    homes = (str(folder / ".codex") for folder in folders)
    usual = _usual_home(setup)
    return [_parsed(setup.read(f"{home}/config.toml") or "") for home in homes if home != usual]


def _project(setup: Setup) -> tuple[list[PurePosixPath], PurePosixPath]:
    """The folders from the agent's up to its checkout's top, and the repository's main checkout."""
    cwd = PurePosixPath(setup.cwd)
    folders = [cwd, *cwd.parents]
    for count, folder in enumerate(folders, 1):
        link = setup.read(f"{folder}/.git")
        if link or setup.read(f"{folder}/.git/HEAD"):
            main = re.match(r"gitdir: (/.*)/\.git/worktrees/", link or "")
            return folders[:count], PurePosixPath(main[1]) if main else folder
    return [cwd], cwd


def _given(assignment: str) -> Json:
    """Parse the word after `-c`. Codex takes a value that is not TOML for a string."""
    name, _, value = assignment.partition("=")
    for text in (assignment, f"{name}='''{value}'''"):
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            continue
    return {}


def _parsed(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:  # What it chooses is unknown, so it is not widened.
        return {"sandbox_mode": None}
