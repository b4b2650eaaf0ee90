"""The stand-in model of one machine, and the pinned engines that talk to it."""

import importlib
import json
import sys
from types import SimpleNamespace

from tests.support.machine import CHECKOUT, PINNED
from tests.support.needs import lacks

# Shared by the tests, or pi and Gemini would compile themselves afresh in each scratch home.
COMPILED = CHECKOUT / ".engines" / "compile-cache"
KEY = "dummy-login-key"
# Its interface asks this in a hidden conversation, which has tools and quotes the first prompt.
_CODEX_WANTS_A_TITLE = "Generate a concise, single-line task title"


class Model:
    def __init__(self, machine):
        if not machine.enter:
            lacks("a network namespace (unshare, nsenter and ip)")
        self._machine = machine
        self._log = machine.root / "model.jsonl"
        self._log.touch()
        server = machine.start(sys.executable, "-m", "tests.standin", self._log, cwd=CHECKOUT)
        self.url = server.stdout.readline().strip()

    def install(self, engine):
        """Put a pinned engine on the machine's PATH, logged in here. Returns its facts."""
        if not (PINNED / engine).exists():
            lacks(f"the pinned {engine} (contrib/install-engines)")
        for program in (engine, "node"):
            if not (self._machine.bin / program).exists():
                (self._machine.bin / program).symlink_to(PINNED / program)
        self._machine.env["NODE_COMPILE_CACHE"] = str(COMPILED)
        facts = importlib.import_module(f"tests.support.engines.{engine}")
        facts.log_in(self._machine, self.url)
        self._machine.priced_models.append(facts.USUAL_MODEL)
        return SimpleNamespace(**vars(facts), name=engine)

    def expect(self, steps_by_words):
        """Give it the steps for prompts in plain words. See `standin/plain_prompts.py`."""
        self._log.with_suffix(".steps").write_text(json.dumps(steps_by_words))

    def requests(self):
        """Those of turns. Requests with no tools are for titles and the like."""
        logged = map(json.loads, self._log.read_text().split("\n")[:-1])
        return [
            request
            for request in logged
            if request["tools"] and _CODEX_WANTS_A_TITLE not in str(request["messages"])
        ]

    def prompts(self):
        """Each prompt as often as the model was asked to act on it."""
        last = (request["messages"][-1] for request in self.requests())
        return [message["text"] for message in last if message["role"] == "user"]
