"""Ask a person's login shell what environment it sets up, as an editor started from a dock does.

The shell is both a login and an interactive one, because people export variables in the files of
either kind. It has no terminal, and is ended if it takes too long.
"""

import contextlib
import math
import os
import signal
import subprocess
from collections.abc import Mapping

import trio

from trio_swarm.system import login_variables, markers

SECONDS = 10
# After a reboot many agents ask at once. A person who mends a file should not wait long.
REMEMBERED_SECONDS = 30
_MOST_BYTES = 4 * 1024 * 1024
# Nothing else is passed on, or a file that guards against being read twice would skip itself.
_GIVEN = ("HOME", "SHELL", "PATH", "USER", "LOGNAME", "LANG", "ZDOTDIR", "XDG_CONFIG_HOME")
_MARK = "trio-swarm-environment"
_COMMAND = f"echo {_MARK}-begins; /usr/bin/env -0; echo {_MARK}-ends"
_BEGIN, _END = f"{_MARK}-begins\n".encode(), f"\0{_MARK}-ends\n".encode()


class LoginShells:
    def __init__(self, state: str) -> None:
        self._marker = os.path.join(state, "login-shell")
        self._lock = trio.Lock()
        self._answers: dict[frozenset[tuple[str, str]], dict[str, str] | None] = {}
        self._forget_at = -math.inf

    async def environment(self, env: Mapping[str, str]) -> dict[str, str] | None:
        """What the SHELL of `env` exports in its HOME. None if it has none, or that fails."""
        if not (os.path.isabs(env.get("SHELL", "")) and os.path.isabs(env.get("HOME", ""))):
            return None
        given = {name: env[name] for name in _GIVEN if name in env}
        key = frozenset(item for item in given.items() if item[0] != "PATH")
        given |= login_variables.of_login(env) | {"TERM": "dumb", markers.SERVICE: self._marker}
        async with self._lock:
            if trio.current_time() >= self._forget_at:
                self._answers.clear()
            if key not in self._answers:
                self._answers[key] = await _run(given)
                self._forget_at = trio.current_time() + REMEMBERED_SECONDS
            return self._answers[key]


async def _run(env: Mapping[str, str]) -> dict[str, str] | None:
    try:
        process = await trio.lowlevel.open_process(
            # A dash before its name makes any shell a login shell. tcsh refuses -l beside -c.
            [f"-{os.path.basename(env['SHELL'])}", "-i", "-c", _COMMAND],
            executable=env["SHELL"],
            env=env,
            cwd=env["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        return None
    assert process.stdout is not None
    said = b""
    try:
        with trio.move_on_after(SECONDS):
            async for chunk in process.stdout:  # What it leaves running may hold the pipe open.
                said += chunk
                if _END in said or len(said) > _MOST_BYTES:
                    break
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with trio.move_on_after(1, shield=True):
            await process.stdout.aclose()
            await process.wait()
    listing, is_whole, _ = said.partition(_BEGIN)[2].partition(_END)
    entries = os.fsdecode(listing).split("\0")
    return dict(entry.partition("=")[::2] for entry in entries) if is_whole else None
