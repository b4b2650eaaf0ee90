"""A conversation of OpenCode's, as `opencode export` prints it and `opencode import` reads it."""

import json
from collections.abc import Mapping

from trio_swarm.engines.base import Json
from trio_swarm.engines.histories import Renaming

# An id is a prefix, a time by which it is sorted, and this many random characters.
_RANDOM = 14


def data_folder(env: Mapping[str, str], config_dir: str | None) -> str:
    """The value of XDG_DATA_HOME under which it finds its conversations."""
    return config_dir or env.get("XDG_DATA_HOME") or f"{env.get('HOME', '')}/.local/share"


def without_settings(scratch: str) -> dict[str, str]:
    """Variables for an export or an import, which need nothing but its database.

    Either begins an npm install in each folder of settings and exits with its lock held, for which
    the next launch would wait a minute.
    """
    folders = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "OPENCODE_CONFIG_DIR"), scratch)
    return folders | {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "npm_config_offline": "true"}


def cut(exported: bytes, milliseconds: int | None) -> bytes:
    """Drop the prompts that came after that time, with all that followed. Raises ValueError."""
    session: Json = json.loads(exported)
    try:
        for place, message in enumerate(session["messages"]):
            info = message["info"]
            if milliseconds and info["role"] == "user" and info["time"]["created"] >= milliseconds:
                del session["messages"][place:]
                break
    except (LookupError, TypeError) as error:
        raise ValueError(f"it has an unknown shape ({error!r})") from None
    return json.dumps(session).encode()


def copy(exported: bytes, random: str, old_top: str, home: str, new_top: str) -> tuple[str, bytes]:
    """Return a session's id and content under which it can be imported beside its original."""
    session: Json = json.loads(exported)
    parts = (
        part for message in session["messages"] for part in (message["info"], *message["parts"])
    )
    old = [it["id"] for it in (session["info"], *parts)]
    ids = {id_: f"{id_[:-_RANDOM]}{random[: _RANDOM - 7]}{n:07}" for n, id_ in enumerate(old)}
    for name in ("share", "revert", "parentID"):
        session["info"].pop(name, None)
    return ids[old[0]], json.dumps(Renaming(old_top, home, new_top, ids)(session)).encode()
