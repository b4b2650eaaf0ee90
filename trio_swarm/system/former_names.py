"""Names that something once had, so that they are never taken for the start of another's name."""

import contextlib
import os

from trio_swarm.system import files


class FormerNames:
    """A file with a name on each line. It is read only when a word might be a prefix."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._unsaved: list[str] = []

    def add(self, *names: str) -> None:
        """It blocks. A full disk must not prevent a removal, so there they are kept in memory."""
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
