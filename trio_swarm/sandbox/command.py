"""The command line and the environment that run a command in its `Sandbox`."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trio_swarm.sandbox import bubblewrap, mounts
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.sandbox.planning import Sandbox
from trio_swarm.sandbox.wrapper import entry, hosts, main, no_links
from trio_swarm.sandbox.wrapper.orders import WrapperOrders
from trio_swarm.system import files, markers, programs
from trio_swarm.system.places import Places

_PACKAGE = "trio_swarm/sandbox/wrapper"
# Read once, since an upgrade may remove the installation under a daemon that goes on launching.
_SOURCES = {path.name: path.read_bytes() for path in Path(main.__file__).parent.glob("*.py")}
_VERSION = f"{zlib.crc32(b''.join(_SOURCES[name] for name in sorted(_SOURCES))):08x}"
# Imported, and not run as a file, so that Python keeps it compiled.
_START = "import sys; sys.path.insert(0, sys.argv.pop(1)); from {} import main; main()"
_WRAPPER_INSIDE = "/run/trio-swarm"
_FIRST_UNPRIVILEGED_PORT = 1024
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
# They lead to things outside, and a program that finds them set would fail rather than do without.
_OF_THE_OUTSIDE = re.compile(
    r"(?i:\w*_proxy)|SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|DBUS_\w+|DISPLAY|WAYLAND_DISPLAY"
    r"|XAUTHORITY|XDG_RUNTIME_DIR|TMUX|TMUX_PANE|TMP|TEMP|TRIO_SWARM_(HOME|STATE|CONFIG)"
)


@dataclass(frozen=True)
class ForEngine:
    """What an engine's sandbox has beyond that of a setup or a check."""

    mounts: Sequence[Mount]
    hosts: Sequence[str]
    logins: Sequence[list[str]]
    own_traffic: Sequence[str]


def wrap(
    sandbox: Sandbox,
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    engine: ForEngine | None = None,
) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment to run in place of these. It makes mount points."""
    copy, extra = _copy_of_wrapper(), engine or ForEngine((), (), (), ())
    allowed = list(dict.fromkeys([*extra.hosts, *sandbox.hosts]))
    forwarded, proxied = _sort_loopback(allowed)
    orders: WrapperOrders = {
        "hosts": allowed,
        "forwarded": list(forwarded.values()),
        "logins": list(extra.logins),
        "folder": sandbox.own.path,
        "guarded": sandbox.watched,
        "speaks_json": engine is not None,
        "own_traffic": list(extra.own_traffic),
    }
    first = Mount("read", _WRAPPER_INSIDE, f"{copy}/{_PACKAGE}")
    python = [programs.PYTHON, "-I", "-S", "-c"]
    command = [
        *(*python, _START.format(main.__name__), copy, json.dumps(orders)),
        *prefix(sandbox.bwrap, [*sandbox.mounts, *extra.mounts, first]),
        *("--die-with-parent", "--as-pid-1", "--chdir", os.path.realpath(cwd), "--"),
        *(*python, _START.format("entry"), _WRAPPER_INSIDE, " ".join(forwarded), *argv),
    ]
    direct = ",".join(name for name in _LOOPBACK_NAMES if name not in proxied)
    inside = for_inside(env) | {"NO_PROXY": direct, "no_proxy": direct}
    inside["NODE_USE_ENV_PROXY"] = "1"  # Node's own `fetch` passes over a proxy without it.
    outside = {name: env[name] for name in (markers.AGENT, markers.OWNER) if name in env}
    outside |= {entry.PREFIX + name: value for name, value in inside.items()}
    return command, outside | {main.UPSTREAM: json.dumps(sandbox.upstream)}


def offline(sandbox: Sandbox) -> tuple[str, ...]:
    """Return the words to put before a command that only reads the sandbox's folder."""
    kinds: dict[mounts.Kind, mounts.Kind] = {"write": "read"}
    reading = (it._replace(kind=kinds.get(it.kind, it.kind)) for it in sandbox.mounts)
    return (*prefix(sandbox.bwrap, reading), "--die-with-parent", "--")


def for_inside(env: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if not _OF_THE_OUTSIDE.fullmatch(name)}
    return kept | {"TMPDIR": "/tmp", markers.SANDBOX: "1"}


def prefix(bwrap: str, wanted: Iterable[Mount]) -> list[str]:
    """Return bubblewrap with its options, after making the mount points in private folders.

    Left to make them itself, it would follow a link that the sandbox has put in the way.
    """
    placed = mounts.arrange(wanted)
    for mount, parent in (it for it in placed if it.is_in_private_folder):
        assert parent is not None
        path = os.path.relpath(mount.path, parent.path)
        with no_links.opened(parent.source) as root:
            if mount.kind == "link":
                no_links.ensure_link(root, path, mount.source)
            elif mount.kind == "empty" or os.path.isdir(mount.source or mount.path):
                with no_links.folder_at(root, path):
                    pass
            else:
                no_links.ensure_file(root, path)
    return [bwrap, *bubblewrap.ISOLATION, *mounts.as_words(placed), *bubblewrap.LAST]


def _sort_loopback(allowed: Iterable[str]) -> tuple[dict[str, str], set[str]]:
    """Return the entries to forward, by their address inside, and the names that need the proxy.

    Inside, `localhost` is the sandbox itself, so that its own servers work. An allowed port of the
    real one is therefore opened there too, if a user may open it.
    """
    forwarded: dict[str, str] = {}
    proxied = set()
    for host, port in map(hosts.split, allowed):
        if (address := hosts.loopback_address(host)) and port >= _FIRST_UNPRIVILEGED_PORT:
            forwarded.setdefault(f"{address}:{port}", hosts.spelled((host, port), exactly=True))
        elif address:
            proxied.add(host)
    return forwarded, proxied


def _copy_of_wrapper() -> str:
    """Return the folder to import the wrapper from, after mending whatever differs there."""
    top = os.path.join(Places.find().state, "programs", _VERSION)
    os.makedirs(f"{top}/{_PACKAGE}", 0o700, exist_ok=True)
    for name, source in _SOURCES.items():
        path = f"{top}/{_PACKAGE}/{name}"
        if not os.path.exists(path) or files.read(path) != source:
            with no_links.opened(os.path.dirname(path)) as folder:
                no_links.write(folder, name, source)
    return top
