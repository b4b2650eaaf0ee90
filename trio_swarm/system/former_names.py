"""The names that removed or renamed agents and jobs once had.

A name may be shortened to a prefix. Without this list, a script that still says `api` after that
agent has gone would reach `api-2`.
"""

import contextlib
import os

from trio_swarm.system import files


class FormerNames:
    """A file with a name on each line. It is read only when a word might be a prefix."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._unsaved: list[str] = []

    def add(self, *names: str) -> None:
        """Store names, blocking. A full disk must not prevent a removal, so they wait in memory."""
        self._unsaved += names
        saving = list(self._unsaved)
        with contextlib.suppress(OSError):
            with open(self._path, "a", opener=files.open_private) as file:
                file.write("".join(f"\n{name}" for name in saving))
            files.sync(self._path)
            files.sync(os.path.dirname(self._path))
            self._unsaved = [name for name in self._unsaved if name not in saving]

    def __contains__(self, name: str) -> bool:
        try:
            saved = files.read(self._path).split(b"\n")
        except FileNotFoundError:
            saved = []
        return name in self._unsaved or name.encode() in saved
