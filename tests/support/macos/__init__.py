"""Put a scratch machine's daemon and commands on the macOS branch. See `startup/`."""

import os
import time
from pathlib import Path

_STARTUP = Path(__file__).with_name("startup")


class Mac:
    def __init__(self, machine):
        self.machine = machine
        self._folder = machine.root / "macos"
        self._folder.mkdir()
        machine.env |= {
            "PYTHONPATH": str(_STARTUP),
            "TEST_MACOS": str(self._folder),
            "TEST_MACOS_BOOT": str(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)),
            "TEST_MACOS_UNREADABLE": str(os.getpid()),  # Every client descends from this process.
        }

    def was_used(self):
        """Whether a daemon has really run under the limits."""
        return (self._folder / "daemon-ran").exists()

    def move_boot_time(self, seconds):
        (self._folder / "boot-moved").write_text(str(seconds))

    def refuse_full_sync(self):
        (self._folder / "no-full-sync").touch()

    def close_documents(self):
        """The daemon gets EPERM in ~/Documents. Commands keep their terminal's access."""
        (self._folder / "documents-closed").touch()

    def open_documents(self):
        (self._folder / "documents-closed").unlink()

    def log_in(self, session):
        """`Aqua` is the desktop, and `Background` is what SSH gives."""
        self.machine.install("launchctl", f'#!/bin/sh\n[ "$1" = managername ] && echo {session}\n')
