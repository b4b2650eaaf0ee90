"""What runs first in a pane, and what engines' hooks run. Only the standard library is there.

    python -I -S pane_program.py start FOLDER TOKEN    become the engine
    python -I -S pane_program.py hook FOLDER           add stdin's JSON to FOLDER/signals

The command line and the environment come through a FIFO, so that tmux never holds a secret or a
word of the person's. TOKEN is only there for the daemon to know the pane by. A hook appends to a
file and talks to no daemon, so that nothing is missed while there is none.
"""

import json
import os
import resource
import signal
import sys
import time

TIME = "trio_swarm_time"
"""The member of a signal that says when it was given, as a Unix time."""
_FROM_TMUX = (b"TERM", b"TERM_PROGRAM", b"TERM_PROGRAM_VERSION")
_SHORTEST_SECRET = 12


def start(folder: str) -> None:
    fifo = os.open(f"{folder}/orders", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(fifo, True)
    with open(fifo, "rb") as file:
        length = int(file.readline() or 0)
        orders = file.read(length)
    if not orders or len(orders) != length:
        return  # The daemon died first.
    umask, open_files, _, cwd, count, *words = orders.split(b"\0")
    argv, env = words[: int(count)], dict(word.partition(b"=")[::2] for word in words[int(count) :])
    env |= {name: os.environb[name] for name in _FROM_TMUX if name in os.environb}
    # A `tmux` that is run in here must not reach our server, which holds every agent's pane.
    env = {name: value for name, value in env.items() if name not in (b"TMUX", b"TMUX_PANE")}
    env[b"TRIO_SWARM_TMUX"] = os.environb[b"TMUX"]
    os.close(os.open(f"{folder}/started", os.O_WRONLY | os.O_CREAT, 0o600))
    if umask:
        os.umask(int(umask))
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(int(open_files), most), most))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.chdir(cwd)
        os.execve(argv[0], argv, env)
    except OSError as error:
        sys.exit(f"{os.fsdecode(argv[0])} could not be run: {error.strerror}.")


def hook(folder: str) -> None:
    """It prints nothing and never fails, since the engine would act on either."""
    try:
        said = json.loads(sys.stdin.buffer.read().decode(errors="replace"))
        line = json.dumps(said | {TIME: time.time()} if isinstance(said, dict) else said)
        if len(key := os.environ.get("TRIO_SWARM_GATEWAY_KEY", "")) >= _SHORTEST_SECRET:
            line = line.replace(key, "[redacted]")
        # One write, so that hooks which run at once do not mix their lines.
        os.write(os.open(f"{folder}/signals", os.O_WRONLY | os.O_APPEND), f"{line}\n".encode())
        os.write(os.open(f"{folder}/nudge", os.O_WRONLY | os.O_NONBLOCK), b".")
    except (OSError, ValueError):
        pass


if __name__ == "__main__":
    {"start": start, "hook": hook}[sys.argv[1]](sys.argv[2])
