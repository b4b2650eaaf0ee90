"""`swarm web` on a scratch machine."""

import json
from urllib.parse import urlsplit


class WebServer:
    def __init__(self, machine, *flags):
        self._machine, self._flags = machine, flags
        self.port = 0
        self.start()

    def start(self):
        """On the port that it had before."""
        words = ("swarm", "web", "--json", "--port", self.port, *self._flags)
        self.process = self._machine.start(*words)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        said = json.loads(line)
        self.token, self.links, self.link = said["token"], said["links"], said["links"][0]
        self.address, self.port = self.link.partition("#")[0], urlsplit(self.link).port

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """What it wrote to stderr."""
        self.process.terminate()
        _, said = self.process.communicate(timeout=40)
        assert self.process.returncode == 0, said
        return said
