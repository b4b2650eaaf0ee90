"""The JavaScript that runs inside pi, OpenCode and Gemini CLI, as files for one launch.

Each launch gets a copy of its engine's `.mjs` files and of the shared ones, laid out as they are
here so that their imports hold. Its values go beside them as `setup.json`, which `setup.mjs` reads.
The files are read once, at import, because an upgrade may remove the installation under a daemon
that goes on launching agents.
"""

import json
import posixpath
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from trio_swarm.engines.base import Json, Setup
from trio_swarm.engines.guards import GUARDED
from trio_swarm.protocol.rules import tool_pattern

_FOLDER = Path(__file__).parent
_SOURCES = {
    str(path.relative_to(_FOLDER)): path.read_text(encoding="utf-8")
    for path in _FOLDER.rglob("*.mjs")
}


def files(
    setup: Setup, engine: str, values: Json, renamed: Mapping[str, str] = {}
) -> dict[str, str]:
    """For `Invocation.files`. `renamed` gives a file that the engine loads another name."""
    copies = {
        renamed.get(name, name): source
        for name, source in _SOURCES.items()
        if posixpath.dirname(name) in ("", engine)
    }
    shared = {
        "guarded": GUARDED,
        "deniedTools": tool_pattern(setup.deny),
        "deniesWork": any(rule.kind != "tool" for rule in setup.deny),
    }
    return copies | {"setup.json": json.dumps(values | shared)}


def url(setup: Setup, name: str) -> str:
    """The address of a launch's copy. It has no spaces or quotes."""
    return f"file://{quote(posixpath.join(setup.folder, name))}"
