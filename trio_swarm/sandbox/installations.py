"""Finding what must be visible for the system's programs, and those on a PATH, to run.

Programs are often installed in the home folder, which a sandbox does not see. So each folder on
PATH is shown, with the installation that it or a link in it belongs to. A link in a place that a
sandbox can write is never followed, since it could lead to anything.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from trio_swarm.sandbox.mounts import Mount
from trio_swarm.system.paths import is_within

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/snap", "/home/linuxbrew"),
)
_PLAIN_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_BESIDE_BIN = ("lib", "lib64", "libexec", "share")
_MARKS_OF_A_WHOLE = ("pyvenv.cfg", "conda-meta", "include")
# Where these programs keep the compilers that they run: a variable, and the usual place.
_TOOLCHAINS = {
    "rustup": ("RUSTUP_HOME", ".rustup"),
    "uv": ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    "volta": ("VOLTA_HOME", ".volta"),
}
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE"),
)
_MOST_LINKS = 40


def resolve(path: str) -> tuple[list[Mount], str]:
    """Return the links on the way to an absolute path, and where it really is."""
    links: list[Mount] = []
    real, left = "/", path.split("/")[::-1]
    while left and len(links) < _MOST_LINKS:
        here = os.path.normpath(os.path.join(real, left.pop()))
        try:
            target = os.readlink(here)
        except OSError:
            real = here
            continue
        links.append(Mount("link", here, target))
        left += target.split("/")[::-1]
        real = "/" if target.startswith("/") else real
    return links, real


class MountFinder:
    """Collects `mounts`. It blocks."""

    def __init__(self, env: Mapping[str, str], writable: Sequence[str]) -> None:
        self.mounts: list[Mount] = []
        self._env, self._writable = env, writable
        self._home = os.path.realpath(env.get("HOME", "/"))
        self._seen: set[str] = set()

    def show(self, path: str) -> str | None:
        """Show a file or a folder. Returns where it really is, or None if it is not shown."""
        real = self.follow(path)
        if real is None or is_within(self._home, real) or real == "/tmp":
            return None
        self.mounts.append(Mount("shown", real))
        return real

    def follow(self, path: str) -> str | None:
        """Add the links that lead to a path, and return its real one if there is any to trust."""
        if not os.path.isabs(path) or "\0" in path:
            return None
        links, real = resolve(path)
        is_planted = any(is_within(it.path, top) for it in links for top in self._writable)
        if is_planted or not os.path.exists(real):
            return None
        self.mounts += links
        return real

    def show_system(self) -> None:
        for path in (*SYSTEM, *(self._env.get(name, "") for name in _CERTIFICATES)):
            self.show(path)

    def show_path(self, entries: Iterable[str]) -> None:
        for entry in dict.fromkeys(entries):
            if entry in _PLAIN_FOLDERS or (folder := self.show(entry)) is None:
                continue
            self._show_around(folder)
            for name, is_link in _listing(folder):
                if is_link:
                    self.show_program(f"{folder}/{name}")
                if name in _TOOLCHAINS:
                    variable, usual = _TOOLCHAINS[name]
                    self.show(self._env.get(variable) or f"{self._home}/{usual}")

    def show_program(self, path: str) -> None:
        if (real := self.follow(path)) and os.path.isfile(real):
            self.mounts.append(Mount("shown", real))
            self._show_around(os.path.dirname(real))

    def _show_around(self, folder: str) -> None:
        """Show the installation whose programs are in that folder."""
        if folder in self._seen or any(is_within(folder, top) for top in SYSTEM):
            return
        self._seen.add(folder)
        top, name = os.path.split(folder)
        above, packages, _ = f"{folder}/".partition("/node_modules/")
        is_whole = any(os.path.lexists(f"{top}/{mark}") for mark in _MARKS_OF_A_WHOLE)
        if packages:
            self.show(f"{above}/node_modules")
        elif top == f"{self._home}/.local":  # Its `share` has every program's data and logins.
            self.show(f"{top}/lib")
        elif top == self._home or name not in ("bin", "shims"):
            return
        elif (name == "shims" or is_whole) and not os.path.lexists(f"{top}/.git"):
            self.show(top)
            self.show_program(f"{folder}/python")
        else:
            for beside in (name, *_BESIDE_BIN):
                self.show(f"{top}/{beside}")


def _listing(folder: str) -> Iterator[tuple[str, bool]]:
    try:
        with os.scandir(folder) as entries:
            yield from [(entry.name, entry.is_symlink()) for entry in entries]
    except OSError:
        return
