"""A laptop and its hosts: real ssh and sshd on the tests' loopback, with scratch keys.

Both programs find a home folder in the password database, so they run in a mount namespace with
a database of ours. There each machine is a name for root, and the system's own login scripts and
SSH settings are out of sight.
"""

import contextlib
import itertools
import os
import re
import signal

import psutil

from tests.support.machine import Machine
from tests.support.namespaces import Namespace, system_program
from tests.support.needs import lacks, need
from tests.support.processes import command_lines
from tests.support.waiting import is_alive, until

# Each test process has a network of its own.
_ports = itertools.count(2200)
_HIDDEN = ("/run", "/var/log", "/etc/ssh")


class Fleet:
    def __init__(self, laptop, *names):
        for program in ("ssh", "ssh-keygen", "sshd", "mount"):
            need(program)
        if os.geteuid() or not laptop.enter:
            lacks("root, to run sshd in namespaces")
        self.laptop, root = laptop, laptop.root
        self.hosts = [Host(self, name) for name in names]
        homes = {"root": laptop.home} | {host.name: host.home for host in self.hosts}
        users = [f"{name}:*:0:0::{home}:/bin/sh\n" for name, home in homes.items()]
        (root / "passwd").write_text("".join(users) + "sshd:*:99:99::/run/sshd:/bin/false\n")
        (root / "profile").write_text("PATH=/nowhere\n")  # Debian's replaces it too.
        mounts = [f"mount --bind {root / name} /etc/{name}" for name in ("passwd", "profile")]
        mounts += [f"mount -t tmpfs -o mode=755 none {folder}" for folder in _HIDDEN]
        self._namespace = Namespace("--mount", setup=" && ".join([*mounts, "mkdir /run/sshd"]))
        self.enter = [word for word in self._namespace.enter if word != "--net"]
        laptop.install(
            "ssh", f'#!/bin/sh\nexec {" ".join(self.enter)} {system_program("ssh")} "$@"'
        )
        self.ssh = laptop.home / ".ssh"
        self.ssh.mkdir(0o700)
        self.key = self.make_key(self.ssh / "id_ed25519")

    def make_key(self, path):
        self.laptop.run(system_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path)
        return path.with_name(path.name + ".pub").read_text()

    def add(self, host, *flags):
        return self.laptop.swarm("host", "add", host.name, f"{host.name}.test", *flags)

    def ssh_processes(self):
        """The laptop's. A shared connection hides its environment, but names its socket."""
        folder = self.laptop.state / "run"
        return [
            process
            for process in psutil.process_iter(["name", "cmdline"])
            if process.info["name"] == "ssh"
            if str(folder) in " ".join(process.info["cmdline"] or ())
        ]

    def close(self):
        for host in self.hosts:
            host.switch_off()
            host.close()
        _signal(self.ssh_processes(), signal.SIGKILL)
        self._namespace.close()


class Host(Machine):
    """As a Machine it is reached without SSH, which is how a test learns what really happened."""

    def __init__(self, fleet, name):
        (root := fleet.laptop.root / name).mkdir()
        super().__init__(root, fleet.laptop.enter)
        self.fleet, self.name, self.port = fleet, name, next(_ports)
        self._sshd = None

    def set_up(self):
        """Running, trusted and letting the laptop in, but not yet added."""
        (self.home / ".ssh").mkdir(0o700)
        (self.home / ".ssh" / "authorized_keys").write_text(self.fleet.key)
        self.login_script()
        key = self.fleet.make_key(self.root / "key")
        with (self.fleet.ssh / "known_hosts").open("a") as known:
            known.write(f"[127.0.0.1]:{self.port} {key}")
        with (self.fleet.ssh / "config").open("a") as config:
            config.write(f"Host {self.name}.test\nHostName 127.0.0.1\n")
            config.write(f"Port {self.port}\nUser {self.name}\n")
        (self.root / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.root / 'key'}\n"
            f"AllowUsers {self.name}\nPidFile none\nUsePAM no\nStrictModes no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv PATH={self.bin} TEST_MACHINE={self.root}\n"
        )
        self.switch_on()

    def login_script(self, text=""):
        exports = "".join(f"export {name}='{value}'\n" for name, value in self.env.items())
        (self.home / ".profile").write_text(exports + text + "\n")

    def change_shell(self, name):
        need(name)
        passwd, before = self.fleet.laptop.root / "passwd", f":{self.home}:"
        users = passwd.read_text()
        passwd.write_text(re.sub(f"(?<={re.escape(before)}).*", system_program(name), users))
        self.cut()

    def switch_on(self):
        log = self.root / "sshd.log"
        log.write_text("")
        options = ("-D", "-f", self.root / "sshd_config", "-E", log)
        self._sshd = self.start(*self.fleet.enter, system_program("sshd"), *options)
        until(lambda: "Server listening" in log.read_text() or self._sshd.poll() is not None)
        assert self._sshd.poll() is None, log.read_text()

    def switch_off(self):
        """Only its sshd: the daemon and the agents go on."""
        if self._sshd and self._sshd.poll() is None:
            self.hold_listener()
            self.cut()
            self._sshd.kill()
            self._sshd.wait()

    def hold_listener(self):
        """Connections are accepted by the kernel, and then hear nothing."""
        self._sshd.send_signal(signal.SIGSTOP)

    def logins(self):
        return (self.root / "sshd.log").read_text().count("Accepted publickey")

    def cut(self):
        _signal(links := self.links(), signal.SIGKILL)
        until(lambda: not any(is_alive(link.pid) for link in links))

    def fall_silent(self):
        """The open links carry nothing more, and never close. New ones work."""
        _signal(self.links(), signal.SIGSTOP)

    def links(self):
        return psutil.Process(self._sshd.pid).children()

    def bridges(self):
        running = command_lines(self.processes())
        return [process for process, argv in running.items() if argv[-2:] == ["bridge", "--greet"]]


def _signal(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextlib.contextmanager
def open_fleet(laptop, *names):
    fleet = Fleet(laptop, *names)
    try:
        for host in fleet.hosts:
            host.set_up()
        yield fleet
    finally:
        fleet.close()
