"""What an agent keeps of conversations that are not, or are no longer, its engine's present one.

inherited.json   for a fork, the turns before its own, from which a brief can be made
histories/       copies of an engine's record, each cut at the point that a launch starts from
"""

import contextlib
import os
from collections.abc import Sequence

import msgspec

from trio_swarm.agents.core.points import Exchange
from trio_swarm.system import files

NAMES = ("inherited.json", "histories")


class Inheritance:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def keep_exchanges(self, exchanges: Sequence[Exchange]) -> None:
        files.replace(f"{self._folder}/inherited.json", msgspec.json.encode(exchanges))

    def exchanges(self) -> list[Exchange]:
        with contextlib.suppress(FileNotFoundError, ValueError):
            data = files.read(f"{self._folder}/inherited.json")
            return msgspec.json.decode(data, type=list[Exchange])
        return []

    def keep_history(self, name: str, data: bytes) -> str:
        """Returns the path for a bookmark, which is relative to the agent's folder."""
        os.makedirs(f"{self._folder}/histories", 0o700, exist_ok=True)
        files.sync(self._folder)
        files.replace(f"{self._folder}/histories/{name}", data)
        return f"histories/{name}"
