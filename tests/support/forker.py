"""Starts daemons by forking a process that has already loaded the daemon's code.

Most of a short test's time would go into a new daemon's imports, and into the program that it runs
to learn a model's price. The forker pays for both once for each pytest worker. Every test still
gets a daemon of its own, with its own environment and state, which it may stop or kill.

Only `Machine.client` uses it. A daemon that a `swarm` command starts is started as a user's is.
"""

import ctypes
import gc
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

_ENVIRONMENT_BYTES = 64 * 1024


class Forker:
    def __init__(self, enter):
        self._enter, self._process, self._one_at_a_time = enter, None, threading.Lock()

    def start_daemon(self, env, priced_models):
        """Returns once the daemon listens or has given up, with what it said."""
        with self._one_at_a_time:
            self._process = self._process or subprocess.Popen(
                [*self._enter, sys.executable, "-P", "-Xutf8", __file__],
                env={"LANG": "C.UTF-8", "ROOM": " " * _ENVIRONMENT_BYTES},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            try:
                print(json.dumps([env, priced_models]), file=self._process.stdin, flush=True)
                return json.loads(self._process.stdout.readline())
            except BaseException:  # Such as a test's time limit. The next would get this reply.
                self.close()
                raise

    def close(self):
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()


def _serve():
    """Fork for each request. Each child returns from here with the status of its daemon."""
    from trio_swarm import daemon
    from trio_swarm.system import clock, prices

    gc.freeze()  # Or a child's first collection would copy every page.
    for line in sys.stdin:
        env, priced_models = json.loads(line)
        for model in priced_models:
            prices._ask(model, clock.now().date())  # `look_up` would leave a thread behind.
        said, stderr = os.pipe()
        if (child := os.fork()) == 0:
            os.close(said)
            _detach(stderr)
            _replace_environment(env)
            return daemon.main(["--detach"])
        os.close(stderr)
        with open(said, errors="replace") as complaint:
            print(json.dumps(complaint.read()), flush=True)
        os.waitpid(child, 0)
    return 0


def _detach(stderr):
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor, target in enumerate((nowhere, nowhere, stderr)):
        os.dup2(target, descriptor)
    os.close(nowhere)
    os.close(stderr)


def _replace_environment(env):
    """Also in the memory that /proc shows, since processes are recognised by their variables."""
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    start, end = map(int, fields[47:49])  # env_start and env_end in proc_pid_stat(5).
    shown = b"".join(b"%s=%s\0" % pair for pair in os.environb.items())
    assert len(shown) <= end - start
    ctypes.memmove(start, shown.ljust(end - start, b"\0"), end - start)


if __name__ == "__main__":
    sys.exit(_serve())
