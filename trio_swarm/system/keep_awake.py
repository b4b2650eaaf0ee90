"""Hold off the machine's idle sleep while there is work.

Anything may place a hold, and while there is one the system's own program runs, such as
`caffeinate`. That program is given a command which only waits for the end of a pipe from the
daemon. So it ends when the daemon lets go or is killed, and nothing has to clean up after it.

Closing the lid, or asking for sleep, still works. With no hold there is no process and no timer.
"""

import contextlib
import logging
import os
import shutil
import subprocess
from collections.abc import Callable, Hashable, Iterator, Sequence

import trio

from trio_swarm.system import markers, scopes
from trio_swarm.system.platforms import this_system

logger = logging.getLogger(__name__)

# Work that is over this soon is not worth a process.
DELAY_SECONDS = 1
# A machine that has been idle may sleep the moment that it is let go. This carries the hold from
# a turn to the next one or to its check, and gives the relay time to report the outcome.
LINGER_SECONDS = 5
RETRY_SECONDS = 60
_ANSWER_SECONDS = 5
_EXIT_SECONDS = 1
_WAIT_FOR_THE_DAEMON = ("/bin/sh", "-c", "echo held; read -r _", markers.KEEP_AWAKE)
_VARIABLES = ("PATH", "DBUS_SYSTEM_BUS_ADDRESS", *scopes.VARIABLES)


class RefusedError(Exception):
    """The system's program did not take the hold. The message says why."""


class KeepAwake:
    def __init__(self, is_enabled: Callable[[], bool] = lambda: True) -> None:
        self._is_enabled = is_enabled
        self._holders: set[Hashable] = set()
        self._changed = trio.Event()
        self._complaints: dict[str, str] = {}

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep the machine awake for the length of a block."""
        self.set_hold(holder := object(), True)
        try:
            yield
        finally:
            self.set_hold(holder, False)

    def set_hold(self, holder: Hashable, is_wanted: bool) -> None:
        """Place or lift the hold of something whose work does not fit in a block."""
        if is_wanted != (holder in self._holders):
            self._holders ^= {holder}
            self._changed.set()
            self._changed = trio.Event()

    async def run(self) -> None:
        while True:
            await self._wait_until(is_held=True)
            await trio.sleep(DELAY_SECONDS)
            inhibitors = _installed() if self._holders and self._is_enabled() else []
            if not inhibitors:
                await self._wait_until(is_held=False)
                continue
            async with trio.open_nursery() as nursery:
                for inhibitor in inhibitors:
                    nursery.start_soon(self._keep_running, inhibitor)
                await self._wait_for_rest()
                nursery.cancel_scope.cancel()

    async def why_unable(self) -> str | None:
        """Try a hold now, and say why none could be taken. None if one could, or none is wanted."""
        if not self._is_enabled():
            return None
        refusals = []
        for inhibitor in _installed():
            try:
                await inhibit(inhibitor, for_ever=False)
            except RefusedError as error:
                refusals.append(str(error))
            else:
                return None
        return " ".join(refusals) or f"{this_system.sleep_inhibitors()[0][0]} is not installed."

    async def _wait_until(self, *, is_held: bool) -> None:
        while bool(self._holders) != is_held:
            await self._changed.wait()

    async def _wait_for_rest(self) -> None:
        while True:
            await self._wait_until(is_held=False)
            with trio.move_on_after(LINGER_SECONDS) as linger:
                await self._wait_until(is_held=True)
            if linger.cancelled_caught:
                return

    async def _keep_running(self, inhibitor: Sequence[str]) -> None:
        while True:
            try:
                await inhibit(inhibitor, for_ever=True)
            except RefusedError as error:
                if self._complaints.get(inhibitor[0]) != str(error):
                    self._complaints[inhibitor[0]] = str(error)
                    logger.info("idle sleep is not held off by %s", error)
            await trio.sleep(RETRY_SECONDS)


async def inhibit(inhibitor: Sequence[str], *, for_ever: bool) -> None:
    """Take a hold. Keep it `for_ever`, which is until cancelled or until its program is ended."""
    program = os.path.basename(inhibitor[0])
    try:
        process = await trio.lowlevel.open_process(
            [*inhibitor, *_WAIT_FOR_THE_DAEMON],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={name: os.environ[name] for name in _VARIABLES if name in os.environ},
        )
    except OSError as error:
        raise RefusedError(f"{program}: {error.strerror}.") from None
    assert process.stdin and process.stdout and process.stderr
    try:
        complaint: bytes | bytearray = b"It did not answer"
        with trio.move_on_after(_ANSWER_SECONDS):
            is_held = await process.stdout.receive_some()
            complaint = b"" if is_held else await process.stderr.receive_some() or b"It ended"
        if complaint:
            said = " ".join(complaint.decode(errors="replace").split())
            raise RefusedError(f"{program}: {said.removesuffix('.')}.")
        if for_ever:
            await process.wait()
    finally:
        for pipe in (process.stdin, process.stdout, process.stderr):
            await trio.aclose_forcefully(pipe)
        with trio.move_on_after(_EXIT_SECONDS, shield=True):
            await process.wait()
        process.kill()  # One that is stuck in asking for the hold does not notice the pipe.
        with trio.CancelScope(shield=True):
            await process.wait()


def _installed() -> list[list[str]]:
    """The commands of those of the system's inhibitors that are on our PATH."""
    return [
        [program, *options]
        for name, *options in this_system.sleep_inhibitors()
        if (program := shutil.which(name))
    ]
