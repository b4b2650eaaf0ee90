"""The other machines that a person has named. Only clients read this file: daemons never meet."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.system import files
from trio_swarm.system.places import Places

FORMAT = 1
LOCAL = "local"
"""The name that stands for this machine."""

# ssh could take a word that begins with - for an option, and a shell reads the program's path.
_FORMS = {
    "name": (r"\w[\w.-]{0,63}", "Use letters, digits, '.', '_' and '-', and begin with a letter."),
    "target": (
        r"[\w\[][\w.@:%/\[\]+-]*",
        "Give HOST, USER@HOST or ssh://USER@HOST:PORT. Options belong in ~/.ssh/config.",
    ),
    "swarm": (r"(~/)?[\w./][\w./@+-]*", "Give a path with no spaces or shell syntax in it."),
}


class Host(NamedTuple):
    name: str
    target: str
    swarm: str = "swarm"
    """The program, on that machine."""


def read(places: Places) -> dict[str, Host]:
    return {name: _host(name, entry) for name, entry in _load(places)["hosts"].items()}


def find(places: Places, name: str) -> Host:
    if name not in (known := read(places)):
        cure = suggestion(name, list(known)) or " `swarm host add NAME SSH-TARGET` adds one."
        raise SwarmError(Code.HOST_NOT_FOUND, f"There is no host called {name[:100]!r}.{cure}")
    return known[name]


def add(places: Places, host: Host) -> None:
    """Store a host. Adding it again changes only where its `swarm` is."""
    _check(host)
    with _editing(places) as entries:
        entry = entries.setdefault(host.name, {"target": host.target})
        if entry["target"] != host.target:
            cure = f"Choose another name, or `swarm host rm {host.name}` first."
            raise SwarmError(Code.NAME_TAKEN, f"{host.name} is already {entry['target']}. {cure}")
        entry["swarm"] = host.swarm


def remove(places: Places, name: str) -> Host:
    with _editing(places) as entries:
        host = find(places, name)
        del entries[name]
    return host


def _check(host: Host) -> None:
    for field, value in host._asdict().items():
        form, rule = _FORMS[field]
        if not re.fullmatch(form, value, re.ASCII):
            wrong = f"{value[:100]!r} cannot be a host's {field}."
            raise SwarmError(Code.INVALID_PARAMS, f"{wrong} {rule}")
    if host.name == LOCAL:
        raise SwarmError(Code.NAME_TAKEN, f"{LOCAL} means this machine. Choose another name.")


def _host(name: str, entry: dict[str, Any]) -> Host:
    return Host(name, entry["target"], entry.get("swarm", "swarm"))


def _load(places: Places) -> dict[str, Any]:
    path = _path(places)
    try:
        stored: dict[str, Any] = json.loads(files.read(path))
        if stored["format"] <= FORMAT:
            for name, entry in stored["hosts"].items():
                _check(_host(name, entry))
            return stored
    except FileNotFoundError:
        return {"format": FORMAT, "hosts": {}}
    except OSError as error:
        raise files.explain(error, places.config) from None
    except (ValueError, TypeError, KeyError, AttributeError, SwarmError) as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        cure = "Correct it, or delete it and add the hosts again."
        raise SwarmError(Code.INVALID_SETTINGS, f"{path} is wrong: {why}. {cure}") from None
    raise SwarmError(Code.NEWER_FORMAT, f"A newer trio-swarm wrote {path}. Upgrade this one.")


@contextlib.contextmanager
def _editing(places: Places) -> Iterator[dict[str, Any]]:
    places.create()
    os.makedirs(places.config, 0o700, exist_ok=True)
    with files.locked(os.path.join(places.state, "hosts.lock")):
        stored = _load(places)
        yield stored["hosts"]
        files.replace(_path(places), json.dumps(stored, indent=2).encode() + b"\n")


def _path(places: Places) -> str:
    """Return the file's real path, so that writing it does not replace a link to it."""
    return os.path.realpath(os.path.join(places.config, "hosts.json"))
