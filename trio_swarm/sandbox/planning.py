"""Working out the sandbox for a folder, and refusing one that would protect nothing."""

import contextlib
import os
import pwd
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from trio_swarm import config
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox import bubblewrap, in_place
from trio_swarm.sandbox.installations import SYSTEM, MountFinder, resolve
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.system import programs
from trio_swarm.system.paths import is_within
from trio_swarm.system.places import Places

# Other programs' sockets are in these, and so are the agents' secrets.
_SHARED_BY_ALL = ("/tmp", "/run", "/var", "/dev", "/proc")


@dataclass(frozen=True)
class OwnFolder:
    """The folder that a sandbox can write."""

    path: str
    private: str
    """Where the sandbox's home and other private folders are kept."""
    mounts: Sequence[Mount] = ()
    """What else comes with it, such as a worktree's git folder."""
    guarded: Collection[str] = ()
    """In a folder of the person's, the names that must not be written."""


@dataclass(frozen=True)
class Sandbox:
    bwrap: str
    own: OwnFolder
    mounts: Sequence[Mount]
    writable: Sequence[str]
    watched: dict[str, str | None]
    hosts: Sequence[str]
    upstream: Mapping[str, str] = field(repr=False)


def check(folder: str | None, settings: config.SandboxSettings, env: Mapping[str, str]) -> str:
    """Raise unless a sandbox can be had, and return bubblewrap. A worktree gives no `folder`."""
    real = os.path.realpath(folder) if folder else None
    if real and (why := _why_unfit(real, env)):
        cure = "Start it in a project's folder."
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"A sandbox in {real} could {why}. {cure}")
    for key, entries in (("read", settings.read), ("write", settings.write)):
        for entry in entries:
            path = os.path.realpath(_expanded(entry, env))
            if any(is_within(whole, path) for whole in (*_homes(env), *_SHARED_BY_ALL)):
                wide = f"config.toml: sandbox.{key} has {entry!r}, which would undo the sandbox."
                raise SwarmError(Code.INVALID_SETTINGS, f"{wide} Name a folder in it instead.")
    _upstream(env)
    program = bubblewrap.find(env, writable_places(real, settings, env))
    bubblewrap.check(program)
    return program


def plan(
    own: OwnFolder, settings: config.SandboxSettings, theirs: Mapping[str, str], path: str
) -> Sandbox:
    """`theirs` is the person's environment, and `path` the PATH inside. It blocks."""
    bwrap = check(own.path if own.guarded else None, settings, theirs)
    writable = writable_places(own.path, settings, theirs)
    finder = with_programs(theirs, writable, path)
    finder.show_program(programs.PYTHON)
    found = in_place.Protection([], {})
    if own.guarded:
        outside = bubblewrap.for_outside(theirs, writable)
        found = in_place.protect(own.path, own.guarded, finder, outside)
    for entry in settings.read:
        finder.show(_expanded(entry, theirs))
    mounts = [Mount("write", own.path), *own.mounts, *found.mounts]
    others = MountFinder(theirs, [own.path])
    for entry in (_expanded(entry, theirs) for entry in settings.write):
        if not os.path.lexists(entry):
            os.makedirs(entry)
        mounts += [Mount("write", real)] if (real := others.follow(entry)) else []
    links, home = resolve(theirs["HOME"])
    os.makedirs(private_home := f"{own.private}/home", 0o700, exist_ok=True)
    mounts += [*finder.mounts, *others.mounts, *links, Mount("private", home, private_home)]
    return Sandbox(bwrap, own, mounts, writable, found.watched, settings.hosts, _upstream(theirs))


def with_programs(env: Mapping[str, str], writable: Sequence[str], path: str = "") -> MountFinder:
    """Return a finder that has what every sandbox is given, and what each must not see."""
    finder = MountFinder(env, writable)
    finder.show_system()
    finder.show_path(f"{env.get('PATH', '')}:{path}".split(":"))
    finder.mounts += [Mount("empty", "/tmp"), Mount("empty", "/var/tmp")]
    finder.mounts += [Mount("hidden", it) for it in (*_homes(env), *_of_the_daemon(env))]
    return finder


def writable_places(
    folder: str | None, settings: config.SandboxSettings, env: Mapping[str, str]
) -> list[str]:
    paths = (*filter(None, [folder]), *(_expanded(entry, env) for entry in settings.write))
    return [os.path.realpath(path) for path in paths]


def _why_unfit(folder: str, env: Mapping[str, str]) -> str | None:
    if any(is_within(home, folder) for home in _homes(env)):
        return "change your whole home folder"
    if any(is_within(place, folder) for place in _of_the_daemon(env)):
        return "change the daemon's own files"
    if any(is_within(place, folder) for place in (*SYSTEM, *_SHARED_BY_ALL)):
        return "change other programs' files"
    return "change a repository's hooks" if ".git" in folder.split("/") else None


def _homes(env: Mapping[str, str]) -> list[str]:
    if not os.path.isabs(home := env.get("HOME", "")) or os.path.realpath(home) == "/":
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, "A sandbox needs HOME to name your home folder.")
    homes = [home]
    with contextlib.suppress(KeyError):  # In a container, a user may have no entry.
        homes.append(pwd.getpwuid(os.geteuid()).pw_dir)
    return [real for it in homes if (real := os.path.realpath(it)) != "/" and os.path.isdir(real)]


def _of_the_daemon(env: Mapping[str, str]) -> list[str]:
    places = Places.find()
    folders = (places.state, places.config, places.sockets, env.get("XDG_RUNTIME_DIR", ""))
    return [os.path.realpath(it) for it in folders if os.path.isabs(it) and os.path.isdir(it)]


def _expanded(entry: str, env: Mapping[str, str]) -> str:
    return env.get("HOME", "") + entry[1:] if entry.startswith("~") else entry


def _upstream(env: Mapping[str, str]) -> dict[str, str]:
    """Return the person's own proxy settings, as `Proxy` takes them."""

    def given(kind: str) -> str:
        return env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY") or ""

    found = {"no": given("no")}
    for scheme in ("http", "https"):
        if address := given(scheme) or given("all"):
            found[scheme] = address if "://" in address else f"http://{address}"
            if not found[scheme].startswith("http://"):
                kind = address.partition("://")[0]
                unfit = f"The sandbox can go on only through an http:// proxy, and yours is {kind}."
                cure = f"Set {scheme.upper()}_PROXY to one, or unset your proxy's variables."
                raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"{unfit} {cure}")
    return found
