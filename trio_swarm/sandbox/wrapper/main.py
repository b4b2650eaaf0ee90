"""Start bubblewrap, and stand in for the command inside. The arguments are ORDERS BWRAP WORD...

To its parent this is the command: it has the same input, output and exit status, and passes on
SIGTERM, at which bubblewrap itself would kill everything outright. If this process is killed, so is
all that is in the sandbox.

Each launch waits for this file, so it starts bubblewrap before it imports anything that is slow.
"""

import sys
from posix import environ

from trio_swarm.sandbox.wrapper import entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    import socket
else:
    import _signal as signal
    import _socket as socket
    import posix as os

UPSTREAM = "TRIO_SWARM_UPSTREAM"
"""The variable with the person's own proxy settings, which may hold a password."""


def main() -> None:
    upstream = environ.pop(UPSTREAM.encode(), b"{}").decode()
    # bubblewrap inherits the mask, so a signal to all of an agent's processes cannot end it early.
    signal.pthread_sigmask(signal.SIG_BLOCK, entry.PASSED_ON)
    channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    output, writer = os.pipe()
    given = {1: writer, entry.CHANNEL: theirs.fileno()}
    if os.fstat(1).st_ino == os.fstat(2).st_ino:  # Then the two must stay in order.
        given[2] = writer
    actions = [(os.POSIX_SPAWN_DUP2, ours, number) for number, ours in given.items()]
    bwrap = os.posix_spawn(sys.argv[2], sys.argv[2:], environ, file_actions=actions, setpgroup=0)
    theirs.close()
    os.close(writer)
    os.dup2(os.open("/dev/null", os.O_RDONLY), 0)

    import resource

    from trio_swarm.sandbox.wrapper import serving

    status = serving.serve(sys.argv[1], upstream, bwrap, channel.detach(), output)
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)  # Without waiting for the proxy's threads.
