"""A network with nothing but loopback. Engines try their vendors' servers despite every switch."""

import os
import shutil
import subprocess

SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


def system_program(name):
    return shutil.which(name, path=SYSTEM_PATH)


class _Held:
    """Namespaces that one process holds open. `enter` is the prefix that runs a command inside."""

    def __init__(self, unsharing, setup=":"):
        self.holder = subprocess.Popen(
            [*unsharing, "sh", "-c", f"{setup} && echo up && exec cat"],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self.holder.stdout.readline() != b"up\n":
            self.close()
            raise OSError("unshare or ip was refused")
        self.enter = [system_program("nsenter"), f"--target={self.holder.pid}"]

    def close(self):
        self.holder.communicate()


class Namespace(_Held):
    def __init__(self, *kinds, setup=":"):
        as_user = os.geteuid() != 0
        unsharing = ["unshare", "--net", *kinds, *["--map-root-user"] * as_user]
        super().__init__(unsharing, f"ip link set lo up && {setup}")
        self.enter += ["--net", *kinds, *["--user", "--preserve-credentials"] * as_user]


class PlainUser(_Held):
    """Inside `network`, a user with no capabilities, who is not root.

    It still owns what the tests write, so they need no other account on the machine.
    """

    def __init__(self, network):
        super().__init__([*network, "unshare", "--user", "--map-user=1234", "--map-group=1234"])
        self.enter = [*network, *self.enter, "--user", "--preserve-credentials"]
