"""Our private tmux server.

A new server hands out pane ids from %0 again, so an id alone means nothing. A pane is known by a
random token in its start command, and whatever changes one checks the token in the same command.
Nothing that a person or an engine wrote goes into a tmux command.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files, markers, scopes, sockets, tmux_version
from trio_swarm.system.places import Places

_SECONDS = 10
_NO_SERVER = re.compile(r"no server running|error connecting .*\(No such file|server exited")
_FIELDS = (
    "#{pane_id} #{pane_pid} #{pid} #{pane_dead} #{pane_dead_status} #{pane_dead_signal} "
    "#{pane_pipe} #{cursor_x} #{cursor_y} #{window_activity} #{@progress} #{pane_title}"
)
_SETTINGS = r"""
# Otherwise closing the last pane by hand would look like a crash of the server.
set -s exit-empty off
set -s escape-time 10
set -s extended-keys on
set -s focus-events on
set -g default-terminal screen-256color
set -g history-limit 20000
set -g mouse on
set -g status-left-length 40
set -g status-right 'Ctrl-\ detaches '
bind -n 'C-\' detach-client
# With no shell under it, nothing could bring a suspended engine back.
bind -n C-z if -F '#{@no_shell}' '' 'send-keys C-z'
"""


@dataclass(frozen=True)
class Pane:
    id: str
    pid: int
    server: int
    is_dead: bool
    status: int | None
    """Negative for a signal. tmux does not always know."""
    is_piped: bool
    cursor: tuple[int, int]
    title: str
    styled: str
    """The screen, with its escapes."""
    printed_at: float = 0
    """The Unix time of its last output, in whole seconds."""
    progress: int = 0
    """What a daemon last gave to `note_progress`."""


class NoAnswerError(Exception):
    """tmux failed or was silent, so it is unknown whether the pane is there."""


def find_program(path: str | None) -> str:
    if found := shutil.which("tmux", path=path) or shutil.which("tmux"):
        return found
    missing = "Terminal agents need tmux, which is not on your PATH. Install it, or run headless."
    raise SwarmError(Code.TMUX_UNAVAILABLE, missing)


class Tmux:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._lock = trio.Lock()
        self.ended_by_us: set[int] = set()

    @property
    def socket(self) -> str:
        return os.path.join(self._places.sockets, "tmux.sock")

    async def check(self, program: str) -> None:
        try:
            said = (await self._call([program, "-V"])).stdout.decode(errors="replace").strip()
        except NoAnswerError as error:
            raise SwarmError(Code.TMUX_UNAVAILABLE, str(error)) from None
        if complaint := tmux_version.too_old(said):
            raise SwarmError(Code.TMUX_UNAVAILABLE, complaint)

    async def open_pane(
        self, program: str, session: str, command: Sequence[str], has_shell: bool
    ) -> None:
        settings = os.path.join(self._places.state, "tmux.conf")
        sockets.make_folder(self._places.sockets)
        async with self._lock:
            files.replace(settings, _SETTINGS.encode())
            scope = await trio.to_thread.run_sync(scopes.own_scope)
            new = ("-f", settings, "new-session", "-d", "-s", session, "-x", "160", "-y", "48")
            keep: tuple[str, ...] = ("set", "-p", "-t", f"={session}:", "remain-on-exit", "on")
            keep += _note_shell(f"={session}:", has_shell)
            said = await self._run(program, *new, "--", *command, ";", *keep, scope=scope)
        if said is None:
            raise NoAnswerError("The tmux server did not start.")

    async def respawn(
        self, program: str, pane: Pane, command: Sequence[str], has_shell: bool
    ) -> None:
        """Run a new command in a dead pane. Without -k, tmux refuses one that is alive."""
        await self._run(
            program, "respawn-pane", "-t", pane.id, "--", *command, *_note_shell(pane.id, has_shell)
        )

    async def look(self, program: str, token: str, likely: str | None) -> Pane | None:
        """Read a pane, or return None if it is gone. Its `likely` id saves a second command."""
        listing = ("list-panes", "-a", "-f", _has(token), "-F", _FIELDS)
        capture = (";", "capture-pane", "-p", "-e", "-t", likely) if likely else ()
        said = await self._run(program, *listing, *capture, or_gone="can't find|no current target")
        head, _, styled = (said or "").partition("\n")
        if not re.match(r"%\d+ \d+ \d+ [01] ", head):
            return None if likely is None else await self.look(program, token, None)
        id_, pid, server, dead, status, signal, piped, x, y, *rest = head.split(" ", 11)
        printed_at, progress, title = rest
        if id_ != likely:
            return await self.look(program, token, id_)
        code = int(status) if status else -int(signal) if signal.isdigit() else None
        is_dead, cursor = dead == "1", (int(x), int(y))
        shown = (cursor, title, styled, int(printed_at), int(progress) if progress.isdigit() else 0)
        return Pane(id_, int(pid), int(server), is_dead, code, piped == "1", *shown)

    async def last_lines(self, program: str, pane: Pane) -> str:
        """The pane's last text. It includes some history, since tmux scrolls a pane that dies."""
        capture = ("capture-pane", "-p", "-J", "-S", "-20", "-t", pane.id)
        lines = (await self._run(program, *capture, or_gone="can't find") or "").splitlines()
        return "\n".join(
            line.rstrip() for line in lines if line.strip() and not line.startswith("Pane is dead")
        )

    async def pipe(self, program: str, token: str, pane: Pane, agent: str) -> None:
        """Have the pane's output, and its end, written to the agent's `nudge` FIFO."""
        fifo = f'"$TRIO_SWARM_AGENTS_DIR/{agent}/pane/nudge"'
        await self._guarded(program, token, pane, f"pipe-pane -t ID 'cat >{fifo}; echo 1<>{fifo}'")

    async def type(self, program: str, token: str, pane: Pane, text: str, keys: str) -> bool:
        """Paste, and press `keys`. Without -r, Claude Code can take one paste for two prompts."""
        paste = f"copy-mode -q -t ID; paste-buffer -p -r -d -b {token} -t ID"
        paste += f"; send-keys -t ID {keys}"
        load = ("load-buffer", "-b", token, "-", ";")
        return await self._guarded(program, token, pane, paste, load, text.encode())

    async def press(self, program: str, token: str, pane: Pane, key: str) -> None:
        await self._guarded(program, token, pane, f"copy-mode -q -t ID; send-keys -t ID {key}")

    async def note_progress(self, program: str, token: str, pane: Pane, progress: int) -> None:
        await self._guarded(program, token, pane, f"set -p -t ID @progress {progress}")

    async def close(self, program: str, token: str, pane: Pane | None) -> None:
        """Close a pane, and end the server if that leaves it empty."""
        async with self._lock:
            if pane is not None:
                await self._guarded(program, token, pane, "kill-pane -t ID")
            said = await self._run(program, "display", "-p", "#{pid}", ";", "list-sessions")
            if said and said.strip().isdigit():
                self.ended_by_us.add(int(said))
                await self._run(program, "kill-server")

    async def _guarded(
        self,
        program: str,
        token: str,
        pane: Pane,
        commands: str,
        before: Sequence[str] = (),
        stdin: bytes = b"",
    ) -> bool:
        """Run `commands` if the pane still has the token, and return whether it had."""
        then = commands.replace("-t ID", f"-t '{pane.id}'") + "; display -p done"
        guard = ("if-shell", "-F", "-t", pane.id, _has(token), then)
        said = await self._run(program, *before, *guard, stdin=stdin, or_gone="can't find|exited")
        return said == "done\n"

    async def _run(
        self,
        program: str,
        *words: str,
        stdin: bytes = b"",
        scope: Sequence[str] = (),
        or_gone: str | None = None,
    ) -> str | None:
        """Return what tmux prints, or None if no server runs or its error matches `or_gone`."""
        ran = await self._call([*scope, program, "-u", "-S", self.socket, *words], stdin)
        complaint = ran.stderr.decode(errors="replace").strip()
        if ran.returncode == 0:
            return ran.stdout.decode(errors="replace")
        if _NO_SERVER.search(complaint) or (or_gone and re.search(or_gone, complaint)):
            return None
        raise NoAnswerError(f"tmux failed: {complaint}")

    async def _call(
        self, command: Sequence[str], stdin: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        """Run tmux with few variables, since the first client's become the server's."""
        kept = ("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE", *scopes.VARIABLES)
        env = {name: os.environ[name] for name in kept if name in os.environ}
        env |= {markers.SERVICE: self._places.agents, "TRIO_SWARM_AGENTS_DIR": self._places.agents}
        env["PATH"] = env.get("PATH", "") + os.pathsep + os.defpath
        try:
            with trio.fail_after(_SECONDS):
                return await trio.run_process(
                    command,
                    stdin=stdin,
                    env=env,
                    capture_stdout=True,
                    capture_stderr=True,
                    check=False,
                    start_new_session=True,
                )
        except trio.TooSlowError:
            raise NoAnswerError(f"tmux did not answer within {_SECONDS} s.") from None
        except (FileNotFoundError, PermissionError) as error:
            raise NoAnswerError(f"{command[0]} could not be run: {error.strerror}.") from None


def _note_shell(target: str, has_shell: bool) -> tuple[str, ...]:
    return ";", "set", "-p", "-t", target, "@no_shell", str(int(not has_shell))


def _has(token: str) -> str:
    return f"#{{m:*{token}*,#{{pane_start_command}}}}"
