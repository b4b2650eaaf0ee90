"""An ACP editor that does only what a test says, and keeps all that it hears."""

import itertools
import json
import subprocess
import threading

from tests.support.waiting import until

_SCHEMAS = {
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
    "elicitation/create": "CreateFormSessionElicitationRequest",
    "$/cancel_request": "CancelRequestNotification",
}


class Editor:
    def __init__(self, machine, *flags, **capabilities):
        self.heard = []
        self._folder = str(machine.work)
        self._ids = itertools.count(1)
        self.process = machine.start("swarm", "acp", *flags, stdin=subprocess.PIPE)
        self._listening = threading.Thread(target=self._listen, daemon=True)
        self._listening.start()
        self.call("initialize", protocolVersion=1, clientCapabilities=capabilities)

    def write(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0"} | message))

    def begin(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def reply_to(self, number):
        return self.hears(lambda heard: heard.get("id", 0) == number and "method" not in heard)

    def call(self, method, **params):
        return self.reply_to(self.begin(method, **params))

    def new(self, **params):
        params = {"cwd": self._folder, "mcpServers": []} | params
        return self.call("session/new", **params)["result"]["sessionId"]

    def load(self, session, method="session/load"):
        return self.call(method, sessionId=session, cwd=self._folder, mcpServers=[])

    def prompt(self, session, text):
        blocks = [{"type": "text", "text": text}] if isinstance(text, str) else text
        return self.begin("session/prompt", sessionId=session, prompt=blocks)

    def stop_reason(self, number):
        return self.reply_to(number)["result"]["stopReason"]

    def cancel(self, session):
        self.send(method="session/cancel", params={"sessionId": session})

    def hears(self, fits):
        try:
            return until(lambda: next(filter(fits, self.heard), None))
        except AssertionError:
            raise AssertionError(f"not among: {self.heard}") from None

    def is_asked(self, words):
        return self.hears(lambda heard: {"id", "method"} <= heard.keys() and words in str(heard))

    def choose(self, asked, name):
        (option,) = (option for option in asked["params"]["options"] if option["name"] == name)
        outcome = {"outcome": "selected", "optionId": option["optionId"]}
        self.send(id=asked["id"], result={"outcome": outcome})

    def updates(self, *kinds):
        updates = (heard.get("params", {}).get("update", {}) for heard in self.heard)
        return [update for update in updates if update.get("sessionUpdate") in kinds]

    def text(self):
        """The conversation, with the prompts that it was sent in brackets."""
        return "".join(
            ("[%s]" if "user" in chunk["sessionUpdate"] else "%s") % chunk["content"]["text"]
            for chunk in self.updates("agent_message_chunk", "user_message_chunk")
        )

    def shows(self, words):
        self.hears(lambda _: words in self.text())

    def cards(self):
        """Each one's title and latest status."""
        cards = {}
        for update in self.updates("tool_call", "tool_call_update"):
            is_new = update["sessionUpdate"] == "tool_call"
            cards[update["toolCallId"]] = ({} if is_new else cards[update["toolCallId"]]) | update
        return [(card["title"], card["status"]) for card in cards.values()]

    def leave(self):
        """Returns its standard error."""
        self.process.stdin.close()
        assert self.process.wait(40) == 0
        self._listening.join()
        return self.process.stderr.read()

    def check_against_the_schema(self):
        from acp import schema  # It takes a second, which most runs need not pay.

        for heard in self.heard:
            if "method" in heard:
                getattr(schema, _SCHEMAS[heard["method"]]).model_validate(heard["params"])

    def _listen(self):
        for line in self.process.stdout:
            self.heard.append(json.loads(line))
