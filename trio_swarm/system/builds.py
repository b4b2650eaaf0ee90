"""Which code a daemon runs, and whether this program's code should replace it.

A daemon goes on running old code after an upgrade, so it records its `Build` beside its lock, and
each command compares that with the installed one. Since every command asks, this uses only the
standard library and never speaks to the daemon.
"""

import contextlib
import json
import os
import re
from typing import NamedTuple

import trio_swarm
from trio_swarm.system import files
from trio_swarm.system.places import Places

_NOT_IN_THE_DAEMON = ("frontends", "__pycache__")


class Build(NamedTuple):
    version: str
    folder: str = ""
    """Where the package is installed. Empty if the daemon left no record."""
    changed_at: int = 0
    """When its newest file was put there, in nanoseconds."""

    def supersedes(self, other: "Build") -> bool:
        """Whether a daemon that runs `other` should be replaced by one that runs this.

        Two builds never supersede each other, so two installations cannot keep swapping daemons.
        """
        if release_of(self.version) != release_of(other.version):
            return release_of(self.version) > release_of(other.version)
        if not other.folder or self.changed_at <= other.changed_at:
            return False
        return self.folder == other.folder or not os.path.isdir(other.folder)


def installed() -> Build:
    """The build of the code that is on the disk now."""
    folder = os.path.realpath(os.path.dirname(trio_swarm.__file__))
    return Build(trio_swarm.__version__, folder, _last_change(folder))


def record(places: Places) -> None:
    """Write down which code this daemon runs. If the disk is full, commands ask its version."""
    with contextlib.suppress(OSError):
        files.replace(places.daemon_build, json.dumps([os.getpid(), *installed()]).encode())


def recorded(places: Places) -> Build | None:
    """The build of the daemon that last took the lock, if that daemon recorded it."""
    try:
        pid, version, folder, changed_at, *_ = json.loads(files.read(places.daemon_build))
        if pid == int(files.read(places.daemon_lock)):
            return Build(str(version), str(folder), int(changed_at))
    except (OSError, ValueError, TypeError):
        pass
    return None


def release_of(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _last_change(folder: str) -> int:
    """When the daemon's newest source file was put there.

    It goes by ctime, since an installer may keep the modification times of its cache or archive.
    """
    latest = 0
    # By descriptor, since each of several hundred paths would otherwise be walked from the root.
    with (
        contextlib.suppress(OSError),  # It may be mid-upgrade.
        files.opened(folder, os.O_RDONLY) as descriptor,
        os.scandir(descriptor) as entries,
    ):
        for entry in entries:
            if entry.name.endswith((".py", ".mjs")):
                latest = max(latest, entry.stat(follow_symlinks=False).st_ctime_ns)
            elif entry.name not in _NOT_IN_THE_DAEMON and entry.is_dir(follow_symlinks=False):
                latest = max(latest, _last_change(f"{folder}/{entry.name}"))
    return latest
