"""Hand the terminal to `swarm attach` until it ends."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Mapping

from trio_swarm.frontends.top.records import Key


def command(key: Key) -> list[str]:
    host = [] if key.host is None else ["--host", key.host]
    return [sys.executable, "-P", "-m", "trio_swarm", *host, "attach", key.id]


def attach(key: Key, env: Mapping[str, str]) -> None:
    # Ctrl-C is for the chat. It would inherit SIG_IGN, but not a handler.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        if subprocess.run(command(key), env=env).returncode == 1:
            with contextlib.suppress(EOFError):  # The dashboard would cover what went wrong.
                input("Press Enter to go back. ")
    finally:
        signal.signal(signal.SIGINT, before)
