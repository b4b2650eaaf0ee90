"""Keeping an engine's login file in step with the copy that its sandbox has.

A refreshed token ends the one before it, so it must reach the person's file and every other
sandbox. But the file itself cannot be shared. Some engines run a command that it names, and
replacing it outside would leave a sandbox with the old one.

So the sandbox gets a copy, and only new values for the token fields that the person's file already
has are carried back. A second copy, which the sandbox cannot see, tells which side has changed. It
is on disk, so a token that was refreshed just before a crash is carried back at the next launch.
"""

import contextlib
import json
import os
from collections.abc import Iterator

from trio_swarm.sandbox.wrapper import no_links

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TOKEN_FIELDS = frozenset(
    """
    accessToken refreshToken expiresAt refreshTokenExpiresAt
    access_token refresh_token id_token last_refresh expiry_date
    access refresh expires
    """.split()  # noqa: SIM905
)
_LARGEST_BYTES = 1 << 20


def with_new_tokens(theirs: "Any", given: "Any", copy: "Any") -> "Any":
    """Return the person's login with the copy's tokens, where theirs are still as `given`."""
    if not all(isinstance(it, dict) for it in (theirs, given, copy)):
        return theirs
    names = _TOKEN_FIELDS.intersection(theirs)
    result = {
        name: with_new_tokens(value, given.get(name), copy.get(name))
        for name, value in theirs.items()
    }
    # An engine blanks a token that was refused, perhaps because another has just refreshed it.
    is_whole = all(copy.get(name) or not theirs[name] for name in names)
    if is_whole and all(theirs[name] == given.get(name) for name in names):
        result |= {name: copy[name] for name in names if _is_like(copy.get(name), theirs[name])}
    return result


def _is_like(new: object, old: object) -> bool:
    kinds = (str, int | float)
    return any(isinstance(new, kind) and isinstance(old, kind) for kind in kinds)


class LoginCopy:
    def __init__(self, theirs: str, private: str, name: str) -> None:
        """The copy is `name` in the folder `private`, and what it was given is beside that."""
        self._theirs, self._name = theirs, name
        self._given = f"{os.path.basename(private)}-{name}"
        # Unlike their paths, these still lead to the folders after the state folder has moved.
        self._private = os.open(private, os.O_RDONLY)
        self._above = os.open(os.path.dirname(private), os.O_RDONLY)
        self._stamps: object = None
        self._has_failed = False

    def look(self) -> Iterator[str]:
        """Carry over what has changed on either side. Yields what the person should be told."""
        try:
            if (stamps := self._stamp()) != self._stamps:
                self._carry_over()
                self._stamps, self._has_failed = stamps, False
        except OSError as error:
            if not self._has_failed:
                yield f"The sandbox's login could not be kept in step with {self._theirs}: {error}."
            self._has_failed = True

    def close(self) -> None:
        """Delete both copies, unless they hold a token that the person's file still lacks."""
        if not self._has_failed:
            self._delete_copies()

    def _delete_copies(self) -> None:
        for name, folder in ((self._name, self._private), (self._given, self._above)):
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=folder)

    def _stamp(self) -> list[object]:
        stamps: list[object] = []
        for path, folder in ((self._theirs, None), (self._name, self._private)):
            try:
                found = os.stat(path, dir_fd=folder, follow_symlinks=folder is None)
                stamps.append((found.st_ino, found.st_ctime_ns, found.st_size))
            except FileNotFoundError:
                stamps.append(None)
        return stamps

    def _carry_over(self) -> None:
        real = os.path.realpath(self._theirs)
        theirs, given = _read(real, None), _read(self._given, self._above)
        copy = _read(self._name, self._private)
        if given is not None and not os.path.exists(real):  # The person has logged out.
            self._delete_copies()
        if theirs is None:  # Or it is being written.
            return
        if (new := with_new_tokens(theirs, given, copy)) != theirs:
            _replace(real, json.dumps(new, indent=2).encode())
        is_outdated = with_new_tokens(copy, copy, new) != copy
        if theirs != given or is_outdated or self._stamps is None:
            no_links.write(self._private, self._name, json.dumps(new).encode())
        if new != given:
            no_links.write(self._above, self._given, json.dumps(new).encode())


def _read(path: str, folder: int | None) -> "Any":
    if (file := no_links.open_file(path, folder)) is None:
        return None
    with file, contextlib.suppress(ValueError, RecursionError):
        return json.loads(file.read(_LARGEST_BYTES))
    return None


def _replace(path: str, data: bytes) -> None:
    draft = f"{path}.{os.getpid()}.new"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)
