"""The real ntfy server, on a scratch machine."""

import json
import sys

from tests.support.machine import CHECKOUT
from tests.support.needs import lacks
from tests.support.waiting import until

NTFY = CHECKOUT / ".ntfy" / "bin" / "ntfy"
FREE_PORT = "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])"
_GET = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode(), end='')"


class Ntfy:
    def __init__(self, machine, *flags):
        if not NTFY.exists():
            lacks("the pinned ntfy (contrib/install-ntfy)")
        self._machine = machine
        address = f"127.0.0.1:{machine.run(sys.executable, '-c', FREE_PORT).stdout.strip()}"
        (settings := machine.root / "ntfy.yml").write_text("{}")
        machine.start(NTFY, "serve", "--config", settings, "--listen-http", address, *flags)
        self.topic = f"http://{address}/night"
        until(lambda: self.get(f"http://{address}/v1/health"))

    def get(self, url):
        """From inside the machine's network. Empty if nothing answers."""
        asking = self._machine.start(sys.executable, "-c", _GET, url)
        return asking.communicate(timeout=40)[0]

    def alerts(self, fields=("title", "priority", "message")):
        found = map(json.loads, self.get(f"{self.topic}/json?poll=1").splitlines())
        return [tuple(alert.get(field) for field in fields) for alert in found]
