"""One agent's worktree as the daemon reaches it: its record, its git, and the locks around them.

In the agent's folder:

worktree.json   how far the worktree has come, and what was merged from it
worktree.lock   held while the worktree is being changed, also by a git that outlived its daemon
"""

import contextlib
import copy
import fcntl
import glob
import os
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio
from msgspec import Struct
from msgspec.structs import replace

from trio_swarm.agents import Agent, launch_plan
from trio_swarm.agents.core.stored import Worktree
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock, files
from trio_swarm.system.git import Git, undirected
from trio_swarm.system.paths import is_within
from trio_swarm.worktrees import half_added
from trio_swarm.worktrees.private_repository import PrivateRepository

FORMAT = 1
ORPHAN_SECONDS = 120
LIST_CHECKOUTS = ("worktree", "list", "--porcelain", "-z")

Stage = Literal["planned", "making", "made", "ready", "removing"]
"""How far a worktree has come.

planned   nothing exists yet
making    it is being checked out, and nobody has worked in it
made      it awaits its setup
ready     it is in use
removing  its work has been saved, and it is being deleted
"""


class Squash(Struct, frozen=True):
    """A record that `commit` brought in the work up to `tip`, which history does not show."""

    tip: str
    commit: str
    is_whole: bool = True
    """False if a merge driver had a say, since that may drop a side."""


class Proposal(Struct, frozen=True, kw_only=True):
    """The branch that the work is pushed to, and its pull request."""

    remote: str
    branch: str
    ours: tuple[str, ...] = ()
    """The latest commits that were pushed there, or may have been."""
    theirs: str | None = None
    """The latest commit that somebody else pushed there, and that the agent has taken in."""
    number: int | None = None
    base_commit: str | None = None
    """Where the base was at the latest push."""


class WorktreeRecord(Struct, frozen=True, kw_only=True):
    format: int
    worktree: Worktree
    """A copy, so that the work can be saved even if the agent's own record is damaged."""
    stage: Stage = "planned"
    was_used: bool = False
    setup_ns: int = 0
    ready_ns: int = 0
    """Files changed between `setup_ns` and this time were written by the setup."""
    copied: dict[str, str] = {}
    """Digests of the included files that git sees, or might come to see."""
    from_setup: dict[str, str] = {}
    """Digests of the files that the setup or a check wrote, and that git sees."""
    merged_into: str | None = None
    squashes: tuple[Squash, ...] = ()
    described_turns: int = 0
    """How many turns it had had when its work was last committed for landing."""
    merged_turns: int = 0
    """How many of its turns went into pull requests that have been merged."""
    proposal: Proposal | None = None
    remote_base: str | None = None
    """The remote-tracking ref of the branch that its pull requests are for."""
    last_tree: str | None = None
    """What it held when its removal began."""


@dataclass(frozen=True)
class Checkout:
    """A line of `git worktree list`."""

    path: str
    head: str | None
    branch: str | None
    is_bare: bool = False


def parse_checkouts(listing: str) -> list[Checkout]:
    found = []
    for entry in listing.split("\0\0")[:-1]:
        facts = dict(line.partition(" ")[::2] for line in entry.split("\0"))
        head = facts["HEAD"] if facts.get("HEAD", "").strip("0") else None
        branch = facts.get("branch", "").removeprefix("refs/heads/") or None
        found.append(Checkout(facts["worktree"], head, branch, "bare" in facts))
    return found


_locks: weakref.WeakValueDictionary[tuple[str, str], trio.Lock] = weakref.WeakValueDictionary()


def lock_for(purpose: str, folder: str) -> trio.Lock:
    return _locks.setdefault((purpose, folder), trio.Lock())


def read_record(folder: str) -> WorktreeRecord | None:
    path = os.path.join(folder, "worktree.json")
    try:
        record = msgspec.json.decode(files.read(path), type=WorktreeRecord)
    except FileNotFoundError:
        return None
    except ValueError as error:
        cure = "`swarm rm` removes the agent and leaves its worktree."
        raise SwarmError(Code.DAMAGED_RECORD, f"{path} is damaged: {error}. {cure}") from None
    if record.format > FORMAT:
        raise SwarmError(Code.NEWER_FORMAT, f"{path} is from a later version. Upgrade trio-swarm.")
    return record


