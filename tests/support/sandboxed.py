"""A scratch user with no privileges, whose agents are sandboxed by default."""

import json
import re
from pathlib import Path

from tests.support.machine import Machine
from tests.support.model import COMPILED
from tests.support.waiting import pid_in


class SandboxedMachine(Machine):
    def __init__(self, root, enter, forker):
        super().__init__(root, enter, forker)
        self.add_programs("bwrap")
        self.sandbox = {"write": [str(COMPILED)]}
        self.configure("")

    def configure(self, text):
        self._text = text
        table = "".join(f"{key} = {json.dumps(it)}\n" for key, it in self.sandbox.items())
        super().configure(f"[defaults]\nsandbox = true\n[sandbox]\n{table}{text}")

    def allow(self, **lists):
        """Add to the lists under [sandbox]."""
        for key, entries in lists.items():
            self.sandbox[key] = [*self.sandbox.get(key, ()), *map(str, entries)]
        self.configure(self._text)

    def pid_in(self, path):
        """A sandbox numbers its processes by itself."""
        inner = pid_in(path)
        for process in self.agent_processes():
            status = Path(f"/proc/{process.pid}/status")
            if status.exists() and re.search(rf"NSpid:.*\d\t{inner}\n", status.read_text()):
                return process.pid
        raise AssertionError(f"no sandbox has a process {inner}")

    def output(self, script, name="a"):
        """What a script prints in the shell agent of that name, however it ends."""
        turn = self.ask(f"exec 2>&1\n{script}", name)
        return self.text(name, turn["id"]).strip()
