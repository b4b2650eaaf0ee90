"""A machine whose state folder is on a small file system, which a test can fill."""

import errno
from pathlib import Path

import pytest

from tests.support.machine import Machine
from tests.support.namespaces import Namespace
from tests.support.needs import lacks


class SmallDisk(Machine):
    """The mount exists only in the namespace, so everything goes through the command line."""

    def __init__(self, root):
        (root / "state").mkdir()
        try:
            self.namespace = Namespace(
                "--mount", setup=f"mount -t tmpfs -o size=4m none {root}/state"
            )
        except OSError:
            lacks("a mount namespace")
        super().__init__(root, [*self.namespace.enter, f"--wdns={root}/work"])
        self._filler = Path(f"/proc/{self.namespace.holder.pid}/root{root}/state/filler")

    def fill(self):
        with self._filler.open("wb", buffering=0) as file, pytest.raises(OSError) as full:
            while True:
                file.write(b"x" * 4096)
        assert full.value.errno == errno.ENOSPC

    def free(self):
        self._filler.unlink()
