"""The repository that a sandboxed checkout has in place of the person's.

A linked worktree shares its refs, objects and settings with the person's checkout, so whoever can
commit in it can move their branches. A sandbox therefore gets a repository of its own, which
borrows their objects read-only. Inside, the checkout's `.git` file is covered by one that leads
there. Outside, the checkout remains a linked worktree, which `mirroring` keeps up to date.

In `sandbox/`, in the git folder of that linked worktree:

git/        the private repository, of which nothing is trusted
config      the settings that it began with
gitfile     what covers the `.git` file
record      a `Record`
scratch/    temporary files of the daemon's gits

The daemon runs git on the private repository only in a sandbox with no network, and with `config`
over whatever the agent has made of that. Objects leave it only as a pack that git checks.
"""

import contextlib
import functools
import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec
import trio
from msgspec import Struct

from trio_swarm.agents.core import environment
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.sandbox import bubblewrap, command, planning
from trio_swarm.sandbox.installations import MountFinder
from trio_swarm.sandbox.mounts import Mount
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import files
from trio_swarm.system.git import Git, undirected

LOCK_REASON = b"It holds a sandbox's commits and stashes, which `swarm rm` saves.\n"
"""The checkout is locked with this, or `git worktree remove` and `prune` would delete those."""


class Record(Struct, frozen=True):
    mirrored: str
    """The commit that the agent's branch outside was last brought to."""
    given: dict[str, str]
    """The person's refs, as the private repository was last told of them."""
    shown: tuple[str, ...]
    """What its git needs to read: the folders that it borrows from, and filters' programs."""


class PrivateRepository:
    def __init__(self, checkout: str, linked: str, env: Mapping[str, str], umask: int | None):
        """`linked` is the checkout's own git folder."""
        self.checkout, self.linked = checkout, linked
        self.top = f"{linked}/sandbox"
        self.path = f"{self.top}/git"
        self._env, self._umask = undirected(env), umask

    @property
    def exists(self) -> bool:
        return os.path.exists(f"{self.top}/record")

    @property
    def has_our_lock(self) -> bool:
        lock = f"{self.linked}/locked"
        return os.path.exists(lock) and files.read(lock) == LOCK_REASON

    def read_record(self) -> Record:
        try:
            return msgspec.json.decode(files.read(f"{self.top}/record"), type=Record)
        except ValueError as error:
            damaged = f"{self.top}/record is damaged: {error}."
            raise SwarmError(Code.DAMAGED_RECORD, damaged) from None

    async def write_record(self, record: Record) -> None:
        await trio.to_thread.run_sync(files.replace, f"{self.top}/record", codec.encode(record))

    def mounts(self) -> list[Mount]:
        """What a sandbox needs, beside the checkout, for git to work there."""
        finder = MountFinder(self._env, [self.checkout])
        for path in self.read_record().shown:
            finder.show_program(path) if os.path.isfile(path) else finder.show(path)
        own = [Mount("read", self.linked), Mount("private", self.path, self.path)]
        if os.path.isdir(self.checkout):
            if not os.path.isfile(gitfile := f"{self.checkout}/.git") or os.path.islink(gitfile):
                cure = "`git worktree repair`, run in your checkout, may mend that."
                raise SwarmError(Code.NO_WORKTREE, f"{gitfile} has been replaced. {cure}")
            own.append(Mount("read", gitfile, f"{self.top}/gitfile"))
        return [*finder.mounts, *own]

    def git(self, lock: int | None = None, *, also_writing: Iterable[str] = ()) -> Git:
        """git in the checkout or, if that has been deleted, in the repository alone."""
        has_files = os.path.isdir(self.checkout)
        mounts = [
            *self.mounts(),
            Mount("read", f"{self.path}/config", f"{self.top}/config"),
            *(Mount("write", path) for path in (f"{self.top}/scratch", *also_writing)),
            *([Mount("write", self.checkout)] if has_files else []),
        ]
        # Otherwise a file in the repository could name another as the one with the settings.
        git = self._git(self.checkout if has_files else self.path, mounts, lock)
        git = git.using(GIT_COMMON_DIR=self.path, **({} if has_files else {"GIT_DIR": self.path}))
        return replace(git, scratch=f"{self.top}/scratch")

    def nested_git(self, folder: str) -> Git:
        """git in a repository that the agent has made, whose settings may run anything."""
        mounts = [it._replace(kind="read") if it.kind == "private" else it for it in self.mounts()]
        mounts += [Mount("read", self.checkout)] if os.path.isdir(self.checkout) else []
        return self._git(folder, mounts, None)

    async def send(self, wanted: Iterable[str | None], to: Git) -> None:
        """Copy these objects, and all that they need, to the repository of `to`."""
        listed = "".join(f"{name}\n" for name in dict.fromkeys(wanted) if name).encode()
        found = await to.text("cat-file", "--batch-check", feed=listed) if listed else ""
        missing = [line.split()[0] for line in found.splitlines() if line.endswith(" missing")]
        if not missing:
            return
        known = self.read_record().mirrored
        asked = "\n".join([*missing, f"^{known}", f"^{known}^{{tree}}", ""]).encode()
        with tempfile.TemporaryFile(dir=self.top) as pack:
            packing = ("pack-objects", "--quiet", "--revs", "--local", "--stdout", "--window=0")
            await self.git().run(*packing, feed=asked, output=pack)
            # First, since objects that are there are taken as a sign that all has been sent.
            await trio.to_thread.run_sync(self._send_large_files)
            await to.run("unpack-objects", "-q", "--strict", feed=pack)

    def _git(self, folder: str, mounts: list[Mount], lock: int | None) -> Git:
        bwrap = bubblewrap.find(self._env, [self.checkout])
        prefix = (*command.prefix(bwrap, [*self._programs, *mounts]), "--")
        env = command.for_inside(environment.without_secrets(self._env, (), os.path.exists))
        git = Git(folder, env, self._umask, lock, prefix=prefix)
        return git.at(folder).using(GIT_CONFIG_GLOBAL=os.devnull)

    @functools.cached_property
    def _programs(self) -> list[Mount]:
        return planning.with_programs(self._env, [self.checkout]).mounts

    def _send_large_files(self) -> None:
        """Git LFS keeps a file's content outside git's objects, under the name of its hash."""
        theirs = f"{os.path.dirname(os.path.dirname(self.linked))}/lfs/objects"
        for name in glob.glob("??/??/*", root_dir=f"{self.path}/lfs/objects"):
            if os.path.exists(copy := f"{theirs}/{name}"):
                continue
            if (source := no_links.open_file(f"{self.path}/lfs/objects/{name}")) is None:
                continue
            with source, open(draft := f"{self.top}/large-file", "w+b") as file:
                shutil.copyfileobj(source, file)
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            if name == f"{digest[:2]}/{digest[2:4]}/{digest}":
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                files.sync(draft)
                shutil.move(draft, copy)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
