"""The `swarm` process, which leaves out the work that Python does around a short command."""

import gc
import os
import sys


def run() -> int:
    gc.disable()  # Importing makes many objects and no garbage.
    from trio_swarm.frontends.cli.main import main

    gc.freeze()
    gc.enable()
    status = main()
    if "threading" in sys.modules or "atexit" in sys.modules:
        return status
    # With no thread to wait for and nothing to run at exit, Python would only free each object.
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            return status
    os._exit(status)
