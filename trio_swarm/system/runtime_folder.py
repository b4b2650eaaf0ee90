"""A private folder that a reboot clears and backups skip, for what must not stay on disk."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import check_private

_MEMORY = "/dev/shm"


def write(name: str, data: bytes, env: Mapping[str, str]) -> str:
    """Write a file in the first runtime folder of the login `env` that takes it. Returns where."""
    refusals = []
    for folder in _candidates(env):
        try:
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, 0o700)
            check_private(folder)
            files.replace(path := os.path.join(folder, name), data)
            return path
        except OSError as error:
            refusals.append(f"{folder}: {error.strerror or 'it is not yours'}")
    raise SwarmError(
        Code.SYSTEM_ERROR,
        f"No folder could keep this shell's secrets off the disk ({'; '.join(refusals)}). "
        "Set XDG_RUNTIME_DIR, or name them in `store` under [environment] in the settings.",
    )


def read(path: str) -> bytes:
    check_private(os.path.dirname(path))  # After a reboot, anybody could have made it.
    return files.read(path)


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        check_private(os.path.dirname(path))
        os.unlink(path)


def remove_by_name(name: str) -> None:
    """For a file of which the path has been lost. It looks only where this login would write."""
    for folder in _candidates(os.environ):
        remove(os.path.join(folder, name))


def _candidates(env: Mapping[str, str]) -> Iterator[str]:
    home = os.path.join(env.get("HOME", "").rstrip("/") or "/nonexistent", "")
    of_logins = (env.get("XDG_RUNTIME_DIR"), os.environ.get("XDG_RUNTIME_DIR"))
    for base in dict.fromkeys((*of_logins, _MEMORY, env.get("TMPDIR"), "/tmp")):
        # Some people point these variables into their home folder, which is backed up.
        if base and os.path.isabs(base) and not os.path.join(base, "").startswith(home):
            yield os.path.join(base, f"trio-swarm-secrets-{os.geteuid()}")
