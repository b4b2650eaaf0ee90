"""The git program, run so that it starts nothing of a repository's and outlives the daemon."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from tempfile import TemporaryFile
from typing import IO

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files

# The first with `merge-tree --write-tree`, which merges without touching any checkout.
OLDEST = (2, 38)
GITLINK = "160000"
"""The mode of a submodule."""
OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_LOG": "a bisection",
}
"""What is under way in a checkout whose git folder has that name."""

# A hook or an alias that calls `swarm` passes these on, and they outrank the folder.
_POINTING_ELSEWHERE = re.compile(
    "GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|CONFIG"
    "|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|GRAFT_FILE|SHALLOW_FILE"
    "|(AUTHOR|COMMITTER)_DATE|(LITERAL|GLOB|NOGLOB|ICASE)_PATHSPECS|DIFF_OPTS|REFLOG_ACTION)"
)
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "core.fsyncMethod=batch",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.ignoreStat=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
_ENV = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
_COMPLAINT_BYTES = 4000
_POLITE_SECONDS = 2


def undirected(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env`, changed so that git works on the repository of the folder that it is run in."""
    return {name: value for name, value in env.items() if not _POINTING_ELSEWHERE.fullmatch(name)}


def top_of(folder: str) -> str:
    """Return the top of the checkout that `folder` is in or, outside one, the folder itself."""
    real = os.path.realpath(folder)
    tops = (str(top) for top in PurePath(real, "x").parents if os.path.lexists(top / ".git"))
    return next(tops, real)


def joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


@dataclass(frozen=True)
class Ran:
    status: int
    output: bytes
    complaint: str

    @property
    def was_killed(self) -> bool:
        """A script that wraps git adds 128 to the signal. 129 is also git's own for bad usage."""
        return self.status < 0 or self.status > 129

    @property
    def why(self) -> str:
        """What to say of a failure."""
        if self.was_killed:
            return f"{self.complaint}\nIt was killed by signal {abs(self.status) % 128}.".lstrip()
        return self.complaint or f"It exited with status {self.status}."

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def fields(self) -> list[str]:
        """The output of a command that was given `-z`, as a list."""
        return os.fsdecode(self.output).split("\0")[:-1]


@dataclass(frozen=True)
class Git:
    folder: str
    env: Mapping[str, str]
    umask: int | None = None
    lock: int | None = None
    """A descriptor that each git inherits, so that a new daemon can wait for the last one's."""
    settings: tuple[str, ...] = ()
    in_memory: bool = False
    """Where its input and output are kept, for a git that must be heard on a full disk."""
    prefix: tuple[str, ...] = ()
    """The command that runs it in a sandbox."""
    scratch: str | None = None
    """In a sandbox, the folder for temporary files that the daemon can reach too."""

    def at(self, folder: str) -> "Git":
        """Return a git for the top of a checkout, which never falls back on a repository above."""
        ceiling = {"GIT_CEILING_DIRECTORIES": os.path.dirname(folder)}
        return replace(self, folder=folder, env={**self.env, **ceiling})

    def using(self, *settings: str, **env: str) -> "Git":
        return replace(self, settings=(*self.settings, *settings), env={**self.env, **env})

    async def run(
        self,
        *words: str,
        feed: bytes | IO[bytes] = b"",
        ok: tuple[int, ...] | None = (0,),
        part: slice | None = None,
        output: IO[bytes] | None = None,
    ) -> Ran:
        """Run git, and raise for a status not in `ok`.

        `part` is how much of what it prints to read. With `output`, all of it goes there instead.
        """
        program = shutil.which("git", path=self.env.get("PATH", os.defpath))
        if program is None:
            raise SwarmError(Code.GIT_FAILED, "git is not on the agent's PATH. Install it.")
        options = [word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)]
        # Files, since a pipe to a daemon that died would end git halfway through a change.
        with self._file() as fed, self._file() as stdout, self._file() as stderr:
            fed.write(feed if isinstance(feed, bytes) else b"")
            (stdin := fed if isinstance(feed, bytes) else feed).seek(0)
            process = await trio.lowlevel.open_process(
                [*self.prefix, program, "-C", self.folder, *options, *words],
                stdin=stdin if feed else subprocess.DEVNULL,
                stdout=output or stdout,
                stderr=stderr,
                env={**self.env, **_ENV},
                umask=-1 if self.umask is None else self.umask,
                pass_fds=() if self.lock is None else (self.lock,),
                start_new_session=True,
            )
            status = await _wait(process)
            stdout.seek(part.start if part else 0)
            stderr.seek(max(os.fstat(stderr.fileno()).st_size - _COMPLAINT_BYTES, 0))
            printed = stdout.read(part.stop - part.start if part else -1)
            ran = Ran(status, printed, stderr.read().decode(errors="replace").strip())
        if ok is not None and status not in ok:
            failed = f"`git {words[0]}` failed in {self.folder}:"
            raise SwarmError(Code.GIT_FAILED, f"{failed}\n{ran.why}")
        return ran

    async def text(self, *words: str, feed: bytes = b"") -> str:
        return (await self.run(*words, feed=feed)).text

    async def fields(self, *words: str) -> list[str]:
        return (await self.run(*words)).fields

    async def resolve(self, revision: str, kind: str = "commit") -> str | None:
        asked = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{{kind}}}")
        return (await self.run(*asked, ok=(0, 1))).text or None

    async def is_ancestor(self, older: str, newer: str) -> bool:
        """Whether `newer` descends from `older`. False if either commit is gone."""
        return (await self.run("merge-base", "--is-ancestor", older, newer, ok=None)).status == 0

    async def check_version(self) -> None:
        said = await self.text("version")
        if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST:
            needed = "Worktrees need git {}.{} or newer".format(*OLDEST)
            raise SwarmError(Code.GIT_FAILED, f"{needed}, and this is {said}. Upgrade it.")

    def _file(self) -> IO[bytes]:
        if self.in_memory and hasattr(os, "memfd_create"):
            return open(os.memfd_create("git"), "w+b")
        return TemporaryFile(dir=files.temporary_folder())


async def _wait(process: trio.Process) -> int:
    """When cancelled, git gets the chance to remove its lock files."""
    try:
        return await process.wait()
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
                with trio.move_on_after(_POLITE_SECONDS, shield=True):
                    await process.wait()
