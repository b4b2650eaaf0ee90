"""The first process in a sandbox. Its arguments are FORWARDED COMMAND...

The sandbox has a network of its own, with nothing on it. This opens a listening socket there for
the proxy, and one for each ADDRESS:PORT among the words of FORWARDED. It hands those to the wrapper
outside, and runs the command. Then it tells the wrapper the command's status and how many processes
are left, and ends those.

The command's variables come with PREFIX before their names. Under their own, one such as
LD_LIBRARY_PATH could make the wrapper load a file that the sandbox has written.
"""

import sys
import time
from posix import environ

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    import socket
else:  # The public modules would double the time that this takes.
    import _signal as signal
    import _socket as socket
    import posix as os

CHANNEL = 3
PREFIX = "TRIO_SWARM_INSIDE_"
PROXY_VARIABLES = (b"HTTP_PROXY", b"HTTPS_PROXY", b"http_proxy", b"https_proxy")
PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_POLITE_SECONDS = 2.0


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.bind((host, int(port)))
    listener.listen(128)
    return listener


def _run(command: list[str], proxy_port: int) -> int:
    prefix = PREFIX.encode()
    env = {name[len(prefix) :]: it for name, it in environ.items() if name.startswith(prefix)}
    env |= dict.fromkeys(PROXY_VARIABLES, b"http://127.0.0.1:%d" % proxy_port)
    ignored_here = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        pid = os.posix_spawn(
            command[0], command, env, setpgroup=0, setsigmask=(), setsigdef=ignored_here
        )
    except OSError as error:
        cure = "If it needs a folder that is hidden there, add that to `read` under [sandbox]."
        print(f"{command[0]} cannot be run in the sandbox: {error}. {cure}", file=sys.stderr)
        return 127
    os.close(0)
    return _wait_for(pid)


def _wait_for(command: int) -> int:
    """Return the command's exit status. Meanwhile pass signals on, and collect its orphans."""
    while True:
        if (number := signal.sigwait([signal.SIGCHLD, *PASSED_ON])) != signal.SIGCHLD:
            _send(-command, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                return os.waitstatus_to_exitcode(ended[1])


def _end_leftovers() -> None:
    """Give them a moment to tidy up. When this process ends, the system kills the rest."""
    _send(-1, signal.SIGTERM)
    deadline = time.monotonic() + _POLITE_SECONDS
    try:
        while (seconds := deadline - time.monotonic()) > 0:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                signal.sigtimedwait([signal.SIGCHLD], seconds)
    except ChildProcessError:
        pass


def _send(pid: int, number: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def main() -> None:
    if os.getpid() != 1:  # Anywhere else, `_end_leftovers` would end all of the person's processes.
        sys.exit("This runs only as the first process of a sandbox.")
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, *PASSED_ON])
    os.set_inheritable(CHANNEL, False)
    channel = socket.socket(fileno=CHANNEL)
    listeners = [_listen(address) for address in (*sys.argv[1].split(), "127.0.0.1:0")]
    rights = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
    channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])
    if not channel.recv(1):
        sys.exit("The sandbox's wrapper has ended.")
    status = _run(sys.argv[2:], listeners[-1].getsockname()[1])
    left = sum(name.isdigit() for name in os.listdir("/proc")) - 1
    channel.send(b"%d %d" % (status, left))
    _end_leftovers()
