"""A network with nothing but loopback. Engines try their vendors' servers despite every switch."""

import os
import shutil
import subprocess

SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


def system_program(name):
    return shutil.which(name, path=SYSTEM_PATH)


class Namespace:
    """Held open by one process. `enter` is the prefix that runs a command inside."""

    def __init__(self, *kinds, setup=":"):
        as_user = os.geteuid() != 0
        script = f"ip link set lo up && {setup} && echo up && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--net", *kinds, *["--map-root-user"] * as_user, "sh", "-c", script],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self.holder.stdout.readline() != b"up\n":
            self.close()
            raise OSError("unshare or ip was refused")
        self.enter = [system_program("nsenter"), f"--target={self.holder.pid}", "--net", *kinds]
        self.enter += ["--user", "--preserve-credentials"] * as_user

    def close(self):
        self.holder.communicate()


class PlainUser:
    """Inside `network`, a user with no capabilities, who is not root. `enter` runs a command so.

    It still owns what the tests write, so they need no other account on the machine.
    """

    def __init__(self, network):
        becoming = ["unshare", "--user", "--map-user=1234", "--map-group=1234"]
        self.holder = subprocess.Popen(
            [*network, *becoming, "sh", "-c", "echo up && exec cat"],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self.holder.stdout.readline() != b"up\n":
            self.close()
            raise OSError("unshare was refused")
        self.enter = [*network, system_program("nsenter"), f"--target={self.holder.pid}"]
        self.enter += ["--user", "--preserve-credentials"]

    def close(self):
        self.holder.communicate()
