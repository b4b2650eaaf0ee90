"""A program of the person's, with the message on its input. Status 0 acknowledges it."""

import contextlib
import os
import shlex
import signal
import subprocess

import trio

from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code
from trio_swarm.relay.transports.base import DeliveryError, Parcel, Transport
from trio_swarm.system import logins, markers

ALERT = "TRIO_SWARM_ALERT"
TOKEN = "TRIO_SWARM_RELAY_TOKEN"

_STDERR_BYTES = 65536
_QUOTED_CHARACTERS = 200
_LAST_WORDS_SECONDS = 0.1


class Command(Transport):
    async def send(self, parcel: Parcel) -> None:
        program, *arguments = shlex.split(self.route.url)
        try:
            process = await trio.lowlevel.open_process(
                [os.path.expanduser(program), *arguments],
                env=self._environment(parcel),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise DeliveryError(Code.RELAY_FAILED, f"{program}: {error.strerror}.") from None
        said = await _run(process, codec.encode(parcel.message) + b"\n")
        if status := process.returncode:
            ended = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            raise DeliveryError(Code.RELAY_FAILED, f"It {ended}. {self._last_line(said)}".strip())

    def _environment(self, parcel: Parcel) -> dict[str, str]:
        activity = parcel.message.activity
        alert = f"{activity.name}: {activity.headline}" if activity and parcel.is_alert else ""
        own = {ALERT: alert, TOKEN: self.route.token or ""}
        return self.places.export(markers.unmarked(logins.for_daemon(self.places.state))) | own

    def _last_line(self, said: bytes) -> str:
        line = said.decode(errors="replace").strip().rpartition("\n")[2]
        if self.route.token:
            line = line.replace(self.route.token, "[token]")
        return line[-_QUOTED_CHARACTERS:]


async def _run(process: trio.Process, line: bytes) -> bytes:
    """Returns the end of its stderr. If cancelled, it ends the program and all that it started."""
    stdin, stderr, said = process.stdin, process.stderr, bytearray()
    assert stdin is not None and stderr is not None

    async def listen() -> None:
        async for chunk in stderr:
            said[:] = (said + chunk)[-_STDERR_BYTES:]

    try:
        async with stdin, stderr, trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            with contextlib.suppress(trio.BrokenResourceError):  # It need not read.
                await stdin.send_all(line)
            await stdin.aclose()
            await process.wait()
            # What it left running may hold the pipe open.
            nursery.cancel_scope.relative_deadline = _LAST_WORDS_SECONDS
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with trio.move_on_after(1, shield=True):
                await process.wait()
    return bytes(said)
