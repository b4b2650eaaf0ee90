"""The system's WebKit, which is what an iPhone runs, on a virtual screen and with only loopback."""

import contextlib
import json
import subprocess

import httpx2

from tests.support.namespaces import SYSTEM_PATH
from tests.support.needs import lacks, need
from tests.support.waiting import until

_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's key for an element's reference.
_PORT = 4723


class WebKit:
    """As much of WebDriver as a test needs. An element is named by XPath."""

    def __init__(self, client):
        self._client = client
        self._path = "/session"
        self._path += "/" + self.post("", capabilities={})["sessionId"]

    def post(self, path, **body):
        reply = self._client.post(self._path + path, json=body)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def get(self, path):
        return self._client.get(self._path + path).json()["value"]

    def run(self, script):
        return self.post("/execute/sync", script=script, args=[])

    def find(self, xpath):
        """Wait until it is shown and enabled."""
        script = f"""
            const found = document.evaluate({json.dumps(xpath)}, document, null, 7);
            return Array.from({{length: found.snapshotLength}}, (_, at) => found.snapshotItem(at))
                .find((it) => it.getClientRects().length && !it.matches(":disabled, [inert] *"))"""
        return f"/element/{until(lambda: self.run(script))[_ELEMENT]}"

    def click(self, xpath):
        self.post(f"{self.find(xpath)}/click")

    def type(self, xpath, text):
        self.post(f"{self.find(xpath)}/value", text=text)

    def text(self, xpath):
        return self.get(f"{self.find(xpath)}/property/textContent")


@contextlib.contextmanager
def open_webkit(machine):
    """The driver listens in the machine's network, and is reached through a Unix socket."""
    for program in ("WebKitWebDriver", "Xvfb", "socat"):
        need(program)
    if not machine.enter:
        lacks("a network namespace (unshare, nsenter and ip)")
    env = {"PATH": SYSTEM_PATH, "WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
    quiet = {"env": env, "stderr": subprocess.DEVNULL}
    screen = machine.start("Xvfb", "-displayfd", "1", "-nolisten", "unix", **quiet)
    env["DISPLAY"] = f":{screen.stdout.readline().strip()}"
    machine.start("WebKitWebDriver", f"--port={_PORT}", **quiet)
    door, driver = machine.root / "driver", f"TCP:127.0.0.1:{_PORT},retry=400,interval=0.1"
    machine.start("socat", f"UNIX-LISTEN:{door},fork", driver, **quiet)
    until(door.exists)
    transport = httpx2.HTTPTransport(uds=str(door))
    with httpx2.Client(transport=transport, base_url="http://localhost", timeout=60) as client:
        yield WebKit(client)
