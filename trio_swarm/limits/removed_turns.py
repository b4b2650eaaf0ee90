"""The figures of removed agents' turns, which the digest goes on counting.

`removed/` has a file for each agent, stamped with the end of its last turn. It holds no text, and
not even the agent's name, which may have been made from a prompt.
"""

import contextlib
import hashlib
import logging
import os
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol import limits
from trio_swarm.protocol.records import Outcome, Usage
from trio_swarm.system import files

logger = logging.getLogger(__name__)

KEPT_FOR = timedelta(days=90)
MOST_BYTES = 16 * limits.MIB
_MOST_TURNS = 50_000
_BLOCK_BYTES = 4096


class Figures(Struct, frozen=True, array_like=True):
    """What a digest counts of one ended turn."""

    turn: str
    ended_at: datetime
    status: Outcome
    usage: Usage
    is_continued: bool
    lacks_cost: bool


class RemovedFigures(Struct, frozen=True):
    agent: str
    """The `mask` of its id."""
    scope: str | None
    turns: list[Figures]


def mask(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_name(spec: Spec) -> str:
    """The name of an agent's file. It includes the time of creation, since ids can be reused."""
    return f"{mask(f'{spec.id} {spec.created_at.timestamp()}')}.json"


def keep(folder: str, spec: Spec, turns: list[Figures], now: datetime) -> None:
    """Store an agent's figures, and drop the oldest of others' that are past the bounds."""
    if not turns:
        return
    turns = sorted(turns, key=lambda turn: turn.ended_at)[-_MOST_TURNS:]
    os.makedirs(folder, 0o700, exist_ok=True)
    path, last = os.path.join(folder, file_name(spec)), turns[-1].ended_at.timestamp()
    files.replace(path, msgspec.json.encode(RemovedFigures(mask(spec.id), spec.scope, turns)))
    os.utime(path, (last, last))
    room = MOST_BYTES
    for stamp, size, name in sorted(_listing(folder), reverse=True):
        room -= max(size, _BLOCK_BYTES)
        if room < 0 or stamp < (now - KEPT_FOR).timestamp():
            files.remove(os.path.join(folder, name))


def read(folder: str, since: datetime, living: set[str]) -> list[RemovedFigures]:
    """Read the figures of the agents that may have ended a turn since then.

    `living` has the file names of agents that exist, as one does if its removal was cut short.
    """
    found = []
    for stamp, _, name in _listing(folder):
        # Some file systems round a stamp down, by up to two seconds.
        if name.endswith(".json") and name not in living and stamp + 2 >= since.timestamp():
            try:
                data = files.read(os.path.join(folder, name))
                found.append(msgspec.json.decode(data, type=RemovedFigures))
            except (OSError, ValueError) as error:
                logger.warning("%s in %s is not counted: %s", name, folder, error)
    return found


def _listing(folder: str) -> list[tuple[float, int, str]]:
    """The stamp, size and name of each file."""
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                found.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
    return found
