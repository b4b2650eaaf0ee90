"""Renaming the settings that appear in a folder of the person's while a sandbox can write there.

What exists at the launch is mounted read-only. A name that does not exist cannot be, short of
leaving a placeholder in the person's folder, and neither can a link. So those are watched.
"""

import contextlib
import errno
import itertools
import os
from collections.abc import Iterator, Mapping


class GuardedNames:
    def __init__(self, folder: str, names: Mapping[str, str | None]) -> None:
        """`names` has the target of each that is a link, and None for each that is absent."""
        self._folder, self._names = folder, dict(names)
        self._mode = os.stat(folder).st_mode
        self._failed: set[str] = set()

    def look(self) -> Iterator[str]:
        """Rename what has appeared, and yield a notice of each."""
        with contextlib.suppress(OSError):  # The sandbox may have closed its folder to us.
            if self._names and os.stat(self._folder).st_mode != self._mode:
                os.chmod(self._folder, os.stat(self._folder).st_mode | self._mode & 0o700)
        for name, target in self._names.items():
            if not _has_appeared(path := os.path.join(self._folder, name), target):
                continue
            endings = itertools.chain([""], (f"-{count}" for count in itertools.count(2)))
            choices = (f"{path}.from-sandbox{ending}" for ending in endings)
            aside = next(choice for choice in choices if not os.path.lexists(choice))
            risk = f"{path} appeared while the sandbox ran, and could run commands outside it."
            try:
                os.rename(path, aside)
                if target:
                    os.symlink(target, path)
                cure = "If you want it, read it, stop the agent and rename it back."
                yield f"{risk} It is now {os.path.basename(aside)}. {cure}"
            except FileNotFoundError:  # Another sandbox's wrapper was first.
                pass
            except OSError as error:
                if name not in self._failed:
                    yield f"{risk} It could not be renamed: {error.strerror}. Read it now."
                self._failed.add(name)


def _has_appeared(path: str, target: str | None) -> bool:
    try:
        return os.readlink(path) != target
    except OSError as error:
        return error.errno == errno.EINVAL  # It is there, and is no link.
