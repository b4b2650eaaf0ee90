"""Finding bubblewrap, and finding out whether it works here."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.paths import is_within
from trio_swarm.system.platforms import this_system

ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL")
LAST = ("--dev", "/dev", "--proc", "/proc", "--remount-ro", "/")

_SECONDS = 10
_SEARCHED_FOR_CODE = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "NODE_PATH")
_INSTALL = "Install it with your system's package manager, such as `apt install bubblewrap`."
# Each setting that can forbid user namespaces, the value that does, and the cure.
_SWITCHES = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        b"1",
        "AppArmor keeps user namespaces from it. Install the package apparmor-profiles, copy "
        "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d, and reload.",
    ),
    ("kernel/unprivileged_userns_clone", b"0", "Run `sysctl kernel.unprivileged_userns_clone=1`."),
    ("user/max_user_namespaces", b"0", "Run `sysctl user.max_user_namespaces=15000`."),
)
_OTHERWISE = "It needs user namespaces. In a container, start that with the right to make them."
_known_to_work: set[tuple[str, int]] = set()


def for_outside(env: Mapping[str, str], writable: Sequence[str]) -> dict[str, str]:
    """Return `env` with no place in it from which a program could load a sandbox's files."""

    def is_trusted(entry: str) -> bool:
        if "\0" in entry:
            return False
        spellings = (entry, os.path.realpath(entry))
        is_writable = any(is_within(it, top) for it in spellings for top in writable)
        return os.path.isabs(entry) and not is_writable

    env = {"PATH": os.defpath, **env}
    lists = (name for name in _SEARCHED_FOR_CODE if name in env)
    return env | {name: ":".join(filter(is_trusted, env[name].split(":"))) for name in lists}


def find(env: Mapping[str, str], writable: Sequence[str]) -> str:
    if why := this_system.why_no_sandbox():
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, why)
    if (program := shutil.which("bwrap", path=for_outside(env, writable)["PATH"])) is None:
        missing = "The sandbox needs bubblewrap, and `bwrap` is not on the agent's PATH."
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"{missing} {_INSTALL}")
    return program


def check(program: str, *, afresh: bool = False) -> None:
    """Raise unless it can make a sandbox. It blocks, but only until it has once succeeded."""
    if (key := (program, os.stat(program).st_ctime_ns)) in _known_to_work and not afresh:
        return
    trial = [program, *ISOLATION, "--ro-bind", "/", "/", *LAST, "/bin/sh", "-c", ":"]
    try:
        ran = subprocess.run(
            trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
        said = ran.stderr.decode(errors="replace").strip() or f"It exited with {ran.returncode}"
        if ran.returncode == 0:
            _known_to_work.add(key)
            return
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    _known_to_work.discard(key)
    failed = f"bubblewrap cannot make a sandbox here: {said[-500:]}"
    raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"{failed}\n{_cure()}")


def _cure() -> str:
    for name, forbidding, cure in _SWITCHES:
        with contextlib.suppress(OSError):
            if files.read(f"/proc/sys/{name}").strip() == forbidding:
                return cure
    return _OTHERWISE
