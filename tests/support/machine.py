"""A scratch user: an empty environment, a PATH of our making, and a HOME that is thrown away."""

import contextlib
import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.support.namespaces import system_program
from tests.support.needs import lacks
from tests.support.waiting import is_alive, pid_in, until
from trio_swarm.client import BlockingClient, SwarmError, autostart, handover
from trio_swarm.protocol.errors import Code
from trio_swarm.server.connection import UNDECLARED_ERROR
from trio_swarm.system import files
from trio_swarm.system.places import Places

CHECKOUT = Path(__file__).parents[2]
PINNED = CHECKOUT / ".engines" / "bin"
_SWARM = Path(sys.executable).with_name("swarm")
_SERVICE_MANAGERS = ("systemctl", "systemd-run", "launchctl")
# Named one by one, so that no agent that is installed on this machine can be found.
_TOOLS = """
    awk basename bash cat chmod cp cut date dd dirname env expr false find git grep head id kill ln
    ls mkdir mktemp mv nc nohup printenv printf ps pwd readlink rm sed seq setsid sh sleep socat
    sort stat tail tee test tmux touch tr true uname wc which whoami xargs yes
""".split()  # noqa: SIM905


class Machine:
    def __init__(self, root, enter=(), forker=None):
        self.root, self.enter = root, list(enter)
        self.forker = forker
        self.priced_models = []  # Those whose prices a forked daemon has looked up already.
        self.home, self.work, self.bin = root / "home", root / "work", root / "bin"
        self.state, self.runtime = root / "state", root / "runtime"
        for folder in (self.home, self.work, self.bin, root / "tmp", self.runtime):
            folder.mkdir()
        for tool in _TOOLS:
            if found := system_program(tool):
                (self.bin / tool).symlink_to(found)
        (self.bin / "swarm").symlink_to(_SWARM)
        self.env = {
            "HOME": str(self.home),
            "PATH": str(self.bin),
            "LANG": "C.UTF-8",
            "TMPDIR": str(root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.runtime),
            "TRIO_SWARM_HOME": str(self.state),
            # How `close` knows what this machine started.
            "TEST_MACHINE": str(root),
        }
        self._started = []

    # Programs.

    def start(self, *argv, env=None, **options):
        options = {"cwd": self.work, "stdin": subprocess.DEVNULL, "text": True} | options
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        merged = {
            name: value for name, value in (self.env | (env or {})).items() if value is not None
        }
        process = subprocess.Popen([*self.enter, *map(str, argv)], env=merged, **options)
        self._started.append(process)
        return process

    def run(self, *argv, status=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*argv, **options)
        stdout, stderr = process.communicate(input, timeout=120)
        assert status in (None, process.returncode), (argv, process.returncode, stdout, stderr)
        assert "Traceback" not in str(stderr), stderr
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def swarm(self, *words, **options):
        return self.run("swarm", *words, **options)

    def json(self, *words, **options):
        return json.loads(self.swarm("--json", *words, **options).stdout)

    def install(self, name, script):
        (self.bin / name).unlink(missing_ok=True)  # A link would lead to the system's program.
        (self.bin / name).write_text(script)
        (self.bin / name).chmod(0o755)

    def add_programs(self, *names):
        """Put the system's or the pinned programs on its PATH, or skip the test."""
        for name in names:
            pinned = (PINNED / name, _SWARM.with_name(name))
            found = next(filter(Path.exists, pinned), None) or system_program(name) or lacks(name)
            if not (self.bin / name).exists():
                (self.bin / name).symlink_to(found)

    def has_in_home(self, pattern, text):
        """Not with `Path.rglob`, which raises when an engine removes a lock folder meanwhile."""
        found = glob.glob(f"**/{pattern}", root_dir=self.home, recursive=True, include_hidden=True)
        return any(text.encode() in (self.home / path).read_bytes() for path in found)

    def configure(self, text):
        self.state.mkdir(exist_ok=True)
        (self.state / "config.toml").write_text(text)

    # The daemon. This process never starts one itself, since it would get our environment.

    def client(self):
        try:
            return BlockingClient(self.state, start=False)
        except SwarmError:
            if not self._fork_daemon():
                self.swarm("daemon", "start")
            return BlockingClient(self.state, start=False)

    def _fork_daemon(self):
        """Start the daemon the quick way, if that gives the one that `swarm` would start."""
        env = {name: value for name, value in self.env.items() if value is not None}
        is_usual = (
            (self.bin / "swarm").resolve() == _SWARM.resolve()
            and env.get("TRIO_SWARM_HOME") == str(self.state)
            and not any(name.startswith(("PYTHON", "LD_")) for name in env)
            and not any((self.bin / manager).exists() for manager in _SERVICE_MANAGERS)
        )
        if not (self.forker and is_usual):
            return False
        with handover.clients_held_back(places := Places.find(self.state)):
            if files.is_locked(places.daemon_lock):
                return False  # One is starting, or on its way out.
            _, env = autostart.daemon_command(places, env=env)
            said = self.forker.start_daemon(env, self.priced_models)
        assert not said or "already running" in said, said
        return not said

    def call(self, method, **params):
        with self.client() as client:
            return client.call(method, **params)

    def refusal(self, method, **params):
        try:
            result = self.call(method, **params)
        except SwarmError as error:
            return error
        raise AssertionError(f"{method} was not refused: {result}")

    @contextlib.contextmanager
    def socket(self):
        with self.client() as client, socket.socket(socket.AF_UNIX) as raw:
            raw.settimeout(40)
            raw.connect(client.places.socket)
            client.close()
            yield raw

    def daemon_pid(self):
        return self.call("daemon.info")["pid"]

    def kill_daemon(self, number=signal.SIGKILL):
        os.kill(pid := self.daemon_pid(), number)
        until(lambda: not is_alive(pid) and not self._drops_calls())

    def _drops_calls(self):
        """A dead daemon's socket stays open in a child that it forked, until that one's exec."""
        try:
            with BlockingClient(self.state, start=False) as client:
                client.call("daemon.ping")
        except SwarmError as error:
            return error.code == Code.CONNECTION_LOST
        return False

    def assert_clean_log(self):
        log = self.state / "daemon.log"
        assert "Traceback" not in (said := log.read_text() if log.exists() else ""), said
        assert UNDECLARED_ERROR not in said, f"Add it to protocol/method_errors.py:\n{said}"

    # Agents.

    def spawn(self, prompt=None, name="a", engine="shell", **params):
        params = {"cwd": str(self.work), "env": self.env} | params
        return self.call("agent.spawn", prompt=prompt, name=name, engine=engine, **params)

    def agent(self, name="a"):
        return self.call("agent.get", agent=name)

    def reaches(self, name="a", **fields):
        """The agent, once it has these values."""
        seen = {}

        def has_them():
            seen.update(self.agent(name))
            return all(seen[field] == value for field, value in fields.items())

        try:
            until(has_them)
        except AssertionError:
            raise AssertionError(
                f"wanted {fields}, have {seen}\n{self.events(name)[-8:]}"
            ) from None
        return seen

    def send(self, prompt, name="a", **params):
        return self.call("agent.send", agent=name, prompt=prompt, **params)

    def wait(self, turn=None, name="a"):
        return self.call("turn.wait", agent=name, turn=turn, timeout=90)

    def ask(self, prompt, name="a"):
        """The ended turn."""
        return self.wait(self.send(prompt, name)["id"], name)

    def turns(self, name="a"):
        return self.call("turn.list", agent=name)["turns"]

    def statuses(self, name="a"):
        return [turn["status"] for turn in self.turns(name)]

    def events(self, name="a", type=None):
        found, more = [], True
        while more:
            page = self.call("events.read", agent=name, after=len(found))
            found, more = found + page["events"], page["more"]
        assert [event["seq"] for event in found] == list(range(1, len(found) + 1))
        return [event for event in found if type in (None, event["type"])]

    def text(self, name="a", turn=None):
        chunks = self.events(name, "text")
        return "".join(chunk["text"] for chunk in chunks if turn in (None, chunk.get("turn")))

    def notices(self, name="a"):
        return [event["text"] for event in self.events(name, "notice")]

    def folder(self, name="a"):
        return self.state / "agents" / self.agent(name)["id"]

    def keeper_pid(self, name="a"):
        return psutil.Process(self.agent(name)["pid"]).ppid()

    # Panes.

    def tmux(self, *words, name="a", **options):
        socket_path = until(lambda: self.agent(name)["tmux_socket"])
        return self.run("tmux", "-u", "-S", socket_path, *words, **options).stdout

    def screen(self, name="a"):
        pane = until(lambda: self.agent(name)["pane"])
        return self.tmux("capture-pane", "-p", "-J", "-t", pane, name=name)

    def shows(self, text, name="a"):
        try:
            until(lambda: text in self.screen(name))
        except AssertionError:
            raise AssertionError(f"no {text!r} in:\n{self.screen(name).strip()}") from None

    def press(self, *keys, name="a"):
        self.tmux("send-keys", "-t", self.agent(name)["pane"], *keys, name=name)

    def type(self, text, name="a", enter=True):
        """As a person who pastes would."""
        paste = ("paste-buffer", "-p", "-d", "-b", "t", "-t", self.agent(name)["pane"])
        self.tmux("load-buffer", "-b", "t", "-", ";", *paste, name=name, input=text)
        if enter:
            self.shows(text[-20:], name)
            time.sleep(0.3)  # A person's pace. Gemini takes a quicker Enter for part of the paste.
            self.press("Enter", name=name)

    # Processes.

    def processes(self):
        """Everything this machine started: the daemon, keepers, engines and their tools."""
        root = str(self.root)
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (env := process.info["environ"] or {}).get("TEST_MACHINE") == root
            or env.get("TRIO_SWARM_SERVICE", "").startswith(root + "/")
            or env.get("TRIO_SWARM_OWNER", "").startswith(root + "/")
        ]

    def pid_in(self, path):
        """The process that has written its pid to that file."""
        return pid_in(path)

    def agent_processes(self):
        """Keepers, engines and their tools."""
        return [
            process
            for process in self.processes()
            if "TRIO_SWARM_OWNER" in (env := process.info["environ"])
            or env.get("TRIO_SWARM_SERVICE", "daemon") != "daemon"
        ]

    def cut_power(self):
        """Nothing gets to react to another's death."""
        self._end(spared={own.pid for own in self._started})

    def reboot(self):
        self.cut_power()
        self.clear_runtime_folder()

    def clear_runtime_folder(self):
        shutil.rmtree(self.runtime)
        self.runtime.mkdir()

    def close(self):
        self._end(spared=())
        for process in self._started:
            with process:
                process.kill()

    def _end(self, spared):
        frozen, quiet_looks = set(), 0
        while quiet_looks < 2:  # A process in the middle of an exec shows no environment.
            found = {process for process in self.processes() if process.pid not in spared} - frozen
            _signal(found, signal.SIGSTOP)
            frozen |= found
            quiet_looks = 0 if found else quiet_looks + 1
        _signal(frozen, signal.SIGKILL)
        until(lambda: not any(is_alive(process.pid) for process in frozen))


def _signal(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
