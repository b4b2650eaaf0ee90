"""Where state, settings and sockets are. Every command imports this, so it stays light."""

import os
import stat
import zlib
from collections.abc import Mapping

HOME = "TRIO_SWARM_HOME"
# Given to engines, whose HOME and XDG variables may differ from the daemon's.
STATE = "TRIO_SWARM_STATE"
CONFIG = "TRIO_SWARM_CONFIG"

# macOS allows a socket's path 104 bytes, and a keeper's name takes up to 40 of them.
_LONGEST_SOCKET_FOLDER = 62


class Places:
    def __init__(self, state: str, config: str) -> None:
        self.state = os.path.realpath(state)
        self.config = os.path.realpath(config)
        self.agents = os.path.join(self.state, "agents")
        self.creating = os.path.join(self.state, "creating")
        self.jobs = os.path.join(self.state, "jobs")
        self.spent = os.path.join(self.state, "spent.json")
        self.worktrees = os.path.join(self.state, "worktrees")
        self.saved = os.path.join(self.state, "saved")
        self.archive = os.path.join(self.state, "archive")
        self.parcels = os.path.join(self.state, "parcels")
        self.landings = os.path.join(self.state, "landings")
        self.removed = os.path.join(self.state, "removed")
        self.settings = os.path.join(self.config, "config.toml")
        self.log = os.path.join(self.state, "daemon.log")
        self.daemon_lock = os.path.join(self.state, "daemon.lock")
        self.daemon_build = os.path.join(self.state, "daemon.build")
        self.daemon_host = os.path.join(self.state, "daemon.host")
        self.start_lock = os.path.join(self.state, "start.lock")
        self.no_sockets_here = os.path.join(self.state, "no-sockets-here")

    @classmethod
    def find(cls, home: str | os.PathLike[str] | None = None) -> "Places":
        """The places under `home`, or else those that the environment names."""
        if home := home or os.environ.get(HOME):
            home = os.path.expanduser(home)
            return cls(home, home)
        return cls(
            os.environ.get(STATE) or _xdg("XDG_STATE_HOME", "~/.local/state"),
            os.environ.get(CONFIG) or _xdg("XDG_CONFIG_HOME", "~/.config"),
        )

    @property
    def sockets(self) -> str:
        """Not XDG_RUNTIME_DIR: that is deleted at logout, and keepers outlive the login."""
        inside = os.path.join(self.state, "run")
        fits = len(os.fsencode(inside)) <= _LONGEST_SOCKET_FOLDER
        if fits and not os.path.exists(self.no_sockets_here):
            return inside
        path = os.fsencode(self.state)
        return f"/tmp/trio-swarm-{os.geteuid()}-{zlib.crc32(path):08x}{zlib.adler32(path):08x}"

    @property
    def socket(self) -> str:
        return os.path.join(self.sockets, "daemon.sock")

    def export(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, changed so that a program run with it finds these same places."""
        rest = {name: value for name, value in env.items() if name not in (HOME, STATE, CONFIG)}
        if self.state == self.config:
            return rest | {HOME: self.state}
        return rest | {STATE: self.state, CONFIG: self.config}

    def create(self) -> None:
        os.makedirs(self.state, 0o700, exist_ok=True)
        # A folder that holds other things is not ours to close. What we put in it is private.
        if set(os.listdir(self.state)) <= {"config.toml", "relays.toml"}:
            os.chmod(self.state, 0o700)


def check_private(folder: str) -> None:
    """Refuse a socket folder that someone else made, as anyone can in /tmp."""
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise PermissionError(f"{folder} is not a folder of yours. Have it removed.")


def _xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "trio-swarm")