class AgentWorktree:
    def __init__(
        self, folder: str, spec: Worktree, env: Mapping[str, str], umask: int | None
    ) -> None:
        self.folder = folder
        self.id = os.path.basename(folder)
        self.spec = spec
        self.env = undirected(env)
        self.umask = umask
        self.record = self._read()
        self._lock: int | None = None
        self._private: dict[str, PrivateRepository] = {}

    @classmethod
    def of(cls, agent: Agent, env: Mapping[str, str] | None = None) -> "AgentWorktree":
        spec = agent.spec
        if spec.worktree is None:
            plain = f"{spec.name} works directly in {spec.cwd}."
            raise SwarmError(Code.NO_WORKTREE, f"{plain} `swarm run -w` gives an agent a worktree.")
        env = env or (launch_plan.capture(None) if agent.ledger.is_archived else agent.store.env())
        return cls(agent.store.folder, spec.worktree, env, spec.umask)

    @property
    def repository(self) -> Git:
        """git in the person's checkout, or in the git folder if that checkout is gone."""
        checkout, git_dir = self.spec.repository, self.spec.git_dir
        if not os.path.isdir(git_dir):
            cure = f"Put it back. The agent's files are in {self.spec.path}."
            gone = f"The repository {checkout} has been moved or deleted."
            raise SwarmError(Code.NOT_A_REPOSITORY, f"{gone} {cure}")
        return self.git_at(checkout if os.path.lexists(f"{checkout}/.git") else git_dir)

    @property
    def inside(self) -> Git:
        return self.git_at(self.spec.path)

    @property
    def check_place(self) -> str:
        """Where the temporary checkout for a check of a merged result is."""
        return f"{self.spec.path}.check"

    @property
    def set_aside_ref(self) -> str:
        return f"refs/swarm/set-aside/{self.id}"

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.spec.path)

    async def target(self) -> str | None:
        """Return the branch to merge into: the base or, if that is gone, the one last used."""
        base, latest = self.spec.base_branch, self.record.merged_into
        if base and latest and base != latest:
            return base if await self.repository.resolve(f"refs/heads/{base}") else latest
        return base or latest

    def check_whole(self, name: str) -> None:
        """Refuse a half-removed worktree, whose missing files would pass for the agent's work."""
        if self.record.stage == "removing":
            cure = f"`swarm rm {name}` or `archive` finishes that, and says where its work is."
            raise SwarmError(Code.NO_WORKTREE, f"The worktree of {name} was being removed. {cure}")

    def own_git_dir(self, checkout: str | None = None) -> str | None:
        """Find the folder with the worktree's HEAD and index, which outlasts its files."""
        top, checkout = f"{self.spec.git_dir}/worktrees", checkout or self.spec.path
        for name in glob.glob("*/gitdir", root_dir=top):
            folder = os.path.dirname(f"{top}/{name}")
            with contextlib.suppress(FileNotFoundError):
                link = os.path.join(folder, os.fsdecode(files.read(f"{top}/{name}")).rstrip("\n"))
                if os.path.realpath(link) == os.path.realpath(f"{checkout}/.git"):
                    return folder
        return None

    def private_repository(self, checkout: str | None = None) -> PrivateRepository | None:
        """Find the repository of a sandboxed checkout. It is made before anything runs there."""
        checkout = checkout or self.spec.path
        known = self._private.get(checkout)
        if self.spec.is_sandboxed and not (known and known.exists):
            linked = self.own_git_dir(checkout)
            known = PrivateRepository(checkout, linked, self.env, self.umask) if linked else None
        if known is None or not known.exists:
            return None
        self._private[checkout] = known
        return known

    def file_time(self) -> int:
        """Return the time now, by the clock that stamps files, which lags the system's."""
        os.utime(self.folder)
        return os.stat(self.folder).st_ctime_ns

    async def git_dir_of(self, checkout: str) -> str:
        """Return the git folder of `checkout`. Raises unless that is a worktree of ours."""
        asked = ("rev-parse", "--absolute-git-dir", "--show-toplevel")
        said = (await self.git_at(checkout).run(*asked, ok=None)).text
        git_dir = said.removesuffix(f"\n{os.path.realpath(checkout)}")
        if not git_dir.startswith(f"{self.spec.git_dir}/worktrees/"):
            cut_off = f"{checkout} is no longer a worktree of {self.spec.repository}."
            cure = "`git worktree repair`, run in the latter, may mend that."
            raise SwarmError(Code.NO_WORKTREE, f"{cut_off} {cure}")
        if git_dir == said:
            astray = f"core.worktree sends git from {checkout} to another folder."
            cure = f"Move that setting from `config` to `config.worktree` in {self.spec.git_dir}."
            raise SwarmError(Code.NO_WORKTREE, f"{astray} {cure}")
        return git_dir

    def git_at(self, folder: str) -> Git:
        """Return git in that folder. It is sandboxed wherever the agent's sandbox can write."""
        for checkout in (self.spec.path, self.check_place) if self.spec.is_sandboxed else ():
            if not is_within(folder, checkout):
                continue
            if private := self.private_repository(checkout):
                return private.git(self._lock) if folder == checkout else private.nested_git(folder)
            if checkout == self.spec.path and self.record.stage not in ("planned", "making"):
                lost = f"The sandbox's repository for {checkout} is gone."
                raise SwarmError(Code.NO_WORKTREE, f"{lost} Its files are still there.")
        return Git(folder, self.env, self.umask, self._lock).at(folder)

    @contextlib.contextmanager
    def leaving_no_objects(self) -> Iterator["AgentWorktree"]:
        """Yield a copy of this whose gits write their objects to a temporary folder."""
        with tempfile.TemporaryDirectory(
            prefix="trio-swarm-", dir=files.temporary_folder()
        ) as scratch:
            os.mkdir(f"{scratch}/info")
            own = os.fsencode(f"{self.spec.git_dir}/objects\n")
            Path(scratch, "info/alternates").write_bytes(own)
            twin = copy.copy(self)
            twin.env = self.env | {"GIT_OBJECT_DIRECTORY": scratch}
            yield twin

    async def note(self, **fields: Any) -> None:
        record = replace(self.record, **fields)
        path = os.path.join(self.folder, "worktree.json")
        await trio.to_thread.run_sync(files.replace, path, codec.encode(record) + b"\n")
        self.record = record

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        async with lock_for("changing", self.folder):
            self._lock = await self._outwait_orphans()
            try:
                self.record = self._read()
                yield
            finally:
                # A filter's or a signer's helper may live on with a copy of the descriptor.
                fcntl.flock(self._lock, fcntl.LOCK_UN)
                os.close(self._lock)
                self._lock = None

    async def administer(self, *words: str) -> str:
        """Run a git that reads the list of worktrees. It fails while another is adding one."""
        async with lock_for("worktrees", self.spec.git_dir):
            ours = os.path.dirname(self.spec.path)
            await trio.to_thread.run_sync(half_added.clear, self.spec.git_dir, ours)
            with trio.CancelScope(shield=words[:2] != ("worktree", "list")):
                said = await self.repository.text(*words)
        return said

    async def checkouts(self) -> list[Checkout]:
        return parse_checkouts(await self.administer(*LIST_CHECKOUTS))

    async def listed(self, path: str) -> Checkout | None:
        path = os.path.realpath(path)
        return next((found for found in await self.checkouts() if found.path == path), None)

    async def discard(self, path: str, *, even_if_locked: bool = False) -> None:
        """Have git delete a checkout, if it lists that. Nothing is deleted that git refuses to."""
        if await self.listed(path):
            private = self.private_repository(path)
            even_if_locked |= private is not None and private.has_our_lock
            force = ["--force", "--force"] if even_if_locked else ["--force"]
            await self.administer("worktree", "remove", *force, path)

    async def discard_unused(self, path: str, *, even_if_locked: bool = False) -> None:
        """Delete a checkout that has nobody's work, even one that git has half deleted."""
        if not os.path.lexists(f"{path}/.git") and await self.listed(path):
            await trio.to_thread.run_sync(shutil.rmtree, path, True)
        await self.discard(path, even_if_locked=even_if_locked)

    def _read(self) -> WorktreeRecord:
        return read_record(self.folder) or WorktreeRecord(format=FORMAT, worktree=self.spec)

    async def _outwait_orphans(self) -> int:
        path, attempts = os.path.join(self.folder, "worktree.lock"), 0
        deadline = trio.current_time() + ORPHAN_SECONDS
        while (lock := files.try_lock(path)) is None:
            if trio.current_time() >= deadline:
                busy = f"A git that was started earlier still holds {path}."
                raise SwarmError(Code.GIT_FAILED, f"{busy} Wait for it or end it, then try again.")
            attempts += 1
            await trio.sleep(clock.backoff(attempts, 0.01, 0.5))
        return lock
