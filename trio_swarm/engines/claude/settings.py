"""The settings that one launch of Claude Code gets: the person's `--settings`, under ours.

Claude takes only the last `--settings` on its command line, so the two are merged into one.
"""

import json
import os
import re
from dataclasses import dataclass

from trio_swarm.engines.base import Json, Setup, as_object, object_in, parsed
from trio_swarm.engines.folders import folder_of
from trio_swarm.protocol.errors import Code, SwarmError

_FLAG = "--settings"
_FILE = "claude-settings.json"
# One slash begins a path at the folder of the file that holds the rule. Two begin it at the root.
_ANCHORED_RULE = re.compile(r"^(Read|Edit|Write|NotebookEdit|Glob|Grep)\(/(?!/)")
_GLOB_CHARACTER = re.compile(r"[][*?\\]")


@dataclass(frozen=True)
class Given:
    """The person's arguments, with `--settings` taken out and read."""

    args: list[str]
    settings: Json


def given(setup: Setup) -> Given:
    """Read the person's `--settings`. Raises if it cannot, rather than go on without its rules."""
    args, value, words = [], None, iter(setup.args)
    for word in words:
        if word == _FLAG:
            value = next(words, "")
        elif word.startswith(f"{_FLAG}="):
            value = word.partition("=")[2]
        else:
            args.append(word)
    return Given(args, {} if value is None else _read(value, setup))


def as_arguments(setup: Setup, ours: Json) -> tuple[list[str], dict[str, str]]:
    """Return the last arguments of the command line, and the files that they name."""
    theirs = given(setup)
    text = json.dumps(merged(theirs.settings, ours))
    if not theirs.settings:
        return [f"{_FLAG}={text}", *theirs.args], {}
    # Theirs may hold keys, and any user of the machine can read a command line.
    return [f"{_FLAG}={os.path.join(setup.folder, _FILE)}", *theirs.args], {_FILE: text}


def merged(under: Json, over: Json) -> Json:
    """Combine settings as Claude combines its files: lists add up, and a later value wins."""
    result = dict(under)
    for name, value in over.items():
        earlier = result.get(name)
        if isinstance(earlier, dict) and isinstance(value, dict):
            result[name] = merged(earlier, value)
        elif isinstance(earlier, list) and isinstance(value, list):
            result[name] = earlier + value
        else:
            result[name] = value
    return result


def has_hooks_off(setup: Setup) -> bool:
    """Whether the person's or the project's settings switch off every hook, and so ours."""
    paths = (
        f"{setup.cwd}/.claude/settings.local.json",
        f"{setup.cwd}/.claude/settings.json",
        f"{folder_of('claude', setup.env, setup.config_dir)}/settings.json",
    )
    layers = [given(setup).settings, *(object_in(setup.read(path)) for path in paths)]
    choices = (layer["disableAllHooks"] for layer in layers if "disableAllHooks" in layer)
    return next(choices, False) is True


def _read(value: str, setup: Setup) -> Json:
    if value.lstrip().startswith("{"):
        return _anchored(_parse(value, "The text after --settings"), setup.cwd)
    path = os.path.abspath(os.path.join(setup.cwd, value))
    if (text := setup.read(path)) is None:
        raise SwarmError(Code.ENGINE_DID_NOT_START, f"The --settings file {path} cannot be read.")
    settings = _parse(text.removeprefix("\ufeff"), f"The --settings file {path}")
    return _anchored(settings, os.path.dirname(path))


def _parse(text: str, what: str) -> Json:
    try:
        settings = parsed(text.strip() or "{}")
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise SwarmError(Code.ENGINE_DID_NOT_START, f"{what} is not a JSON object.")
    return settings


def _anchored(settings: Json, folder: str) -> Json:
    """Make absolute the paths that would mean something else in a file of another folder."""
    pattern = _GLOB_CHARACTER.sub(r"\\\g<0>", folder.rstrip("/"))
    permissions = as_object(settings.get("permissions"))
    for kind in ("allow", "ask", "deny"):
        if isinstance(rules := permissions.get(kind), list):
            permissions[kind] = [
                _ANCHORED_RULE.sub(lambda found: f"{found[1]}(/{pattern}/", str(rule))
                for rule in rules
            ]
    filesystem = as_object(as_object(settings.get("sandbox")).get("filesystem"))
    for kind in ("allowRead", "denyRead", "allowWrite", "denyWrite"):
        if isinstance(paths := filesystem.get(kind), list):
            filesystem[kind] = [
                path if path.startswith("~") else os.path.normpath(os.path.join(folder, path))
                for path in map(str, paths)
            ]
    return settings
