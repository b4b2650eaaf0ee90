"""A real Temporal server, a bare remote, and machines that work for them."""

import json
import os
import signal
import subprocess
from pathlib import Path

from tests.support.machine import Machine
from tests.support.needs import lacks, need_pool_extra
from tests.support.repository import Repository
from tests.support.waiting import until


class Pool:
    """`machine` is the person's. It submits, and has no daemon."""

    def __init__(self, machine, settings=""):
        if not machine.enter:
            lacks("a network namespace (unshare, nsenter and ip)")
        need_pool_extra()
        machine.add_programs("temporal")
        self.machine, self.workers, self.settings = machine, [], settings
        machine.configure(f"[pool]\n{settings}")
        self.repo, self.bare = Repository(machine), machine.root / "shop.git"
        self.repo.git("init", "-q", "--bare", self.bare)
        self.repo.git("remote", "add", "origin", self.bare)
        self.repo.git("push", "-qu", "origin", "main")
        self.url = str(self.bare)

    def start_server(self):
        command = ("server", "start-dev", "--headless", "--db-filename", "pool.db")
        self.server = self.machine.start("temporal", *command, stderr=subprocess.DEVNULL)
        assert any("7233" in line for line in self.server.stdout)

    def kill_server(self):
        self.server.kill()
        self.server.wait()

    def add_worker(self, name):
        (root := self.machine.root / name).mkdir()
        self.workers.append(worker := WorkerMachine(self, root))
        return worker

    def swarm(self, *words, **options):
        return self.machine.swarm("pool", *words, cwd=self.repo.top, **options)

    def submit(self, name, script, *flags, engine="shell"):
        return self.swarm("run", "-d", "-e", engine, "-n", name, *flags, script)

    def tasks(self):
        return {task["name"]: task for task in self.machine.json("pool", "ls")["tasks"]}

    def reaches(self, name, **fields):
        seen = {}

        def has_them():
            seen.update(self.tasks().get(name, {}))
            return fields.items() <= seen.items()

        try:
            until(has_them)
        except AssertionError:
            raise AssertionError(f"wanted {fields}, have {seen}") from None
        return seen

    def history(self, name):
        """If RECORD_HISTORIES names a folder, it is kept there, for `test_replay.py`."""
        words = ("workflow", "show", "--workflow-id", f"task:{name}", "--output", "json")
        text = self.machine.run("temporal", *words).stdout
        if folder := os.environ.get("RECORD_HISTORIES"):
            Path(folder, f"{name}.json").write_text(json.dumps(json.loads(text)) + "\n")
        return text

    def git(self, *words, **options):
        return self.repo.git(*words, cwd=self.bare, **options)

    def files(self, ref="main"):
        return set(self.git("ls-tree", "--name-only", ref).split()) - {".gitignore", "a.txt", "src"}

    def close(self):
        for worker in self.workers:
            worker.close()
        for worker in self.workers:
            worker.assert_clean_log()
            said = worker.log.read_text() if worker.log.exists() else ""
            assert "Traceback" not in said, said


class WorkerMachine(Machine):
    def __init__(self, pool, root):
        super().__init__(root, pool.machine.enter, pool.machine.forker)
        self.pool, self.name, self.log = pool, root.name, root / "worker.log"
        (self.home / ".gitconfig").write_text((pool.machine.home / ".gitconfig").read_text())

    def start_working(self, *flags, waits=True):
        self.client().close()
        flags = flags or ("--permissions", "all")
        own = ("--name", self.name, "--repository", self.pool.url)
        with self.log.open("a") as log:
            self.worker = self.start("swarm", "pool", "work", *own, *flags, stderr=log)
        if waits:
            self.wait_until_working()
        return self

    def wait_until_working(self):
        assert " is working" in self.worker.stdout.readline(), self.log.read_text()

    def kill_worker(self, number=signal.SIGKILL):
        os.kill(self.worker.pid, number)
        return self.worker.wait()

    def agents(self, **params):
        return self.call("agent.list", **params)["agents"]
