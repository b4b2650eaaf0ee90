"""How OpenSSH is run, and what its failures mean. No option here touches keys or their checks."""

import contextlib
import hashlib
import os
import re
import shlex
import subprocess

from trio_swarm.client.hosts import Host
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import markers
from trio_swarm.system.places import Places, check_private

FAILED = 255
"""The status of ssh itself. Any other is the remote command's."""

# Said on stderr, around the login shell. ssh tells neither when it is in, nor, while something that
# a login script started holds its output open, that the command has ended.
BEGAN = b"trio-swarm login began"
ENDED = re.compile(rb"trio-swarm login ended (\d+)\n")
_WITH_MARKS = (
    f'echo {BEGAN.decode()} >&2; "$SHELL" "$@"; status=$?; '
    "echo trio-swarm login ended $status >&2; exit $status"
)
# csh takes -l only by itself.
_AS_A_LOGIN = (
    'export SSHD_PATH="$PATH"; case $SHELL in '
    '*csh) set -- -c "if (-r ~/.login) source ~/.login; $1";; *) set -- -l -c "$1";; esac'
)
_SIGNALLED = 128

_OPTIONS = (
    "ControlMaster=auto",
    "ControlPersist=600",
    "ConnectTimeout=10",
    # A link that goes silent is given up after 15 s.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=2",
    # What a person has set up for their own logins to that machine.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
)


def command(places: Places, host: Host, words: str, *, may_prompt: bool, tty: bool) -> list[str]:
    """Runs `swarm WORDS` in a login shell. Shells read `words`, so they must be our own."""
    # /etc/profile may replace the PATH that sshd gave, and the login shell need not be a POSIX one.
    script = f"PATH=$PATH:$SSHD_PATH; unset SSHD_PATH; exec {host.swarm} {words}"
    log_in = "; ".join([_AS_A_LOGIN, 'exec "$SHELL" "$@"' if tty else _WITH_MARKS])
    in_login = shlex.join(["exec", "/bin/sh", "-c", script])
    remote = shlex.join(["exec", "/bin/sh", "-c", log_in, "sh", in_login])
    options = [f"-o{option}" for option in (*_OPTIONS, *["BatchMode=yes"] * (not may_prompt))]
    sharing = ["-S", _control_path(places, host)]
    return ["ssh", "-t" if tty else "-T", *options, *sharing, "--", host.target, remote]


def environment(*, may_prompt: bool) -> dict[str, str]:
    """Return ssh's environment, unmarked so that no agent's end closes the connection."""
    env = markers.unmarked(os.environ)
    return env if may_prompt else env | {"SSH_ASKPASS_REQUIRE": "never"}


def stop_sharing(places: Places, host: Host) -> None:
    """Have the shared connection end once the commands that use it have."""
    stop = ["ssh", "-S", _control_path(places, host), "-O", "stop", "--", host.target]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(stop, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)


def without_marks(said: bytes) -> bytes:
    return ENDED.sub(b"", said.replace(BEGAN + b"\n", b""))


def not_installed() -> SwarmError:
    return SwarmError(Code.SYSTEM_ERROR, "ssh is not on your PATH. Install OpenSSH's client.")


def explain(host: Host, status: int | None, said: str) -> SwarmError:
    """Why ssh ended before the bridge had greeted us. `said` is its stderr."""
    name, by_hand = host.name, f"`ssh {host.target}`"
    # A shared connection that drops says nothing.
    unsaid = "the connection was dropped" if status == FAILED else f"ssh ended with status {status}"
    last = (said.strip().splitlines() or [unsaid])[-1][:300].rstrip(".")
    if status in (126, 127):
        missing = f"{name} cannot run {host.swarm}: {last}. Install trio-swarm there"
        again = f"swarm host add {name} {host.target} --swarm PATH"
        cure = f"and put it on the PATH in ~/.profile, or say where it is with `{again}`."
        return SwarmError(Code.HOST_INCOMPATIBLE, f"{missing} {cure}")
    if status == 2 and "usage: swarm" in said:
        old = f"The swarm on {name} has no bridge that this one can use. Upgrade it."
        return SwarmError(Code.HOST_INCOMPATIBLE, old)
    if status is not None and 0 <= status < _SIGNALLED:
        ended = f"The login on {name} ended before swarm had started: {last}."
        return SwarmError(Code.HOST_INCOMPATIBLE, f"{ended} Check its scripts with {by_hand}.")
    if "IDENTIFICATION HAS CHANGED" in said:
        changed = f"The host key of {name} has changed, so it may be another machine."
        return SwarmError(Code.HOST_REFUSED, f"{changed} {by_hand} shows the details.")
    if "Host key verification failed" in said:
        cure = f"Run {by_hand} once, and check the fingerprint that it shows."
        return SwarmError(Code.HOST_REFUSED, f"ssh does not trust the host key of {name}. {cure}")
    if "Permission denied (" in said or "Too many authentication failures" in said:
        cure = f"Load your key with `ssh-add`, or install it with `ssh-copy-id {host.target}`."
        return SwarmError(Code.HOST_REFUSED, f"{name} refused the login: {last}. {cure}")
    return unreachable(host, last)


def unreachable(host: Host, why: str) -> SwarmError:
    cure = f"Check that `ssh {host.target}` works."
    return SwarmError(Code.HOST_UNREACHABLE, f"{host.name} is unreachable: {why}. {cure}")


def stuck_in_login(host: Host, seconds: float) -> SwarmError:
    stuck = f"{host.name} let you in, but its login had not started swarm after {seconds:g} s."
    cure = "Check that ~/.profile and its like wait for no input and start no other shell."
    return SwarmError(Code.HOST_UNREACHABLE, f"{stuck} {cure}")


def _control_path(places: Places, host: Host) -> str:
    """Choose ssh's socket. ssh adds 17 bytes to the path, and would expand a ${ in it."""
    places.create()
    os.makedirs(places.sockets, 0o700, exist_ok=True)
    check_private(places.sockets)
    path = f"{places.sockets}/ssh-{hashlib.sha256(host.target.encode()).hexdigest()[:16]}"
    return "none" if "${" in path else path.replace("%", "%%")
